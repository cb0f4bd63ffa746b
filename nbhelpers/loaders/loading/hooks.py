"""The functions of other libraries at which a sample can be seen as loaded. No library is imported for this."""

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.loaders.resources import is_instance

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_affines: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""By nibabel's array proxy, which does not know its image."""


class Stage(Enum):
    FILE = auto()
    """A reader has returned it. The dataset's own code may still correct it."""
    PIPELINE = auto()
    """It is about to go through the transforms."""


class Rescale(NamedTuple):
    slope: float
    intercept: float
    looked_up: bool
    """Whether any code has asked this slice for its slope or intercept so far."""
    is_monochrome1: bool = False


class Seen(NamedTuple):
    value: Any
    """An array, a tensor, a PIL image, or a container of them."""
    key: str | None = None
    affine: np.ndarray | None = None
    """From the three spatial axes, in the value's order, to RAS millimetres."""
    is_mask: bool = False
    """True where the library says so."""
    rescale: Callable[[], Rescale] | None = None
    """For the stored values of a DICOM file."""
    series: str = ""


class Call(NamedTuple):
    arguments: tuple[Any, ...]
    named: dict[str, Any]
    result: Any = None


class Hook(NamedTuple):
    module: str
    function: str
    seen: Callable[[Call], Iterable[Seen]]
    """It is called once the function has returned."""


def affine_of(value: Any) -> np.ndarray | None:
    """Of a MONAI tensor or a loaded TorchIO image."""
    if is_instance(value, "monai", "MetaTensor"):
        affine = value.meta.get("affine")
    else:
        affine = dict.get(value, "affine") if is_instance(value, "torchio", "Image") else None
    return np.array(affine.tolist()) if getattr(affine, "shape", None) == (4, 4) else None


def pipeline_input(call: Call) -> Iterator[Seen]:
    given = call.arguments[1:]
    if given:
        yield Seen(given[0] if len(given) == 1 else given)
    yield from (Seen(value, key) for key, value in call.named.items())


def _numpy_file(call: Call) -> Iterator[Seen]:
    # A memory map may hold the whole dataset, and the members of an npz file are seen when they are read.
    if type(call.result) is np.ndarray:
        yield Seen(call.result)


def _npz_member(call: Call) -> Iterator[Seen]:
    yield Seen(call.result, str(call.arguments[1]))


def _hdf5_dataset(call: Call) -> Iterator[Seen]:
    yield Seen(call.result, (call.arguments[0].name or "").rpartition("/")[2])


def _nibabel_image(call: Call) -> Iterable[Seen]:
    image = call.arguments[0]
    if is_instance(image.dataobj, "nibabel", "ArrayProxy"):
        # nibabel.load builds the image without an affine, and then takes the header's.
        _affines[image.dataobj] = image.header.get_best_affine() if image.affine is None else image.affine
    return ()


def _nibabel_voxels(call: Call) -> Iterator[Seen]:
    proxy = call.arguments[0]
    is_whole = np.shape(call.result)[:3] == proxy.shape[:3]
    yield Seen(call.result, affine=_affines.get(proxy) if is_whole else None)


def _simpleitk_image(call: Call) -> Iterator[Seen]:
    image, affine = call.result, None
    if image.GetDimension() == 3 and image.GetNumberOfComponentsPerPixel() == 1:
        lps = np.eye(4)
        lps[:3, :3] = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())[:, ::-1]
        lps[:3, 3] = image.GetOrigin()
        affine = _LPS_TO_RAS @ lps
    # A copy: a view would dangle as soon as an in-place filter gives the image another buffer.
    yield Seen(sys.modules["SimpleITK"].GetArrayFromImage(image), affine=affine)


def _dicom_pixels(call: Call) -> Iterator[Seen]:
    dataset = call.arguments[0]

    def rescale() -> Rescale:
        """pydicom keeps an element as raw bytes until it is asked for, and this leaves it so."""
        convert = sys.modules["pydicom.dataelem"].convert_raw_data_element
        elements = [dataset.get_item(keyword) for keyword in ("RescaleSlope", "RescaleIntercept")]
        slope, intercept = (each and (convert(each) if each.is_raw else each).value for each in elements)
        looked_up = any(each is not None and not each.is_raw for each in elements)
        is_monochrome1 = dataset.get("PhotometricInterpretation") == "MONOCHROME1"
        return Rescale(float(slope or 1), float(intercept or 0), looked_up, is_monochrome1)

    yield Seen(call.result, rescale=rescale, series=str(dataset.get("SeriesInstanceUID", "")))


def _monai_image(call: Call) -> Iterator[Seen]:
    image = call.result[0] if isinstance(call.result, tuple) else call.result
    yield Seen(image, affine=affine_of(image))


def _monai_images(call: Call) -> Iterator[Seen]:
    keys = [key for key in call.arguments[0].keys if key in call.result]
    yield from (Seen(call.result[key], str(key), affine_of(call.result[key])) for key in keys)


def _torchio_image(image: Any, key: str | None = None) -> Seen:
    return Seen(dict.get(image, "data"), key, affine_of(image), dict.get(image, "type") == "label")


def _torchio_subject(call: Call) -> Iterator[Seen]:
    images = call.arguments[0].get_images_dict(intensity_only=False)
    yield from (_torchio_image(image, key) for key, image in images.items())


def is_cached(dataset: Any, index: int) -> bool:
    """A MONAI CacheDataset may hold only its first samples."""
    return index % len(dataset) < getattr(dataset, "cache_num", len(dataset))


def load_behind_cache(dataset: Any, index: int) -> None:
    """MONAI's caches hold samples that are transformed already, so the pipeline's first step is run once more."""
    first = dataset.transform
    # Compose.flatten would seed the random transforms anew.
    while is_instance(first, "monai", "Compose") and first.transforms:
        first = first.transforms[0]
    loads = is_instance(first, "monai", "LoadImaged") or is_instance(first, "monai", "LoadImage")
    # A SmartCacheDataset's index counts in its cache, and not in its data.
    if loads and not is_instance(dataset, "monai", "SmartCacheDataset"):
        first(dataset.data[index])


HOOKS = (
    Hook("numpy", "load", _numpy_file),
    Hook("numpy.lib.npyio", "NpzFile.__getitem__", _npz_member),
    Hook("torch", "load", lambda call: [Seen(call.result)]),
    Hook("h5py", "Dataset.__getitem__", _hdf5_dataset),
    Hook("nrrd", "read", lambda call: [Seen(call.result[0])]),
    Hook("nibabel.spatialimages", "SpatialImage.__init__", _nibabel_image),
    Hook("nibabel.arrayproxy", "ArrayProxy.__array__", _nibabel_voxels),
    Hook("nibabel.arrayproxy", "ArrayProxy.__getitem__", _nibabel_voxels),
    Hook("SimpleITK", "ImageFileReader.Execute", _simpleitk_image),
    Hook("SimpleITK", "ImageSeriesReader.Execute", _simpleitk_image),
    Hook("pydicom", "Dataset.pixel_array", _dicom_pixels),
    Hook("monai.transforms", "LoadImage.__call__", _monai_image),
    Hook("monai.transforms", "LoadImaged.__call__", _monai_images),
    Hook("torchio", "Image.load", lambda call: [_torchio_image(call.arguments[0])]),
    Hook("torchio", "Subject.load", _torchio_subject),
)
CACHES = (("monai.data", "CacheDataset._transform"), ("monai.data", "PersistentDataset._transform"))
"""Methods of (dataset, index) that serve from a cache. `load_behind_cache` follows each."""

"""Read the orientation of a MONAI, TorchIO, nibabel or SimpleITK image, and turn arrays to and from LPS."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbhelpers.ct.axes import MOST_CHANNELS, arrange, as_array
from nbhelpers.ct.geometry import affine_from, is_usable, spacing_of, to_lps
from nbhelpers.ct.planes.monai_history import affine_fits
from nbhelpers.ct.volume import Volume

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class AffineImage:
    """An array with an affine. Its spatial axes are named x, y and z in the order that the affine indexes them."""

    array: np.ndarray
    axes: str
    affines: np.ndarray
    """For each item of a batch, the 4 x 4 matrix from an index (x, y, z, 1) to RAS."""
    trusted: bool = True
    """False if the affine may have begun as a library's default, be out of date, or be another item's in the batch."""

    @classmethod
    def of(cls, data: Any, affine: Any, *, channels_last: bool = False, trusted: bool = True) -> "AffineImage | None":
        """None unless the data has three spatial axes and a usable affine."""
        array, affines = as_array(data), as_array(affine).astype(float)
        axes = {3: "xyz", 4: "xyzc" if channels_last else "cxyz", 5: "bcxyz"}.get(array.ndim)
        if axes is None or affines.shape[-2:] != (4, 4) or not array.size:
            return None
        if affines.ndim == 3 and array.ndim != 5:
            return None  # a batch of 2-D images, or one without its channel axis
        affines = affines.reshape(-1, 4, 4)
        if len(affines) not in (1, len(array)) or not all(map(is_usable, affines)):
            return None
        # torch.stack, and so torch's own collate, keeps only the first sample's affine.
        one_for_each_item = array.ndim < 5 or len(affines) == len(array)
        return cls(array, axes, affines, trusted and one_for_each_item)

    @classmethod
    def find(cls, image: Any) -> "AffineImage | None":
        """From a MetaTensor, a TorchIO image or batch of images, or a nibabel or SimpleITK image. None otherwise."""
        if is_simpleitk_image(image):
            return _from_simpleitk(image)
        if hasattr(image, "applied_operations") and hasattr(image, "affine"):
            return _from_monai(image)
        if is_torchio_image(image):
            data, affine = image["data"], as_array(image["affine"])
            from_file = bool(np.all(image.get("path")))
            if not from_file and _is_identity(affine):
                return None
            return cls.of(data, affine, trusted=from_file or not _has_unit_steps(affine))
        if hasattr(image, "dataobj") and getattr(image, "affine", None) is not None:
            return cls.of(np.asarray(image.dataobj), image.affine, channels_last=True, trusted=_is_coded(image.header))
        return None

    def volume(self, item: int) -> Volume:
        """The first channel of one item, turned to LPS."""
        stored = arrange(self.array, self.axes)
        affine = _RAS_TO_LPS @ self.affines[item % len(self.affines)][:, [2, 1, 0, 3]]
        array, turned, order, orientation = to_lps(stored[item % len(stored), 0], affine)
        z, y, x = (float(f"{spacing_of(affine)[axis]:.7g}") for axis in order)
        return Volume(array, (z, y, x), [], self.trusted, turned, orientation)


def is_torchio_image(image: Any) -> bool:
    """A batch of them is a plain dict. A single one gains its keys only once its file has been read."""
    return isinstance(image, Mapping) and (hasattr(type(image), "affine") or {"data", "affine"} <= set(image.keys()))


def is_simpleitk_image(image: Any) -> bool:
    return hasattr(image, "GetPixelIDValue")


def simpleitk_array(image: Any) -> np.ndarray:
    """As (z, y, x). It is a copy, since a view would not keep the image alive."""
    import SimpleITK

    return SimpleITK.GetArrayFromImage(image)


def _from_simpleitk(image: Any) -> AffineImage | None:
    if image.GetDimension() != 3:
        return None
    lps = affine_from((np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T, image.GetOrigin())
    if _is_identity(lps) or not is_usable(lps):  # the identity is what GetImageFromArray gives
        return None
    array = simpleitk_array(image)
    # An image that was made from an array and only given a spacing still has the default direction.
    is_placed = bool(image.GetMetaDataKeys() or (lps != np.diag([*image.GetSpacing(), 1])).any())
    return AffineImage(array, "zyxc"[: array.ndim], (_RAS_TO_LPS @ lps)[None], is_placed)


def _from_monai(tensor: Any) -> AffineImage | None:
    meta, shape, affine = tensor.meta, tuple(tensor.shape), as_array(tensor.affine)
    from_file = "original_affine" in meta
    transformed = any(tensor.applied_operations)  # a batch has a list for each item
    if not from_file and _is_identity(affine):
        return None
    in_file = tuple(as_array(meta.get("spatial_shape", shape[-3:])).reshape(-1).tolist())
    if len(shape) == 3 and shape[0] <= MOST_CHANNELS and from_file and shape != in_file:
        return None  # a slice with its channel axis; the affine does not say which axis was cut
    if len(in_file) == 2:
        return None
    channels_last = len(shape) == 4 and shape[:3] == in_file != shape[1:]
    if len(shape) < 3 or affine.shape[-2:] != (4, 4):
        return None
    if (fits := affine_fits(tensor, slice(3) if channels_last else slice(-3, None))) is False:
        return None
    if np.all(np.asarray(meta.get("space", "RAS")) == "LPS"):
        affine = _RAS_TO_LPS @ affine
    trusted = _is_coded(meta) if from_file else not transformed
    return AffineImage.of(tensor, affine, channels_last=channels_last, trusted=trusted and bool(fits))


def _is_identity(affine: np.ndarray) -> bool:
    return bool((affine == np.eye(affine.shape[-1])).all())


def _has_unit_steps(affine: np.ndarray) -> bool:
    """True of the default affine after any crop, pad or quarter turn."""
    return bool(np.isin(affine[..., :3, :3], (-1, 0, 1)).all())


def _is_coded(header: Any) -> bool:
    """A NIfTI header with neither code gives no orientation, and readers then make one up."""
    if "sform_code" not in header or "encoding" in header:  # an NRRD file may keep the codes of a NIfTI original
        return True
    # ITK gives the codes as text.
    return bool(np.all(sum(np.asarray(header[code]).astype(int) for code in ("sform_code", "qform_code"))))


def turn(array: np.ndarray, orientation: str) -> np.ndarray:
    """A view with the last three axes turned to LPS, from the stored (z, y, x) of an orientation such as "RAS"."""
    stored, flipped = _axes_of(orientation)
    return np.flip(np.moveaxis(array, stored, (-3, -2, -1)), tuple(flipped))


def turn_back(array: np.ndarray, orientation: str) -> np.ndarray:
    """The inverse of `turn`."""
    stored, flipped = _axes_of(orientation)
    return np.moveaxis(np.flip(array, tuple(flipped)), (-3, -2, -1), stored)


def _axes_of(orientation: str) -> tuple[list[int], list[int]]:
    """The stored axes that become z, y and x, and which of z, y and x they run against. All count from the end."""
    stored = [-1 - max(map(orientation.find, ends)) for ends in ("SI", "PA", "LR")]
    return stored, [axis for axis, backwards in zip((-3, -2, -1), "IAR", strict=True) if backwards in orientation]

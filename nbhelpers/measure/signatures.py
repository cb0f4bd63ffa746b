"""A compact signature of each picture, volume and text, by which near copies are looked up."""

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageFile

from nbhelpers.loaders.loading.hooks import Stage
from nbhelpers.measure.arrays import Arrays
from nbhelpers.measure.as_loaded import Loaded, LoadObserver
from nbhelpers.measure.axes import Shape
from nbhelpers.measure.base import Measure
from nbhelpers.measure.names import Hint, hint_of
from nbhelpers.measure.thumbnails import (
    SIGNATURE,
    grey_pixels,
    grey_points,
    grey_stack,
    shrunk,
    signatures_of,
    spatial_axes,
)
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import Role
from nbhelpers.process.patching import LibraryPatches, patched

NO_INPUTS = (Hint.AUXILIARY, Hint.IDENTIFIER, Hint.LATER, Hint.TARGET, Hint.CLASS, Hint.MASK, Hint.BOXES)
MAX_FILES = 4
"""With more, the files are the slices or frames of one sample, and none stands for it."""
MIN_BYTES, MIN_TOKENS, MAX_TEXT, SHINGLE_BYTES, BUCKETS = 40, 12, 2**13, 5, 128
_DECODERS = (
    ("cv2", "imread"), ("cv2", "imdecode"), ("torchvision.io", "read_image"), ("torchvision.io", "decode_image"),
    ("tifffile", "imread"),
)  # fmt: skip
_AS_BYTES = f"V{SIGNATURE.itemsize}"
_MIX = np.uint64(0x9E3779B97F4A7C15)


class PictureSignature(Measure):
    """As served, for a dataset that holds its samples in memory, and for a stream."""

    name = "picture signature"
    columns = SIGNATURE
    roles = (Role.IMAGE, Role.VOLUME)

    def applies_to(self, field: Field, form: Form) -> bool:
        return bool(spatial_axes(form.shape)) and hint_of(field) not in NO_INPUTS

    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        return self.of_all(Arrays([array]))[0].item()

    def of_all(self, arrays: Arrays) -> np.ndarray:
        return signatures_of(
            np.array([*map(grey_points, arrays)]) if arrays.stack is None else grey_stack(arrays.stack)
        )


class _Note(NamedTuple):
    stage: Stage
    size: int
    value: Any
    """Grey points, or a shrunk PIL image."""


class _PicturesAsLoaded(LoadObserver[_Note, Any]):
    """The largest picture or volume that goes into the transforms, or else the largest that a file gave."""

    points: dict[int, int | None] = {2: None, 3: None}  # noqa: RUF012

    def note(self, loaded: Loaded) -> _Note | None:
        if loaded.is_label or not (axes := spatial_axes(loaded.form.shape)):
            return None
        if loaded.form.family == "image":
            return _Note(loaded.stage, math.prod(loaded.form.shape), shrunk(loaded.value, self.points[2]))
        if loaded.array is None:
            return None
        return _Note(loaded.stage, math.prod(loaded.form.shape), grey_points(loaded.array, self.points[axes]))

    def chosen(self, notes: list[_Note]) -> list[Any]:
        piped = [note for note in notes if note.stage is Stage.PIPELINE]
        return [max(piped or notes, key=lambda note: note.size).value] if piped or len(notes) <= MAX_FILES else []

    def grey(self, value: Any) -> np.ndarray | None:
        try:
            return value if isinstance(value, np.ndarray) else grey_pixels(value)
        except ValueError:  # its mode has no grey
            return None

    @contextlib.contextmanager
    def recording(self, dataset: Any) -> Iterator[list[Any]]:
        """Also listens to the decoders of pictures, for a dataset that crops in its own `__getitem__`."""
        thread = threading.get_ident()

        def pillow(load: Any) -> Any:
            def loading(image: Any) -> Any:
                decodes, result = image.tile, load(image)
                if decodes and min(image.size) >= 16 and threading.get_ident() == thread:
                    size = image.width * image.height * len(image.getbands())
                    with contextlib.suppress(Exception):  # the dataset's own call has succeeded
                        notes.append(_Note(Stage.FILE, size, shrunk(image, self.points[2])))
                return result

            return loading

        def decoder(decode: Any) -> Any:
            def decoding(*arguments: Any, **named: Any) -> Any:
                result = decode(*arguments, **named)
                if threading.get_ident() == thread and (axes := spatial_axes(getattr(result, "shape", ()))):
                    with contextlib.suppress(Exception):  # as on a GPU. The signature as served stands in for it.
                        array = np.asarray(result)
                        notes.append(_Note(Stage.FILE, array.size, grey_points(array, self.points[axes])))
                return result

            return decoding

        with (
            super().recording(dataset) as notes,
            patched(ImageFile.ImageFile, "load", pillow),
            LibraryPatches((module, function, decoder) for module, function in _DECODERS),
        ):
            yield notes


class LoadedSignature(_PicturesAsLoaded):
    """Its record is the signature's bytes as one number, which is small in memory and can be saved."""

    name = "loaded signature"
    record_type = int

    def is_needed(self, pilot: list[int]) -> bool:
        return bool(pilot)

    def stands_in_for(self, pilot: list[int], samples: int) -> tuple[Measure, ...]:
        """Where each sample loads a picture of its own, that need not be signed a second time as served."""
        return (PICTURE_SIGNATURE,) if len(set(pilot)) == samples else ()

    def records(self, notes: list[_Note], sample: Any) -> list[Any]:
        return self.chosen(notes)

    def finished(self, by_row: dict[int, tuple[Any, ...]]) -> dict[int, tuple[int, ...]]:
        by_shape: dict[Shape, dict[int, np.ndarray]] = {}
        for row, (value,) in by_row.items():
            if (grey := self.grey(value)) is not None:
                by_shape.setdefault(grey.shape, {})[row] = grey
        records: dict[int, tuple[int, ...]] = {}
        for greys in by_shape.values():
            signatures = signatures_of(np.array([*greys.values()])).view(_AS_BYTES).tolist()
            records |= {row: (int.from_bytes(each, "little"),) for row, each in zip(greys, signatures, strict=True)}
        return records

    @staticmethod
    def unpacked(records: list[int]) -> np.ndarray:
        packed = bytearray()
        for record in records:
            packed += record.to_bytes(SIGNATURE.itemsize, "little")
        return np.frombuffer(packed, SIGNATURE)


class LoadedThumbnail(_PicturesAsLoaded):
    """The same picture in more detail, to confirm a pair."""

    name = "loaded thumbnail"
    points = {2: 256, 3: 40}  # noqa: RUF012

    def records(self, notes: list[_Note], sample: Any) -> list[np.ndarray]:
        return [grey for grey in map(self.grey, self.chosen(notes)) if grey is not None]


class TextSignature(Measure):
    """A count sketch of the set of shingles: runs of five bytes, or pairs of tokens.

    The cosine of two sketches is about the share of the shingles that the texts have in common.
    """

    name = "text signature"
    columns = np.dtype([("sketch", "i1", (BUCKETS,))])
    roles = (Role.TOKENS,)

    def applies_to(self, field: Field, form: Form) -> bool:
        are_tokens = form.dtype in ("int", "int32", "int64", "uint16", "uint32") and math.prod(form.shape[:-1]) == 1
        is_text = form.family == "text" or (are_tokens and form.shape >= (1,) and form.shape[-1] >= MIN_TOKENS)
        return is_text and hint_of(field) not in NO_INPUTS

    def selects(self, arrays: Arrays) -> Any:
        return arrays.items[0].dtype != np.uint8 or np.array([len(each) >= MIN_BYTES for each in arrays.items])

    def of(self, array: np.ndarray) -> tuple[Any, ...]:
        return self.of_all(Arrays([array]))[0].item()

    def of_all(self, arrays: Arrays) -> np.ndarray:
        count, is_text = len(arrays), arrays.items[0].dtype == np.uint8
        parts: Any = [_tidied(each) if is_text else each.reshape(-1)[:MAX_TEXT] for each in arrays.items]
        units, width = np.concatenate(parts).astype(np.uint64), SHINGLE_BYTES if is_text else 2
        owners = np.repeat(np.arange(count, dtype=np.uint64), [*map(len, parts)])
        size = max(len(units) - width + 1, 0)
        hashes = np.zeros(size, np.uint64)
        for offset in range(width):
            hashes = (hashes ^ hashes >> np.uint64(29) ^ units[offset : offset + size]) * _MIX
        keys = np.sort((owners[:size] << np.uint64(32) | hashes >> np.uint64(32))[owners[:size] == owners[width - 1 :]])
        keys = keys[np.diff(keys, prepend=~np.uint64(0)) != 0].astype(np.int64)
        sums = np.bincount((keys >> 32) * BUCKETS + (keys >> 1) % BUCKETS, keys % 2 * 2.0 - 1, count * BUCKETS)
        return sums.clip(-127, 127).astype(np.int8).view(self.columns)


def _tidied(text: np.ndarray) -> np.ndarray:
    return np.frombuffer(b" ".join(text[:MAX_TEXT].tobytes().lower().split()), np.uint8)


PICTURE_SIGNATURE, LOADED_SIGNATURE, TEXT_SIGNATURE = PictureSignature(), LoadedSignature(), TextSignature()

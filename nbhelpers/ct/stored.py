"""What every format's reader returns, and the size checks and error handling that they share."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nbhelpers.ct.volume import VolumeError
from nbhelpers.model.findings import Finding, Kind, Severity

MAX_VOXELS = 2**31
MAX_SIDE = 16384
# Deflate cannot shrink anything by more than this.
MAX_COMPRESSION = 1032
COPY_AGAIN = "Copy or export it again."


@dataclass
class Stored:
    """A scan in the file's own orientation, slowest axis first."""

    array: np.ndarray
    affine: np.ndarray | None = None
    spacing: Sequence[float] | None = None
    findings: list[Finding] = field(default_factory=list)
    header_hu: bool = False


def finding(check: str, kind: Kind, severity: Severity, predicate: str, message: str, remedy: str) -> Finding:
    return Finding(kind, severity, message, remedy, headline=f"the scan {predicate}", predicate=predicate, check=check)


def listed(names: Sequence[object], limit: int = 3) -> str:
    return ", ".join(map(str, names[:limit])) + (f" and {len(names) - limit} more" if len(names) > limit else "")


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn whatever a library raises into a VolumeError that names the file."""
    try:
        with warnings.catch_warnings():
            # These quote header values, which may be about the patient.
            warnings.simplefilter("ignore")
            yield
    except VolumeError:
        raise
    except MemoryError as error:
        raise VolumeError(f"{path} does not fit in the free memory. Close other notebooks and try again.") from error
    except (PermissionError, FileNotFoundError) as error:
        raise VolumeError(f"{error.filename or path} cannot be opened: {error.strerror}.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise VolumeError(f"{path} is half-copied, damaged or not {what} ({cause}). {COPY_AGAIN}") from error


def check_size(path: Path, shape: Sequence[int], itemsize: int = 0, capacity: int = 0) -> None:
    """Refuse an impossible size before it is allocated. The file can hold at most `capacity` bytes."""
    sizes = tuple(int(size) for size in shape)
    voxels = math.prod(sizes)
    if voxels > MAX_VOXELS or not all(0 <= size <= MAX_SIDE for size in sizes):
        raise VolumeError(
            f"{path} claims a size of {sizes}, past the limit of {MAX_SIDE:,} voxels a side and {MAX_VOXELS:,} in all. "
            f"Its header is probably damaged. {COPY_AGAIN}"
        )
    if voxels * itemsize > capacity:
        raise VolumeError(
            f"{path} is half-copied or its header is damaged: a size of {sizes} needs {voxels * itemsize:,} bytes, "
            f"more than the file holds. {COPY_AGAIN}"
        )


def compact(array: np.ndarray) -> np.ndarray:
    """The values in C order and native bytes: int16 where that loses nothing, otherwise float32."""
    with np.errstate(invalid="ignore", over="ignore"):
        small = np.ascontiguousarray(array, np.int16)
        if np.can_cast(array.dtype, np.int16) or np.array_equal(small, array):
            return small
        return np.ascontiguousarray(array, np.float32)

"""The plain, frozen data that a scan is made of. Nothing here refers to the user's objects."""

import math
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any, Literal, NamedTuple

Field = str | None
"""The keys down to a value, joined by `/`. None is the sample as a whole."""

Family = Literal[
    "tensor", "array", "number", "text", "none", "mapping", "sequence", "namedtuple", "dataclass", "image", "path",
    "object",
]  # fmt: skip


class Flaw(StrEnum):
    """What, beside its type, dtype and shape, decides whether a value can be collated."""

    NONE = ""
    NEGATIVE_STRIDE = "negative strides"
    ODD_STRIDE = "misaligned strides"
    BYTE_ORDER = "big-endian"
    SPARSE = "sparse"
    GRADIENT = "requires grad"
    DEVICE = "not on the CPU"
    OVERFLOW = "too large for int64"
    NOT_NUMERIC = "not numeric"
    HOLDS_NONE = "holds None"
    TOO_DEEP = "nested too deeply"


class Form(NamedTuple):
    """All that collation can see of a value. A list of plain numbers or strings is one value, with a dtype."""

    family: Family
    type: str
    dtype: str = ""
    shape: tuple[int, ...] = ()
    flaw: Flaw = Flaw.NONE

    @property
    def is_array(self) -> bool:
        return self.family in ("tensor", "array")

    @property
    def is_container(self) -> bool:
        return self.family in ("mapping", "sequence", "namedtuple", "dataclass") and not self.dtype

    def __str__(self) -> str:
        if self.is_array:
            text = f"{self.shape} {self.dtype}"
        elif self.family == "sequence":
            text = f"{self.type} of {' x '.join(map(str, self.shape))} {self.dtype}".rstrip()
        elif self.family == "none":
            text = "None"
        else:
            text = f"{self.type} {self.shape}" if self.shape else self.type
        return f"{text}, {self.flaw}" if self.flaw else text


class Part(NamedTuple):
    """One line in the tree of a collated batch."""

    field: Field
    key: str
    depth: int
    form: Form


Anatomy = tuple[Part, ...]


class Value(NamedTuple):
    """One field of one sample. `low` is NaN where a value is, and above `high` where there are no numbers."""

    form: Form
    low: float
    high: float
    level: float
    """The median size of the values that are not zero."""

    @property
    def is_finite(self) -> bool:
        return self.low > -math.inf and self.high < math.inf

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)


class Fault(NamedTuple):
    """An exception, a crash or a hang, as text."""

    kind: Literal["raise", "crash", "hang"]
    type: str
    message: str
    where: str = ""
    """The innermost line of the user's own code."""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.kind == "raise" and self.message else self.message or self.type

    @property
    def line(self) -> tuple[tuple[str, str], ...]:
        """For `Finding.details`: where it was raised, if that is known."""
        return (("in", self.where),) if self.where else ()

    @property
    def details(self) -> tuple[tuple[str, str], ...]:
        """For `Finding.details`, where the message does not quote the error."""
        return (("error", str(self)), *self.line)

    @property
    def ends_epoch_quietly(self) -> bool:
        return self.type == "StopIteration"


class BatchFault(NamedTuple):
    """Why a batch cannot be made, and where within it that shows first."""

    stage: Literal["start", "read", "fetch", "collate", "send"]
    """`start` is `worker_init_fn` or a stream's `__iter__`; `fetch` is a `__getitems__` that fails only as a whole."""
    fault: Fault
    position: int | None = None
    field: Field = None


class State(IntEnum):
    """Of a sample or a batch."""

    UNREAD = 0
    FINE = 1
    FAILED = 2


@dataclass(frozen=True)
class Setup:
    """How the loader is configured."""

    dataset: str
    length: int | None
    stream: bool
    batched: bool
    batch_size: int | None
    drop_last: bool
    collate: str | None
    """The name of the user's own collate function; None for torch's."""
    sampler: str
    groups_freely: bool
    """Whether batches are cut from a row of indices, and not composed by the user's own batch sampler."""
    num_workers: int
    persistent: bool
    start_method: str
    in_order: bool
    prefetched: int
    """How many batches the sampler runs ahead of the loop."""


@dataclass(frozen=True)
class Probe:
    """What reading a few samples several times showed."""

    seconds: float = 0.0
    """To read one sample and pass over its values, which is all the cost of a volume that is in memory."""
    random: bool = False
    varying: tuple[Field, ...] = ()
    overwritten: tuple[Field, ...] = ()
    """Fields of a sample that changed when another sample was read."""
    drifting: tuple[Field, ...] = ()
    """Fields that change with every read because the read changes the stored data."""
    second_read: Fault | None = None
    """Raised by the second read of a sample that the first read changed."""
    cloned: tuple[Field, ...] = ()
    """Random fields that came out the same under two different worker seeds."""
    moved_files: tuple[str, ...] = ()
    """Files that were open before the epoch and whose position reading moves, with no lock around it."""


class Pairing(NamedTuple):
    """What the real collate function makes of a sample beside a typical one."""

    fault: Fault | None
    changes_dtypes: bool = False


@dataclass(frozen=True)
class Trial:
    """A short run of the loader's real workers."""

    batches: int
    """How many arrived."""
    fault: Fault | None = None
    batch: int = 0
    """The batch of the epoch at which the fault struck."""
    unpicklable: str = ""
    """The part of the dataset or the loader that cannot be sent to a worker."""
    unsendable: tuple[Field, ...] = ()
    """Fields of a batch that a worker cannot send back."""
    garbled: tuple[Field, ...] = ()
    """Fields that came out differently than when read by one process."""


class Step(NamedTuple):
    """A sample after one transform."""

    name: str
    values: dict[Field, Value]
    fault: Fault | None = None


@dataclass(frozen=True)
class Origin:
    """An index followed through `Subset` and `ConcatDataset`, with what identifies the sample."""

    hops: tuple[tuple[str, Any], ...]
    """(dataset, index) from the loader's dataset inwards."""
    path: str = ""
    names: tuple[tuple[str, str], ...] = ()
    """(field, value) of the sample's identifying fields."""

    def __str__(self) -> str:
        route = " -> ".join(f"{dataset}[{index!r}]" for dataset, index in self.hops)
        named = [f"{field} {value}" for field, value in self.names]
        return ", ".join(filter(None, [route, self.path and f"file {self.path}", *named]))

"""What a job of the sweep sends back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbhelpers.measure.block import Block
from nbhelpers.model.records import Anatomy, BatchFault, Caught, Fault
from nbhelpers.scan.files.table import FileChunk

Records = dict[str, dict[int, tuple[Any, ...]]]
"""By the name of what made them, and then by row or by batch."""


@dataclass
class Chunk:
    """What a job sends back about the batches that it has finished since its last message."""

    blocks: list[Block] = field(default_factory=list)
    rows: Any = field(default_factory=list)
    seconds: Any = field(default_factory=list)
    faults: dict[int, Fault] = field(default_factory=dict)
    batches: dict[int, Anatomy | BatchFault | None] = field(default_factory=dict)
    """None for the last samples of a stream, which `drop_last` leaves out."""
    rejected: dict[int, BatchFault] = field(default_factory=dict)
    observed: Records = field(default_factory=dict)
    by_batch: Records = field(default_factory=dict)
    failed_measures: dict[str, Fault] = field(default_factory=dict)
    files: FileChunk | None = None
    caught: dict[int, Caught] = field(default_factory=dict)
    digests: dict[int, tuple[int, int, int]] = field(default_factory=dict)
    collate_seconds: float = 0.0
    collated_samples: int = 0
    gaps: set[str] = field(default_factory=set)


class ShardEnd(NamedTuple):
    """What a job knows once it has read all its batches."""

    files_left_open: int = 0
    other_draws: bool = False
    cut: bool = False
    """Whether the limit has ended a stream's pass."""
    whole_pass: bool = False
    """Whether it has reached the stream's end, and has left no file open that a child would not close."""
    single_use: bool = False

"""What the checks of ranks are given: each rank's share, and how the shares overlap."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits import matching
from nbhelpers.measure.hashes import digest
from nbhelpers.model.findings import Kind
from nbhelpers.model.records import Fault
from nbhelpers.model.unique import unique
from nbhelpers.scan.shares import Share, have_the_same_indices, hold_the_same_data

MIN_DISTINCT = 0.9
"""Of a rank's samples. With more repeats within one rank, a repeat on another says nothing."""


class Overlap(NamedTuple):
    draws: int
    """By all ranks together."""
    distinct: int
    between: int
    """The draws of a sample that a lower rank has too."""
    in_step: float
    """The share of its draws at which rank 1 has the very sample that rank 0 has."""
    varied: bool
    """Whether each rank's samples differ from one another."""


@dataclass
class Run:
    size: int
    shares: dict[int, Share] = field(default_factory=dict)
    other_shares: dict[int, Share | None] = field(default_factory=dict)
    """Of the other split, where that is made by a function too."""
    failure: tuple[int, Fault] | None = None
    are_read: bool = False

    @cached_property
    def in_order(self) -> list[Share]:
        return [share for _, share in sorted(self.shares.items())]

    @cached_property
    def same_indices(self) -> bool:
        return have_the_same_indices(self.in_order)

    @cached_property
    def overlap(self) -> Overlap | None:
        """By index where the ranks hold the same data, and else by whichever hash of the samples shows the most."""
        shares = [share for share in self.in_order if share.items]
        kinds = {"index"} if hold_the_same_data(self.in_order) else {*shares[0].items} - {"index"} if shares else set()
        found = [
            _overlap([share.items[kind] for share in shares])
            for kind in sorted(kinds)
            if len(shares) > 1 and all(kind in share.items for share in shares)
        ]
        return max(found, key=lambda each: (each.varied, each.between), default=None)

    @property
    def padding(self) -> int:
        """The most samples that can be repeated or dropped just to give the ranks equal batches."""
        first = self.in_order[0]
        return self.size * (int(first.plan.sizes.max(initial=0)) or first.setup.batch_size or 1)


def run_of(evidence: Evidence) -> Run:
    """Ends a check as not run unless several ranks have made their loaders."""
    run = evidence.given.run
    evidence.require(run and run.size > 1, "It needs ranks=, and a function that makes the loader.")
    assert run
    return run


def rank_check(
    name: str, looks_for: str, find: Any, kind: Kind = "ranks", stage: Stage = Stage.SAMPLER, finds_errors: bool = False
) -> Check:
    return Check(name, looks_for, stage, find, kinds=(kind,), finds_errors=finds_errors, needs_samples=False)


def _overlap(items: list[np.ndarray]) -> Overlap:
    own = [unique(each) for each in items]
    distinct, shorter = len(unique(np.concatenate(own))), min(map(len, items[:2]))
    in_step = float(np.mean(items[0][:shorter] == items[1][:shorter])) if shorter and len(own[0]) > 1 else 0.0
    varied = all(len(kinds) >= MIN_DISTINCT * len(each) for kinds, each in zip(own, items, strict=True))
    return Overlap(sum(map(len, items)), distinct, sum(map(len, own)) - distinct, in_step, varied)


def contents_of(evidence: Evidence) -> dict[str, np.ndarray]:
    """For each sample of the epoch, in order: a hash of it as served, as loaded, of its file's path and of its name."""
    scan, (rows, numbers) = evidence.scan, matching.input_files(evidence)
    found, loaded = {"served": matching.keys_in(evidence, scan.leaves())}, matching.as_loaded(evidence)
    if {"__key__", "__url__"} <= scan.columns.keys():  # webdataset names a sample by these two together
        key, url = scan.columns["__key__"].text_at, scan.columns["__url__"].text_at
        found["name"] = np.array([digest(f"{url(row)} {key(row)}") for row in range(len(scan.state))], np.uint64)
    for kind, own, keys in (
        ("loaded", loaded.rows, loaded.keys),
        ("file", rows, scan.files.entries["identity"][numbers]),
    ):
        if len(own) >= MIN_DISTINCT * len(scan.state) > 0:
            found[kind] = np.zeros(len(scan.state), np.uint64)
            found[kind][own] = keys
    draws = scan.plan.epoch_draws[scan.fine[scan.plan.epoch_draws]]
    return {kind: keys[draws] for kind, keys in found.items()}

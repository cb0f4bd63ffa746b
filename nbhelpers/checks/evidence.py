"""What a check is given: the scan, and the comparisons that several checks share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from dataclasses import field as default
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nbhelpers.checks.differences import Difference, Outliers, differences_in, typical_rows
from nbhelpers.checks.file_at_fault import narrowed
from nbhelpers.checks.roles import roles_in
from nbhelpers.measure.base import DrawMeasure, Record
from nbhelpers.model import words
from nbhelpers.model.findings import Finding, Kind, Severity
from nbhelpers.model.records import Field, Form, Origin
from nbhelpers.model.refusals import ModelError
from nbhelpers.model.roles import Roles
from nbhelpers.model.rules import Rule
from nbhelpers.scan.files.own import OwnFiles, own_files
from nbhelpers.scan.table import Scan

if TYPE_CHECKING:
    from nbhelpers.checks.baseline import Baseline
    from nbhelpers.checks.ranks.run import Run

ORIGINS_SHOWN = 3


class NotRun(Exception):
    """A check does not apply to this loader. The message says why."""


@dataclass(frozen=True)
class Given:
    """What the user passed beside the loader."""

    expect: Mapping[Field, Any] = default(default_factory=dict)
    step: Callable[[Any], Any] | None = None
    against: "Evidence | None" = None
    """The other split."""
    error: ModelError | None = None
    """What `why` was asked about."""
    run: "Run | None" = None
    """What the ranks have found, with `ranks=`."""
    embed: Callable[[Any], Any] | None = None
    tokenizer: Any = None
    """The user's, or the name of a saved one. The subject of text replaces it by its own view of it, or finds one."""
    trainer: Any = None
    """The Hugging Face trainer that was passed in place of a loader."""
    group: str | Rule | None = None
    """The field that names each sample's group, or a rule that does."""
    rules: tuple[Rule, ...] = ()
    left_out: Mapping[str, str] = default(default_factory=dict)
    """By the name of a check, why it is."""
    baseline: "Baseline | None" = None


NOTHING = Given()


class Evidence:
    def __init__(self, scan: Scan, origin: Callable[[int], Origin], given: Given = NOTHING) -> None:
        self.scan, self.setup, self.plan = scan, scan.setup, scan.plan
        self.origin, self.given, self.expect = origin, given, given.expect

    @cached_property
    def differences(self) -> list[Difference]:
        return differences_in(self.scan)

    @cached_property
    def roles(self) -> Roles:
        return roles_in(self.scan)

    @cached_property
    def files(self) -> OwnFiles:
        return own_files(self.scan)

    def culprit_origin(self, row: int, field: Field = None) -> Origin:
        """Its `path` is the file at fault. `field` is the field at fault, if there is one."""
        return narrowed(self.origin(row), self.files, row, field, lambda: self.roles)

    @cached_property
    def typical(self) -> int | None:
        return next(iter(typical_rows(self.scan, self.differences)), None)

    @cached_property
    def read(self) -> int:
        return int(np.count_nonzero(self.scan.state))

    @cached_property
    def samples_meet(self) -> bool:
        """Whether a batch can hold more than one sample."""
        return self.setup.batched and max(self.plan.sizes.max(initial=0), self.setup.batch_size or 0) > 1

    @cached_property
    def uncollated(self) -> np.ndarray:
        """For each row, whether it is in a batch of this epoch on which the collate function failed."""
        chosen = np.zeros(len(self.scan.batches), bool)
        chosen[[number for number, fault in self.scan.batches.faults.items() if fault.stage == "collate"]] = True
        return self.scan.in_batches(chosen)

    @cached_property
    def collated(self) -> np.ndarray:
        return self.scan.in_batches(self.scan.batches.made)

    def require(self, condition: object, reason: str) -> None:
        """End the check as not run, unless the condition holds."""
        if not condition:
            raise NotRun(reason)

    def drawn(self, measure: DrawMeasure[Record]) -> dict[int, Record]:
        """By row, for a check that has asked for these draws. It ends the check as not run if the measure raised."""
        fault = self.scan.failed_measures.get(measure.name)
        self.require(not fault, f"The measure {measure.name!r} failed ({fault}).")
        return self.scan.draw_records(measure)

    def require_default_collate(self) -> None:
        self.require(not self.setup.collate, "The loader has its own collate function, which failing_collate tries.")

    def differing(self, *aspects: str) -> list[Difference]:
        return [difference for difference in self.differences if difference.aspect in aspects]

    def form(self, field: Field, row: Any) -> Form:
        return self.scan.columns[field].form(int(row))

    def index(self, row: Any) -> str:
        return f"index {words.key(self.scan.index(int(row)))}"

    def blamed(self, oddity: Difference | Outliers) -> np.ndarray:
        """The rows to blame: none if the field is ragged, every sample has the fault, or it strikes at random."""
        if not oddity.clear:
            return oddity.rows[:0]
        return self.scan.confirmed(oddity.topic, oddity.rows)

    def severity(self, rows: np.ndarray) -> Severity:
        """Of a mismatch that cannot be collated: an error if the rows share a batch with others, or ever can."""
        any_order = self.plan.order != "fixed" or self.scan.is_spread
        may_meet = self.samples_meet and self.setup.torch_makes_batches and any_order
        return "error" if may_meet or self.uncollated[rows].any() else "warning"

    def why_it_runs(self, rows: np.ndarray) -> str:
        """A further sentence for a mismatch that no batch of this epoch trips over."""
        if self.uncollated[rows].any() or not self.scan.finished or self.scan.is_spread:
            return ""
        if not self.samples_meet:
            return " With one sample per batch nothing raises, but the model gets it as it is."
        return " No batch of this epoch raises because of it, but another order can."

    def blame(
        self, kind: Kind, severity: Severity, rows: Any, predicate: str, message: str, remedy: str, **more: Any
    ) -> Finding:
        """A finding that blames these rows. `predicate` follows "index 5" in its headline."""
        rows = np.sort(np.asarray(rows, np.intp))
        indices = self.scan.indices(rows)
        origins = [self.culprit_origin(row, more.get("field")) for row in rows[:ORIGINS_SHOWN].tolist()]
        details = [("origin", str(origin)) for origin in origins]
        if len(rows) > 1:
            details.insert(0, ("indices", words.keys(indices)))
        more["details"] = (*details, *more.get("details", ()))
        headline = self.headline(rows, predicate)
        return Finding(kind, severity, message, remedy, indices=indices, headline=headline, predicate=predicate, **more)

    def headline(self, rows: Any, predicate: str) -> str:
        others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        return f"{self.index(rows[0])}{others} {predicate}"

    def by_chance(self, kind: Kind, severity: Severity, rows: Any, what: str, **more: Any) -> Finding:
        """For a fault that went away when its samples were read again."""
        return Finding(
            kind,
            severity,
            f"In {words.out_of(len(rows), self.read, 'read')}, {what}. The same samples were mostly fine when "
            "read again, so this strikes at random and no sample is to blame.",
            "Look at what differs between two reads: a random transform, or storage that fails now and then. "
            "Skipping samples cannot help. nbh.watch names the sample when it happens in training.",
            headline=f"{what}, at random",
            code="import nbhelpers as nbh\nloader = nbh.watch(loader)",
            **more,
        )

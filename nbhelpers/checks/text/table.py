"""The counts of all batches as one table, what kind of training they are for, and findings on its rows."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence, Given, NotRun
from nbhelpers.checks.text.blocks import BLOCK, Blocks
from nbhelpers.checks.text.extents import MIN_RUN
from nbhelpers.checks.text.measure import COLUMNS, NONE, TOKEN_COUNTS, TokenCounts, commonest
from nbhelpers.checks.text.tokenizer import Tokenizer, model_in
from nbhelpers.checks.text.vocabulary import END, NO_VOCABULARY
from nbhelpers.loaders.adapters.huggingface import TrainedModel
from nbhelpers.measure.base import Measures
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Kind, Severity
from nbhelpers.model.unique import unique
from nbhelpers.scan.table import Scan

MAX_TAGS = 500
MIN_LIMIT = 32
NO_TOKENIZER = "No tokenizer was found on the collator or the dataset, or several were. Pass tokenizer=."


class Task(StrEnum):
    CAUSAL = "causal language modelling"
    SHIFTED = "language modelling with shifted labels"
    MASKED = "masked language modelling"
    SEQ2SEQ = "sequence-to-sequence data"
    TAGGING = "tagging"
    UNLABELLED = "texts without labels for their tokens"


GENERATIVE = (Task.CAUSAL, Task.SHIFTED, Task.SEQ2SEQ)


class Texts:
    """One row for each sequence. `texts["length"]` is a column of `measure.COLUMNS`."""

    def __init__(self, scan: Scan, given: Given) -> None:
        by_batch = scan.batch_records(TOKEN_COUNTS)
        self.records, self.given = list(by_batch.values()), given
        self.names, self.tokenizer = self.records[0].names, tokenizer_in(given)
        self.vocabulary = self.tokenizer.vocabulary if self.tokenizer else NO_VOCABULARY
        self.table = np.frombuffer(b"".join(each.counts for each in self.records), COLUMNS)
        self.sizes = np.array([len(each.counts) // COLUMNS.itemsize for each in self.records])
        self.batches = np.array(list(by_batch)).repeat(self.sizes)
        # Rows that are sorted by length in nearly every batch were sorted by the collate function.
        is_sorted = np.mean([each.may_be_sorted for each in self.records]) > 0.7
        known = (self["owner"] >= 0) & (not is_sorted)
        self.rows = np.where(known, scan.plan.draws[scan.plan.starts[self.batches] + self["owner"] * known], NONE)
        """The scan's row of each sequence, or `NONE` where it is not known which sample it came from."""

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column]

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def is_aligned(self) -> bool:
        """Whether there is one label for each token."""
        return bool((self["label_width"] == self["width"]).all())

    @cached_property
    def task(self) -> Task:
        labelled, targets = self["labels"] > 0, int(self["targets"].sum())
        if not self["label_width"].any():
            return Task.UNLABELLED
        if not labelled.any():
            return Task.CAUSAL if self.is_aligned else Task.SEQ2SEQ
        highest = np.median(self["label_high"][labelled])
        are_classes = highest <= 1 or highest < min(MAX_TAGS, np.median(self["high"]) / 2)
        if not self.is_aligned:
            return Task.UNLABELLED if are_classes else Task.SEQ2SEQ
        model, masked = model_in(self.given), self["masked"][labelled]
        if self.names.has_decoder or (model and model.has_encoder):
            return Task.SEQ2SEQ
        if np.mean(masked > 0) > 0.5 if self.tokenizer else (not are_classes and masked.sum() > 0.6 * targets):
            return Task.MASKED
        if np.mean((self["same"] == self["targets"])[labelled]) >= 2 / 3:
            return Task.CAUSAL
        if self["next"].sum() >= 0.7 * (targets - labelled.sum()) > 0:
            return Task.SHIFTED
        if are_classes:
            return Task.TAGGING
        return Task.CAUSAL if self.names.ids == "input_ids" and self._is_causal(model) else Task.SEQ2SEQ

    def _is_causal(self, model: TrainedModel | None) -> bool:
        """For labels that are other tokens than the ids. They are right only for a model with an encoder."""
        if model or self["previous"].sum() > 0.7 * self["targets"].sum():
            return not model or model.shifts_labels
        if not self.tokenizer or "cls" in self.tokenizer.named:
            return False
        # The labels of such a model are padded by themselves, and so would differ in width from the ids.
        return self.tokenizer.is_causal or len(np.unique(self["width"])) > 2

    @cached_property
    def pad(self) -> int | None:
        """The id that batches are padded with: the one that the mask hides, or else the tokenizer's."""
        filler, times = commonest(self["filler"][self["filler"] != NONE])
        return filler if times and not self["hidden"].any() else self.vocabulary.pad

    def is_end(self, ids: Any) -> Any:
        return self.vocabulary.kinds_of(np.asarray(ids, np.int64)) & END > 0

    def is_padding_id(self, ids: np.ndarray, runs: np.ndarray) -> np.ndarray:
        """Of the ids that end rows in a run. Any id is padding if long runs of it end many rows."""
        token, times = commonest(ids[runs >= MIN_RUN])
        usual = [token] if times >= max(len(self) / 4, 2) else []
        return np.isin(ids, [each for each in (self.pad, self.vocabulary.pad, *usual) if each is not None])

    @cached_property
    def has_unmasked_padding(self) -> np.ndarray:
        is_padding = self.is_padding_id(self["last"], self["unmasked"]) | (self["first"] == self.vocabulary.pad)
        return is_padding & (self["unmasked"] > 0)

    @cached_property
    def padding_labels(self) -> np.ndarray:
        """For each sequence, how many labels lie on padding or are padding."""
        if self.task is Task.UNLABELLED:
            return np.zeros(len(self), int)
        if self.task not in (Task.SEQ2SEQ, Task.SHIFTED):
            count = self["masked_padding_labels"] + self["unmasked_padding_labels"] * self.has_unmasked_padding
            return count * (self["hidden"] == 0)  # there the mask is at fault
        last, run = self["label_last"], self["label_run"]
        # Without a tokenizer, the pad token may be the end token too.
        may_be_end = self.is_end(last) | (self.tokenizer is None)
        return self.is_padding_id(last, run) * np.where(may_be_end, (run - 1) * (run > 2), run)

    @cached_property
    def targets(self) -> np.ndarray:
        """For each sequence, how many real tokens the loss learns."""
        if self.task is Task.SEQ2SEQ:
            return self["labels"] - self.padding_labels
        return self["targets"] * (self.task is not Task.UNLABELLED)

    @cached_property
    def at_limit(self) -> np.ndarray:
        """The sequences that may have been truncated: they are as long as the longest."""
        lengths = self.targets if self.task is Task.SEQ2SEQ else self["length"]
        return lengths == lengths.max()

    @cached_property
    def has_end(self) -> np.ndarray:
        """Whether an end token follows the targets, be it a target itself or not."""
        return (self["end_labels"] > 0) | ((self["lost_ends"] > 0) & (self.task is Task.CAUSAL))

    @cached_property
    def may_be_cut(self) -> np.ndarray:
        """Answers may have a limit of their own. Most of those without an end are then exactly that long."""
        endless = ~self.has_end & ~self.at_limit & (self.targets > 0)
        limit, times = commonest(self.targets[endless])
        is_limit = 2 * times > endless.sum() and limit >= MIN_LIMIT and (times > 1 or limit == self.targets.max())
        return self.at_limit | ((self.targets == limit) & is_limit)

    @property
    def owners_of_blocks(self) -> np.ndarray:
        return np.arange(len(self)).repeat(self["length"] // BLOCK)

    @cached_property
    def rare_blocks(self) -> Blocks:
        """A block that many different texts hold is part of a system prompt or a template."""
        hashes = np.frombuffer(b"".join(each.blocks for each in self.records), "<u4")
        is_first = np.zeros(len(self), bool)
        is_first[np.unique(self["text"], return_index=True)[1]] = True
        numbers = np.flatnonzero(is_first[self.owners_of_blocks])
        distinct, places, counts = np.unique(hashes[numbers], return_index=True, return_counts=True)
        is_rare = counts <= np.clip(len(self) // 100, 2, 10) * (1 + self.records[0].is_pair)
        return Blocks(distinct[is_rare], numbers[places[is_rare]].astype(np.int32))

    def token(self, token: Any) -> str:
        name = self.tokenizer.name(int(token)) if self.tokenizer else ""
        return f"{name} (id {token})" if name and not name.startswith("id ") else f"id {token}"

    def count(self, chosen: np.ndarray) -> int:
        """In samples, of which a pair has two sequences."""
        return len(unique(self.rows[chosen])) if (self.rows >= 0).all() else int(np.count_nonzero(chosen))

    def share(self, chosen: np.ndarray) -> str:
        noun = "sample" if (self.rows >= 0).all() else "sequence"
        return words.out_of(self.count(chosen), self.count(np.ones(len(self), bool)), noun)

    def finding(
        self,
        evidence: Evidence,
        chosen: np.ndarray,
        predicate: str,
        message: str,
        remedy: str,
        field: str,
        *,
        kind: Kind = "labels",
        severity: Severity = "warning",
        skips: bool = False,
        most: float = 0.5,
        repair: actions.Action | None = None,
    ) -> Finding:
        """It blames the samples unless more than the share `most` has the fault, or it may strike at random."""
        rows, total = unique(self.rows[chosen]), self.count(np.ones(len(self), bool))
        is_random = {self.names.ids, self.names.labels}.intersection(evidence.scan.randomness.varying)
        if rows[0] >= 0 and len(rows) <= most * total and not is_random:
            if skips and severity != "note":
                remedy, repair = f"{remedy} Or {words.skip(rows)}.", actions.Skip()
            return evidence.blame(kind, severity, rows, predicate, message, remedy, field=field, repair=repair)
        count = self.count(chosen)
        who = "every sample" if count == total else "nearly every sample" if count > 0.9 * total else ""
        who = who or ("the typical sample" if count > total / 2 else "")
        who = who or f"a sample in batch {self.batches[chosen][0]}" + f" (and {count - 1:,} more)" * (count > 1)
        return Finding(kind, severity, message, remedy, field=field, headline=f"{who} {predicate}", repair=repair)


_TABLES: WeakKeyDictionary[Evidence, Texts] = WeakKeyDictionary()


def tokenizer_in(given: Given) -> Tokenizer | None:
    return given.tokenizer if isinstance(given.tokenizer, Tokenizer) else None


def has_texts(evidence: Evidence) -> bool:
    return bool(evidence.scan.batches.records.get(TOKEN_COUNTS.name))


def table_of(evidence: Evidence) -> Texts:
    if evidence not in _TABLES:
        _TABLES[evidence] = Texts(evidence.scan, evidence.given)
    return _TABLES[evidence]


def texts_in(evidence: Evidence, tasks: Iterable[Task] = Task, needs_tokenizer: bool = False) -> Texts:
    """It ends the check as not run where that does not apply."""
    if fault := evidence.scan.failed_measures.get(TOKEN_COUNTS.name):
        raise NotRun(f"The measure {TOKEN_COUNTS.name!r} failed ({fault}).")
    evidence.require(has_texts(evidence), "No batch holds token ids under a known name, such as input_ids.")
    texts = table_of(evidence)
    evidence.require(texts.task in tasks, f"It does not apply to {texts.task}.")
    evidence.require(texts.tokenizer or not needs_tokenizer, NO_TOKENIZER)
    return texts


def text_check(
    name: str, looks_for: str, find: Any, kind: Kind = "labels", stage: Stage = Stage.LABELS, **more: Any
) -> Check:
    return Check(name, looks_for, stage, find, measures=[TOKEN_COUNTS], measures_given=_measures, kinds=(kind,), **more)


def _measures(given: Given) -> Measures:
    tokenizer, other = tokenizer_in(given), given.against
    blocks = table_of(other).rare_blocks if other and has_texts(other) else None
    return [TokenCounts(tokenizer.vocabulary if tokenizer else NO_VOCABULARY, blocks)]

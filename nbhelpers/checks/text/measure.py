"""Counts, for each sequence of a collated batch, what its tokens are and which of them the loss sees."""

from typing import Any, NamedTuple

import numpy as np

from nbhelpers.checks.text import vocabulary as kind
from nbhelpers.checks.text.blocks import Blocks, hashed
from nbhelpers.checks.text.extents import Text, extent_of, text_in
from nbhelpers.checks.text.sequences import Names, Sequences, names_in, sequences_in
from nbhelpers.checks.text.vocabulary import NO_VOCABULARY, Vocabulary
from nbhelpers.measure.base import BatchMeasure
from nbhelpers.model.records import Anatomy

NONE = -1
MOST_MARKERS, MARKER_TOKENS = 8, 14
_COUNTS = (
    "owner",
    "width",
    "length",  # without padding
    "cut",  # tokens that the collate function dropped
    "filler",  # the id that the mask hides, or NONE
    "hidden",  # other ids that the mask hides
    "unmasked",  # padding that the mask does not hide, or that has no mask
    "first",  # the first and the last attended id
    "last",
    "low",
    "high",
    "plain",  # tokens that are not special, or unknown
    "unknown",
    "split_markers",
    "label_width",
    "labels",  # that are not ignored, also on padding
    "label_high",
    "label_last",
    "label_run",  # how often the last label occurs in a row
    "unknown_labels",
    "mask_labels",
    "end_labels",
    # The rest are counted only where the labels have the shape of the ids.
    "targets",  # labels on real tokens
    "same",  # targets that equal their token
    "next",  # targets that equal the following token
    "previous",
    "masked",  # targets whose token is the mask token
    "masked_padding_labels",
    "unmasked_padding_labels",
    "before",  # real tokens before the first target
    "behind",  # and behind the last one
    "lost_ends",  # end tokens that follow a target and are ignored
    "lost_end",  # the id of one, or NONE
    "first_tag",  # the label on a special first token, or NONE
)
_FLAGS = (
    "starts_twice", "ends_twice", "learns_prompt", "tags_words", "continues_positions", "holds_texts", "same_answers",
)  # fmt: skip
COLUMNS = np.dtype([("text", "<u8"), *((name, "<i4") for name in _COUNTS), *((name, "?") for name in _FLAGS)])
_BLANK = np.zeros(1, COLUMNS)
_BLANK[["filler", "lost_end", "first_tag"]] = NONE


class Counted(NamedTuple):
    """One batch. The arrays are kept as bytes, which are small and quick to send."""

    names: Names
    counts: bytes
    """A row of `COLUMNS` for each sequence."""
    blocks: bytes
    matches: bytes = b""
    marker: str = ""
    """One that was split into pieces."""
    is_pair: bool = False
    was_flat: bool = False
    may_be_sorted: bool = False


class TokenCounts(BatchMeasure[Counted]):
    name, record_type = "token counts", Counted

    def __init__(self, vocabulary: Vocabulary, other: Blocks | None = None) -> None:
        self.vocabulary, self.other = vocabulary, other

    def applies_to(self, anatomy: Anatomy) -> bool:
        if not self.vocabulary.pieces and not any("input_ids" in p.key or p.key == "attention_mask" for p in anatomy):
            return False
        return names_in(anatomy, bool(self.vocabulary.pieces)) is not None

    def of(self, batch: Any, samples: list[Any]) -> Counted | None:
        if not (found := sequences_in(batch, samples, bool(self.vocabulary.pieces))):
            return None
        counter = _Counter(found, self.vocabulary)
        counter.count_ids()
        if found.labels is not None:
            counter.count_labels(found.labels)
        marker = counter.find_split_markers()
        counts, hashes = counter.counts, hashed(counter.original[counter.text.real], counter.lengths, self.other)
        counts["text"] = hashes.texts
        if found.is_pair:
            chosen, rejected = np.split(hashes.texts, 2)
            counts["same_answers"] = np.tile(chosen == rejected, 2)
        flags = found.is_pair, found.was_flat, found.may_be_sorted
        return Counted(found.names, counts.tobytes(), hashes.blocks, hashes.matches, marker, *flags)


def commonest(values: np.ndarray) -> tuple[int, int]:
    """The value and how often it occurs."""
    distinct, counts = np.unique(values, return_counts=True)
    return (int(distinct[counts.argmax()]), int(counts.max())) if len(values) else (NONE, 0)


def _count(chosen: np.ndarray) -> Any:
    """For each row. Usually nothing is chosen, and `count_nonzero` tells that much faster than a sum by row."""
    return chosen.sum(axis=1, dtype=np.int32) if np.count_nonzero(chosen) else 0


class _Counter:
    def __init__(self, found: Sequences, vocabulary: Vocabulary) -> None:
        self.found, self.vocabulary, self.ids = found, vocabulary, found.ids
        self.text: Text = text_in(found.ids, found.attended, vocabulary)
        self.kinds = vocabulary.kinds_of(found.ids) * self.text.real
        self.present = int(np.bitwise_or.reduce(self.kinds, axis=None))
        self.rows, self.lengths = np.arange(len(found.ids)), self.text.real.sum(axis=1)
        self.counts = _BLANK.repeat(len(found.ids))
        self.original = found.ids
        """With the words that random masking has replaced."""

    def are(self, bits: int) -> np.ndarray:
        return self.kinds & bits > 0

    def count_ids(self) -> None:
        found, ids, counts, extent = self.found, self.ids, self.counts, self.text.attended
        counts["owner"], counts["length"] = found.owners, self.lengths
        counts["width"] = extent.stop if found.was_flat else ids.shape[1] * bool(found.names.ids)
        counts["first"], counts["last"] = extent.first, extent.last
        counts["low"], counts["high"] = np.maximum(np.minimum([ids.min(1), ids.max(1)], 2**31 - 1), -(2**31))
        counts["unmasked"] = extent.stop - extent.start - (self.text.stop - self.text.start)
        if found.lengths is not None:
            counts["cut"] = np.maximum(found.lengths - counts["width"], 0)
        if found.names.mask and not found.was_flat:
            filler = np.where(found.attended[:, -1], ids[:, 0], ids[:, -1])
            counts["filler"] = np.where(found.attended[:, -1] & found.attended[:, 0], NONE, filler)
            if np.count_nonzero(hidden := (ids != filler[:, None]) & ~found.attended):
                counts["hidden"] = _count(hidden & (ids != self.vocabulary.pad))
        if self.present & kind.UNKNOWN:
            counts["unknown"] = _count(self.are(kind.UNKNOWN))
            counts["plain"] = self.lengths - _count(self.are(kind.SPECIAL)) + counts["unknown"]
        is_long = self.lengths > 2
        counts["starts_twice"], counts["ends_twice"] = ((run == 2) & is_long for run in extent[-2:])
        if found.was_flat or found.positions is not None:
            self._count_positions()

    def _count_positions(self) -> None:
        found, positions, counts = self.found, self.found.positions, self.counts
        if found.was_flat:
            counts["continues_positions"] = self.rows > 0 if positions is None else positions[:, 0] > positions[0, 0]
        elif positions is not None and self.present & kind.END:
            inner = self.are(kind.END)[:, 1:-2] & self.text.real[:, 3:] & ~self.are(kind.END)[:, 2:-1]
            restarts = (np.diff(positions, axis=1) < 0) & self.text.real[:, 1:]
            counts["holds_texts"] = inner.any(axis=1)
            for row in np.flatnonzero(counts["holds_texts"] & ~restarts.any(axis=1)):
                # The turns of a chat end with the same token, and are one text.
                counts["continues_positions"][row] = not (self._turns(row) or "[INST]" in self.vocabulary.template)

    def count_labels(self, labels: np.ndarray) -> None:
        counts, labelled = self.counts, labels >= 0
        extent, kinds = extent_of(labels, labelled), self.vocabulary.kinds_of(labels)
        present = np.bitwise_or.reduce(kinds, axis=None)
        counts["label_width"] = counts["width"] if self.found.was_flat else labels.shape[1]
        counts["labels"], counts["label_high"] = _count(labelled), np.minimum(labels.max(axis=1), 2**31 - 1)
        counts["label_last"], counts["label_run"] = extent.last, extent.last_run
        for name, bit in ("unknown_labels", kind.UNKNOWN), ("mask_labels", kind.MASK), ("end_labels", kind.END):
            if present & bit:
                counts[name] = _count(kinds & bit > 0)
        if labels.shape != self.ids.shape:
            return
        ids, text = self.ids, self.text
        targets = labelled & text.real
        if np.count_nonzero(on_padding := labelled & ~text.real):
            self._count_padding_labels(on_padding, kinds & kind.END > 0)
            extent = extent_of(labels, targets)
        differ = targets & (labels != ids)
        counts["targets"] = _count(targets)
        counts["same"] = counts["targets"] - _count(differ)
        counts["before"], counts["behind"] = extent.start - text.start, text.stop - extent.stop
        self._count_lost_ends(labelled, extent.stop)
        if np.count_nonzero(differ) or self.present & kind.MASK:
            self._count_other_labels(labels, targets, differ)
        # Behind the last target there must be more than the run of one id, which could be padding.
        behind = counts["behind"] > np.maximum(text.attended.last_run - counts["unmasked"], 1)
        for row in np.flatnonzero(behind & (counts["same"] == counts["targets"]) & (counts["targets"] > 0)):
            counts["learns_prompt"][row] = self._learns_prompt(row, targets[row])

    def _count_padding_labels(self, on_padding: np.ndarray, is_end: np.ndarray) -> None:
        """One end token straight behind the text is predicted from the last word, so it is no padding."""
        stop = np.minimum(self.text.stop, self.ids.shape[1] - 1)
        may_be_end = is_end[self.rows, stop] & ~self.are(kind.END)[self.rows, self.text.stop - 1]
        may_be_end |= not self.vocabulary.pieces
        on_padding[self.rows, stop] &= ~(may_be_end & (on_padding.sum(axis=1) == 1))
        self.counts["masked_padding_labels"] = _count(on_padding & ~self.found.attended)
        self.counts["unmasked_padding_labels"] = _count(on_padding & self.found.attended)

    def _count_lost_ends(self, labelled: np.ndarray, targets_stop: np.ndarray) -> None:
        found, ids, text, counts = self.found, self.ids, self.text, self.counts
        if not self.vocabulary.pieces:  # the table sees whether most texts end with this same id
            is_lost = (text.stop - targets_stop == 1) & (targets_stop > 0)
            counts["lost_ends"], counts["lost_end"] = is_lost, np.where(is_lost, ids[self.rows, text.stop - 1], NONE)
            return
        is_end = self.vocabulary.kinds_of(ids) & kind.END > 0
        lost = is_end[:, 1:] & ~labelled[:, 1:] & labelled[:, :-1] & ~is_end[:, :-1]
        if not np.count_nonzero(lost):
            return
        # A mask that is made as `ids != pad` hides a real end token too. The sample's own length shows that.
        is_unpadded = found.lengths is not None and np.ptp(found.lengths) > 0
        hides_one = is_unpadded & (found.lengths == text.stop - text.start + 1)
        lost &= np.arange(1, ids.shape[1]) < (text.stop + hides_one)[:, None]
        if found.positions is not None:
            lost &= found.positions[:, 1:] > found.positions[:, :-1]
        counts["lost_ends"] = _count(lost)
        counts["lost_end"] = np.where(counts["lost_ends"], ids[self.rows, lost.argmax(axis=1) + 1], NONE)

    def _count_other_labels(self, labels: np.ndarray, targets: np.ndarray, differ: np.ndarray) -> None:
        """Where labels are not their own tokens: they are shifted, masked words or tags."""
        ids, counts, start = self.ids, self.counts, self.text.start
        counts["next"] = _count(targets[:, :-1] & (labels[:, :-1] == ids[:, 1:]))
        counts["previous"] = _count(targets[:, 1:] & (labels[:, 1:] == ids[:, :-1]))
        if self.vocabulary.pieces:
            masked = targets & self.are(kind.MASK)
        else:
            masked = differ & (ids == commonest(ids[differ])[0])
        counts["masked"] = _count(masked)
        if 2 * np.count_nonzero(masked) > np.count_nonzero(differ):
            self.original = np.where(targets, labels, ids)
        starts_special = self.kinds[self.rows, start] & kind.SPECIAL > 0
        counts["first_tag"] = np.where(starts_special, np.maximum(labels[self.rows, start], NONE), NONE)
        # One tag for each word fills the first tokens without a gap, and leaves the last words without any.
        is_run = (counts["targets"] == self.lengths - counts["before"] - counts["behind"]) & (counts["targets"] > 0)
        is_run &= counts["before"] <= starts_special
        if not self.vocabulary.pieces:
            counts["tags_words"] = is_run & (counts["behind"] > 1) & (3 * counts["targets"] > self.lengths)
            return
        later = np.arange(ids.shape[1]) >= (self.text.stop - counts["behind"])[:, None]
        skips_word = (later & self.text.real & ~self.are(kind.SPECIAL | kind.SUBWORD)).any(axis=1)
        behind_run = self.kinds[self.rows, np.minimum(self.text.stop - counts["behind"], ids.shape[1] - 1)]
        inside_word = (targets & self.are(kind.SUBWORD))[:, 1:].any(axis=1) & (behind_run & kind.SPECIAL == 0)
        counts["tags_words"] = is_run & (skips_word & inside_word | (counts["first_tag"] >= 0) & (counts["behind"] > 1))

    def _turns(self, row: Any) -> list[tuple[int, str]]:
        """Where each turn of a chat begins, and who speaks."""
        ids, special = self.ids[row].tolist(), np.flatnonzero(self.kinds[row] & kind.SPECIAL).tolist()
        return [(place, who) for place in special if (who := self.vocabulary.speaker_at(ids[place : place + 4]))]

    def _learns_prompt(self, row: Any, targets: np.ndarray) -> bool:
        turns, spoken = self._turns(row), dict[str, list[np.ndarray]]()
        for (start, speaker), (stop, _) in zip(turns, [*turns[1:], (self.text.stop[row], "")], strict=False):
            spoken.setdefault(speaker, []).append(targets[start:stop])
        if not {"user", "assistant"} <= spoken.keys():
            return bool(self.counts["before"][row] <= 1)
        asked, answered = (np.concatenate(spoken[speaker]) for speaker in ("user", "assistant"))
        # The markers around a turn may be targets in any case.
        return bool(asked.sum() > 2 * len(spoken["user"]) and asked.mean() > 2 * answered.mean())

    def find_split_markers(self) -> str:
        if not self.present & (kind.BRACKET | kind.OPENING):
            return ""
        opens, marker = self.are(kind.OPENING), ""
        opens[:, :-1] |= self.are(kind.BRACKET)[:, :-1] & self.are(kind.AFTER_BRACKET)[:, 1:]
        for row in np.flatnonzero(opens.any(axis=1)):
            for place in np.flatnonzero(opens[row])[:MOST_MARKERS].tolist():
                ids = self.ids[row, place : place + MARKER_TOKENS].tolist()
                first = len(self.vocabulary.text_of(ids[:1]))
                found = self.vocabulary.markers.search(self.vocabulary.text_of(ids))
                if found and found.start() < first < found.end():
                    self.counts["split_markers"][row] += 1
                    marker = marker or found[0]
        return marker


TOKEN_COUNTS = TokenCounts(NO_VOCABULARY)

"""Reads a sample again, collates it as the loader does, and decodes it."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.subjects import ReadAgain
from nbhelpers.checks.text.extents import text_in
from nbhelpers.checks.text.sequences import Sequences, sequences_in
from nbhelpers.checks.text.table import Task, has_texts, texts_in, tokenizer_in
from nbhelpers.checks.text.tokenizer import Tokenizer
from nbhelpers.checks.text.vocabulary import END, NO_VOCABULARY, SPECIAL
from nbhelpers.model.passages import Passage, Span, Use
from nbhelpers.model.roles import Role
from nbhelpers.scan.reader import Key, Reader, attempt

MOST_BESIDE = 64
"""A sample of a larger batch is collated alone, and so shows no padding."""


def is_text(evidence: Evidence) -> bool:
    if has_texts(evidence):
        return True
    if not tokenizer_in(evidence.given):
        return False
    # The explorer shows its first sample before any batch has been measured.
    return not evidence.scan.finished or any(each.role is Role.TOKENS for each in evidence.roles.values())


def passages_of(evidence: Evidence, row: int, read_again: ReadAgain) -> list[Passage]:
    scan, tokenizer, rows, task = evidence.scan, tokenizer_in(evidence.given), [row], None
    if has_texts(evidence) and not scan.failed_measures:
        texts = texts_in(evidence)
        task = texts.task
        for batch in texts.batches[texts.rows == row][:1]:
            rows = scan.plan.rows_of(batch).tolist() if len(scan.plan.rows_of(batch)) <= MOST_BESIDE else rows
    found = read_again(partial(_collated, scan.keys(rows), tokenizer is not None))
    return [*_passages(found[0], found[1], tokenizer, task)] if type(found) is tuple else []


def _collated(keys: list[Key], has_tokenizer: bool, reader: Reader, key: Key) -> tuple[Sequences, np.ndarray] | None:
    """The batch, and which of its rows are the sample's. If collating fails, the sample as it is."""
    reader.seed_draw(key, 0)
    samples, fault = reader.read_batch(keys)
    if fault:
        return None
    position = keys.index(key)
    alone = samples[position : position + 1] if isinstance(samples, list) else samples
    for given, place, collate in (samples, position, True), (alone, 0, True), (alone, 0, False):
        batch = reader.collate(given)[0] if collate else attempt(_batch_of_one, given)[0]
        found = attempt(sequences_in, batch, given, has_tokenizer)[0]
        if found and len(own := np.flatnonzero(found.owners == place)):
            return found, own[:2]
    return None


def _batch_of_one(samples: list[Any]) -> Any:
    [sample] = samples
    if isinstance(sample, Mapping):
        return {key: np.atleast_2d(value) for key, value in sample.items() if np.ndim(value)}
    return [np.atleast_2d(value) for value in (sample if isinstance(sample, tuple) else [sample]) if np.ndim(value)]


def _passages(found: Sequences, rows: np.ndarray, tokenizer: Tokenizer | None, task: Task | None) -> Iterator[Passage]:
    vocabulary = tokenizer.vocabulary if tokenizer else NO_VOCABULARY
    real, names = text_in(found.ids, found.attended, vocabulary).real, found.names
    is_aligned = found.labels is not None and found.labels.shape == found.ids.shape
    task = task or (Task.CAUSAL if is_aligned else Task.SEQ2SEQ)
    for row, title in zip(rows, ("chosen", "rejected") if found.is_pair else [names.ids] * 2, strict=False):
        width = np.count_nonzero(found.attended[row]) if found.was_flat else None
        ids, is_real = found.ids[row, :width], real[row, :width]
        labels = None if found.labels is None or task is Task.UNLABELLED else found.labels[row, :width]
        if labels is not None and is_aligned and task is not Task.SEQ2SEQ:
            if len(extra := np.flatnonzero((labels >= 0) & ~is_real)) == 1 and (
                not tokenizer or vocabulary.has(labels[extra[0]], END)
            ):  # the text's own end token, taken for padding
                is_real = is_real | (labels >= 0)
            expected = np.append(ids[1:], labels[-1]) if task is Task.SHIFTED else ids
            differs = (labels >= 0) & is_real & ((labels != expected) | (task is Task.TAGGING))
            notes = [
                ("" if not differ else str(label) if task is Task.TAGGING else _spelled(label, tokenizer))
                for label, differ in zip(labels.tolist(), differs.tolist(), strict=True)
            ]
            yield Passage(title, _spans(ids, _uses(labels >= 0, is_real), tokenizer, notes))
            continue
        if names.ids:
            yield Passage(title, _spans(ids, ["input" if each else "padding" for each in is_real], tokenizer))
        if labels is not None:
            is_real = text_in(labels[None], labels[None] >= 0, vocabulary).real[0]
            yield Passage(names.labels, _spans(labels, _uses(labels >= 0, is_real), tokenizer))


def _uses(is_labelled: np.ndarray, is_real: np.ndarray) -> list[Use]:
    uses: tuple[Use, ...] = "padding", "learnt padding", "ignored", "target"
    return [uses[each] for each in (2 * is_real + is_labelled).tolist()]


def _spelled(token: int, tokenizer: Tokenizer | None) -> str:
    if tokenizer is None or not 0 <= token < len(tokenizer.vocabulary.pieces):
        return str(token)
    return tokenizer.name(token) if tokenizer.vocabulary.has(token, SPECIAL) else tokenizer.decode([token]).strip()


def _spans(
    ids: np.ndarray, uses: Sequence[Use], tokenizer: Tokenizer | None, labels: Sequence[str] = ()
) -> tuple[Span, ...]:
    vocabulary = tokenizer.vocabulary if tokenizer else NO_VOCABULARY
    stands_alone = (vocabulary.kinds_of(ids) & SPECIAL > 0) | (ids < 0)
    stands_alone |= ids >= len(vocabulary.pieces) if tokenizer else np.char.endswith(np.array(uses), "padding")
    tokens, labels, spans = ids.tolist(), labels or [""] * len(ids), list[Span]()

    def likeness(place: int) -> tuple[Any, ...]:
        return uses[place], tokens[place] if stands_alone[place] else None, place if labels[place] else None

    for (use, single, _), group in itertools.groupby(range(len(tokens)), likeness):
        places = list(group)
        own = tokens[places[0] : places[-1] + 1]
        if single is not None:
            text = tokenizer.name(single) if tokenizer and single >= 0 else str(single)
        else:
            text = tokenizer.decode(own) if tokenizer else "".join(f" {token}" for token in own)
        spans.append(
            Span(text if spans else text.removeprefix(" "), use, len(own), single is not None, labels[places[0]])
        )
    return tuple(spans)

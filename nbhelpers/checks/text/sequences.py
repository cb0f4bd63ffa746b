"""Finds the ids, the mask and the labels in a batch, and gives each sample its own row, however it was collated."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.measure.forms import numbers_of, walk
from nbhelpers.model.records import Anatomy, Form, Part
from nbhelpers.model.roles import IGNORE_INDEX

NOBODY = -1
_IDS = ("source_ids", "token_ids", "input_tokens", "tokens", "ids", "inputs", "input", "text", "x")
"""They count beside a tokenizer or an attention mask. `input_ids` always does."""
_MASKS = ("attention_mask", "source_mask", "input_mask", "mask")
_LABELS = ("labels", "lm_labels", "label_ids", "target_ids", "targets", "target", "tags", "ner_tags", "tag_ids", "y")
_LOSS_MASKS = ("completion_mask", "loss_mask", "assistant_masks")
_BOUNDARIES = ("cu_seq_lens_q", "cu_seqlens", "seq_idx", "document_ids", "segment_ids")
_CHOSEN = ("chosen_input_ids", "input_ids_chosen", "chosen_ids")
_INTEGERS = ("int64", "int32", "int16", "uint16", "uint32")


class Names(NamedTuple):
    """The fields of a batch. Empty where it has none."""

    ids: str = ""
    mask: str = ""
    labels: str = ""
    loss_mask: str = ""
    positions: str = ""
    marks_boundaries: bool = False
    """Whether something other than the position ids tells the texts of a packed row apart."""
    has_decoder: bool = False

    @property
    def targets(self) -> str:
        return self.labels or self.loss_mask or self.ids

    @property
    def are_standard(self) -> bool:
        """Whether a Hugging Face model takes this batch as it is, so that its loss ignores only -100."""
        return self.ids in ("input_ids", "") and self.labels in ("labels", "")


@dataclass(frozen=True, eq=False)
class Sequences:
    """Arrays with one row for each sequence. A preference pair has two: all chosen answers come first."""

    names: Names
    ids: np.ndarray
    attended: np.ndarray
    labels: np.ndarray | None
    """Negative where they are ignored. They may have another width than the ids."""
    positions: np.ndarray | None
    owners: np.ndarray
    """The position of each row's sample in the batch, or `NOBODY`."""
    lengths: np.ndarray | None = None
    """Of the samples' ids before they were collated."""
    is_pair: bool = False
    was_flat: bool = False
    """Whether the samples came end to end in one row."""
    may_be_sorted: bool = False
    """Whether the rows are in order of length and the samples are not, so that `owners` may be wrong."""


def _is_matrix(form: Form) -> bool:
    return form.is_array and len(form.shape) >= 2 and set(form.shape[1:-1]) <= {1} and 0 not in form.shape


@functools.lru_cache(2048)
def names_in(parts: Anatomy, has_tokenizer: bool) -> Names | None:
    """None for a batch without tokens."""
    matrices = {part.key: part for part in reversed(parts) if _is_matrix(part.form)}
    whole = {key: part for key, part in matrices.items() if part.form.dtype in _INTEGERS}
    if not whole:
        return None

    def first(keys: Iterable[str], among: Mapping[str, Part]) -> str:
        return next((among[key].field or "" for key in keys if key in among), "")

    keys = {part.key for part in parts}
    ids = first(["input_ids", *_CHOSEN[:2]], whole)
    ids = ids or (first([_CHOSEN[2], *_IDS], whole) if has_tokenizer or "attention_mask" in keys else "")
    if "chosen" in ids:
        stem = "input_ids" if "input_ids" in ids else "ids"
        own = [ids.rpartition("/")[2].replace(stem, name) for name in ("attention_mask", "labels")]
        return Names(ids, first(own[:1], matrices), first(own[1:], whole))
    if not ids and has_tokenizer and "labels" not in whole:
        return Names(first([key for key in sorted(whole) if key.isdigit()], whole)) if "0" in whole else None
    if not ids and not has_tokenizer:
        return None
    masks = [part.key for part in parts if part.key == "attention_mask" and len(part.form.shape) > 2]
    return Names(
        ids,
        first(_MASKS, matrices) if ids else "",
        first(_LABELS, whole),
        first(_LOSS_MASKS, matrices),
        first(["position_ids"], whole),
        bool(masks or keys.intersection(_BOUNDARIES)),
        "decoder_input_ids" in keys,
    )


def sequences_in(batch: Any, samples: list[Any], has_tokenizer: bool) -> Sequences | None:
    walked = list(walk(batch, positions=6, gathers=False))
    if not (names := names_in(tuple(part for part, _ in walked), has_tokenizer)):
        return None
    arrays = {
        part.field or "": numbers.reshape(len(numbers), -1)
        for part, value in walked
        if _is_matrix(part.form) and (numbers := numbers_of(value, part.form)) is not None
    }
    names = _by_values(names, arrays) if names.ids.isdigit() else names
    if not (found := _plain(names, arrays)):
        return None
    if "chosen" in names.ids:
        rejected = Names(*(name.replace("chosen", "rejected") for name in names[:3]))  # type: ignore[arg-type]
        if other := _plain(rejected, arrays):
            found = _paired(found, other, has_prompt="prompt_input_ids" in arrays)
    return _with_owners(found, samples)


def _by_values(names: Names, arrays: Mapping[str, np.ndarray]) -> Names:
    """The later items of a tuple have no names. Token types also hold 0 and 1, but seldom more ones than the mask."""
    shape = arrays[names.ids].shape
    later = {name: array for name, array in arrays.items() if name != names.ids and array.shape == shape}
    binary = {name: array for name, array in later.items() if array.min() >= 0 and array.max() <= 1}
    masks = [name for name, array in binary.items() if array[:, 0].all() or array[:, -1].all()]
    labels = [name for name, array in later.items() if name not in binary and array.dtype.kind == "i"]
    mask = max(masks, key=lambda name: binary[name].sum(), default="")
    return names._replace(mask=mask, labels=labels[-1] if labels else "")


def _plain(names: Names, arrays: Mapping[str, np.ndarray]) -> Sequences | None:
    labels = arrays[names.labels].astype(np.int64, copy=False) if names.labels and names.labels in arrays else None
    if names.ids and names.ids in arrays:
        ids = arrays[names.ids].astype(np.int64, copy=False)
    elif labels is not None:  # the input is a sound or a picture
        ids = np.zeros((len(labels), 1), np.int64)
    else:
        return None

    def beside_ids(name: str) -> np.ndarray | None:
        return arrays[name] if name and name in arrays and arrays[name].shape == ids.shape else None

    mask, loss_mask, positions = map(beside_ids, (names.mask, names.loss_mask, names.positions))
    if mask is not None and mask.dtype.kind == "f" and mask.min() < 0:  # it is added to the attention scores
        mask = mask == 0
    labels = labels if labels is not None and len(labels) == len(ids) else None
    if loss_mask is not None and (labels is None or labels.shape == ids.shape):
        labels = np.where(loss_mask != 0, ids if labels is None else labels, IGNORE_INDEX)
    names = names._replace(mask=names.mask * (mask is not None), positions=names.positions * (positions is not None))
    attended = np.full(ids.shape, bool(names.ids)) if mask is None else mask != 0
    return Sequences(names, ids, attended, labels, positions, np.arange(len(ids)))


def _paired(chosen: Sequences, rejected: Sequences, has_prompt: bool) -> Sequences:
    """Where the prompt has a field of its own, these are only the answers."""
    width = max(chosen.ids.shape[1], rejected.ids.shape[1])

    def stacked(*both: Any, **fill: Any) -> np.ndarray:
        return np.concatenate([np.pad(each, ((0, 0), (0, width - each.shape[1])), **fill) for each in both])

    ids, attended = stacked(chosen.ids, rejected.ids, mode="edge"), stacked(chosen.attended, rejected.attended)
    labels = np.where(attended, ids, IGNORE_INDEX) if has_prompt and chosen.names.mask else None
    if all(each.labels is not None and each.labels.shape == each.ids.shape for each in (chosen, rejected)):
        labels = stacked(chosen.labels, rejected.labels, constant_values=IGNORE_INDEX)
    return Sequences(chosen.names, ids, attended, labels, None, np.arange(len(ids)), is_pair=True)


def _ids_of(sample: Any, key: str) -> Any:
    """None where the sample has none yet, as when the collate function tokenises."""
    ids = sample.get(key, sample.get("input_ids")) if isinstance(sample, Mapping) else None
    ids = ids[0] if getattr(ids, "ndim", 1) == 2 and len(ids) == 1 else ids  # type: ignore[arg-type, index]
    return ids if isinstance(ids, list | tuple) or getattr(ids, "ndim", 0) == 1 else None


def _with_owners(found: Sequences, samples: list[Any]) -> Sequences:
    count, rows = len(samples), len(found.ids)
    keys = samples[0].keys() if count and isinstance(samples[0], Mapping) else ()
    if rows == 2 * count and (found.is_pair or any("chosen" in str(key) for key in keys)):
        owners = np.tile(np.arange(count), 2)
        return replace(found, owners=owners, is_pair=True, lengths=_lengths_of_pairs(samples, keys))
    if count == 1 and rows > 1:  # the sample is a batch, or was cut into several rows
        return replace(found, owners=np.zeros(rows, int))
    given: list[Any] = [_ids_of(sample, found.names.ids) for sample in samples] if found.names.ids else [None]
    lengths = None if any(each is None for each in given) else np.array([*map(len, given)])
    if rows == 1 and count > 1 and (sizes := _sizes_in_row(found, given, lengths, count)) is not None:
        return _unflattened(found, sizes, lengths)
    if rows != count:
        return replace(found, owners=np.full(rows, NOBODY))
    sizes = found.attended.sum(axis=1)
    if lengths is None:
        return replace(found, may_be_sorted=_is_sorted(sizes) and not _is_sorted([*map(_text_size, samples)]))
    is_sorted = _is_sorted(sizes)
    may_be_sorted = is_sorted and not _is_sorted(np.minimum(lengths, sizes.max()))
    is_moved = is_sorted and (sizes != np.minimum(lengths, sizes.max())).any()
    if is_moved and NOBODY not in (owners := _matched(found, given, int(sizes.max()))):
        found, lengths, given = replace(found, owners=owners), lengths[owners], [given[each] for each in owners]
        may_be_sorted = False
    if max(lengths.tolist()) > found.ids.shape[1]:  # padding that the collate function trims is no loss
        lengths = np.array([len(ids) if len(ids) < 2 or ids[-1] != ids[-2] else 0 for ids in given])
    return replace(found, lengths=lengths, may_be_sorted=may_be_sorted)


def _matched(found: Sequences, given: list[Any], most: int) -> np.ndarray:
    """The sample of each row, by its ids. They may have been truncated on either side."""
    lists = [np.asarray(ids).tolist() for ids in given]
    places = {tuple(kept): place for place, ids in enumerate(lists) for kept in (ids[:most], ids[-most:])}
    texts = (tuple(ids[attended].tolist()) for ids, attended in zip(found.ids, found.attended, strict=True))
    owners = np.array([places.get(text, NOBODY) for text in texts])
    return owners if len(set(owners.tolist())) == len(owners) else np.full(len(owners), NOBODY)


def _is_sorted(sizes: Any) -> bool:
    sizes = sizes.tolist() if isinstance(sizes, np.ndarray) else sizes
    return len(sizes) > 1 and sizes[0] != sizes[-1] and sorted(sizes, reverse=sizes[0] > sizes[-1]) == sizes


def _text_size(sample: Any) -> int:
    values = sample.values() if isinstance(sample, Mapping) else sample if isinstance(sample, tuple) else [sample]
    sized = (each for each in values if isinstance(each, str | list) or getattr(each, "ndim", 0) > 0)
    return max(map(len, sized), default=0)


def _lengths_of_pairs(samples: list[Any], keys: Any) -> np.ndarray | None:
    if not {"chosen_ids", "rejected_ids"} <= set(keys):
        return None
    sides = "chosen_ids", "rejected_ids"
    return np.array([len(sample.get("prompt_ids", ())) + len(sample[side]) for side in sides for sample in samples])


def _sizes_in_row(found: Sequences, given: list[Any], lengths: np.ndarray | None, count: int) -> np.ndarray | None:
    """How many tokens of the one row are each sample's."""
    [row] = found.ids
    # The collate function may have added an end token to each.
    for added in range(2) if lengths is not None and lengths.all() else ():
        sizes = np.asarray(lengths) + added
        starts, rest = np.cumsum(sizes) - sizes, row[sizes.sum() :]
        if sizes.sum() <= len(row) and (rest == rest[:1]).all() and not (added and len(rest)):
            ends = (row[starts + sizes - added - 1] == [int(ids[-1]) for ids in given]).all()
            if ends and (row[starts] == [int(ids[0]) for ids in given]).all():
                return sizes
    if found.positions is not None and len(starts := np.flatnonzero(found.positions[0] == 0)) == count:
        return None if starts[0] else np.diff(starts, append=len(row))
    return None


def _unflattened(found: Sequences, sizes: np.ndarray, lengths: np.ndarray | None) -> Sequences:
    inside = np.arange(sizes.max()) < sizes[:, None]

    def rows_of(flat: Any, fill: int) -> Any:
        if flat is None or flat.shape != found.ids.shape:
            return None
        rows = np.full(inside.shape, fill, flat.dtype)
        rows[inside] = flat[0, : sizes.sum()]
        return rows

    arrays = rows_of(found.ids, 0), rows_of(found.attended, 0), rows_of(found.labels, IGNORE_INDEX)
    return Sequences(found.names, *arrays, rows_of(found.positions, 0), np.arange(len(sizes)), lengths, was_flat=True)

"""The batches are unlike what the user says that the model wants."""

import difflib
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.measure.forms import join
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Form

TILE = 64
_USAGE = (
    "expect gives each field of a batch a shape, a dtype, a set or a range of values, or several of these, as in "
    "{'image': ((None, 1, 64, 64), torch.float32), 'ids': (None, range(513)), 'label': range(10)}"
)
_NO_SIZE = (tuple, list, torch.dtype, np.dtype, type)
"""A tuple that starts with one of these is no shape."""
Allowed = range | frozenset[Any]


class Expected(NamedTuple):
    shape: tuple[Any, ...] | None = None
    """Of the batch. None or a name is a free axis, `...` any number of them, and a set or a range gives its sizes."""
    dtype: str | None = None
    values: Allowed | None = None

    def __str__(self) -> str:
        sizes = ["..." if size is ... else "any" if size is None else allowed_text(size) for size in self.shape or ()]
        shape = "" if self.shape is None else f"({', '.join(sizes)}{',' * (len(sizes) == 1)})"
        return f"{shape} {self.dtype or ''}".strip()


def allowed_text(allowed: Any) -> str:
    if isinstance(allowed, frozenset):
        values = sorted(allowed, key=lambda value: (isinstance(value, str), value))
        return "{" + ", ".join([*map(repr, values[:12]), *["..."] * (len(values) > 12)]) + "}"
    return f"{allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) and allowed.step == 1 else str(allowed)


def parse(expect: Any, field: Field = None) -> dict[Field, Expected]:
    """What is not in a dict is for a batch that is one tensor."""
    if expect is None:
        return {}
    if isinstance(expect, Mapping) and not _is_spelled_out(expect):
        inner = [parse(spec, None if key is None else join(field, key)) for key, spec in expect.items()]
        return {name: expected for found in inner for name, expected in found.items()}
    if not isinstance(expect, Mapping):
        several = isinstance(expect, tuple | list) and len(expect) and isinstance(expect[0], _NO_SIZE)
        parts = [part for part in (expect if several else [expect]) if part is not None]
        if len(expect := {_part_name(part): part for part in parts}) < len(parts):
            raise TypeError(f"{parts!r} says one thing twice. {_USAGE}.")
    readers: dict[str, Any] = {"shape": _shape, "dtype": _dtype, "values": _allowed}
    return {field: Expected(**{name: readers[name](part) for name, part in expect.items() if part is not None})}


def _is_spelled_out(expect: Mapping[Any, Any]) -> bool:
    """Tells {"shape": ..., "dtype": ..., "values": ...} from a dict of fields, where one may be named "values"."""
    keys = expect.keys() - ({"values"} if isinstance(expect.get("values"), range | Set) else set())
    return bool(keys) and keys <= {"shape", "dtype"}


def _part_name(part: Any) -> str:
    return "shape" if isinstance(part, tuple | list) else "values" if isinstance(part, range | Set) else "dtype"


def _allowed(values: range | Set[Any]) -> Allowed:
    if not values:
        raise ValueError(f"{values!r} is empty, so nothing could meet it. {_USAGE}.")
    if isinstance(values, range):
        return values
    plain = frozenset(value.item() if getattr(value, "ndim", None) == 0 else value for value in values)
    if not all(isinstance(value, int | float | str) for value in plain):
        raise TypeError(f"A set of values holds numbers or texts. {_USAGE}.")
    return plain


def _shape(shape: Any) -> tuple[Any, ...]:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (object(),)
    known = [size is None or size is ... or isinstance(size, int | str | range | Set) for size in sizes]
    if not all(known) or sizes.count(...) > 1:
        raise TypeError(f"{shape!r} is not a shape. {_USAGE}.")
    return tuple(_allowed(size) if isinstance(size, range | Set) else None if size == -1 else size for size in sizes)


def _dtype(dtype: Any) -> str:
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else str(dtype).removeprefix("torch.")
    if not isinstance(found := getattr(torch, name, None), torch.dtype):
        raise TypeError(f"{dtype!r} is not a dtype. {_USAGE}.")
    return str(found).removeprefix("torch.")


def find(evidence: Evidence) -> Iterator[Finding]:
    stated = {field: each for field, each in evidence.expect.items() if each.shape is not None or each.dtype}
    evidence.require(stated, "No shape or dtype was given in expect=.")
    scan = evidence.scan
    ids, firsts, counts = np.unique(
        scan.batches.anatomy_ids[: evidence.plan.epoch_batches], return_index=True, return_counts=True
    )
    anatomies = list(scan.batches.anatomies)
    for field, expected in stated.items():
        wrong = []
        for number, first, count in zip(ids.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            forms = {part.field: part.form for part in anatomies[number]}
            if number and not _meets(forms.get(field), expected):
                wrong.append((first, count, forms))
        if wrong:
            first, _, forms = min(wrong, key=lambda entry: entry[0])
            total = sum(count for _, count, _ in wrong)
            finding = _finding(evidence, field, expected, forms, first, total)
            failing = np.isin(scan.batches.anatomy_ids, scan.batches.anatomy_ids[[batch for batch, _, _ in wrong]])
            yield _out_of_range(evidence, finding, expected, forms.get(field), scan.in_batches(failing))


def _aligned(wanted: tuple[Any, ...], axes: int) -> tuple[Any, ...]:
    if ... not in wanted:
        return wanted
    place = wanted.index(...)
    return (*wanted[:place], *[None] * (axes - len(wanted) + 1), *wanted[place + 1 :])


def _fits(shape: tuple[int, ...], wanted: tuple[Any, ...]) -> bool:
    wanted, named = _aligned(wanted, len(shape)), dict[str, int]()

    def fits(size: int, want: Any) -> bool:
        if isinstance(want, range | frozenset):
            return size in want
        return want is None or size == (named.setdefault(want, size) if isinstance(want, str) else want)

    return len(shape) == len(wanted) and all(map(fits, shape, wanted))


def _out_of_range(
    evidence: Evidence, finding: Finding, expected: Expected, form: Form | None, in_failing_batch: np.ndarray
) -> Finding:
    """Where a batch has a size outside a range, blame the samples that have such a size themselves."""
    column, batched = evidence.scan.columns.get(finding.field), int(evidence.setup.batched)
    wanted = _aligned(expected.shape or (), len(form.shape) if form else 0)
    if form is None or column is None or len(wanted) != len(form.shape):
        return finding
    for axis, (size, want) in enumerate(zip(form.shape[batched:], wanted[batched:], strict=True)):
        if not isinstance(want, range | frozenset) or size in want:
            continue
        most, axes = want[-1] if isinstance(want, range) else max(want), len(wanted) - batched
        sizes = [own.shape[axis] if len(own.shape) == axes else None for own in column.forms]
        # If the batch is too long, blame only the long samples: the short ones were padded.
        odd = np.array([own is not None and (own > most if size > most else own not in want) for own in sizes])
        rows = np.flatnonzero(evidence.scan.fine & odd[column.ids] & (in_failing_batch | (size > most)))
        verb = "Truncate" if size > most else "Pad or resize"
        remedy = f"{verb} axis {axis} of the samples, so that its size is within {allowed_text(want)}."
        if not 0 < len(rows) <= evidence.scan.fine.sum() / 2:
            return replace(finding, remedy=remedy, code="")
        own = sizes[column.ids[rows[0]]]
        return evidence.blame(
            "expectation",
            "warning",
            rows,
            ("is too long" if size > most else "has an unexpected size") + words.in_field(finding.field),
            f"{finding.message} At {evidence.index(rows[0])}, axis {axis} of the sample has size {own:,}.",
            f"{remedy} Or {words.skip(rows)}.",
            field=finding.field,
            axes=(axis,),
            repair=actions.Skip(),
        )
    return finding


def _meets(form: Form | None, expected: Expected) -> bool:
    if form is None or not form.is_array:
        return False
    return (expected.shape is None or _fits(form.shape, expected.shape)) and expected.dtype in (None, form.dtype)


def _finding(
    evidence: Evidence, field: Field, expected: Expected, forms: dict[Field, Form], first: int, total: int
) -> Finding:
    form, subject = forms.get(field), "the batch" if field is None else words.named(field)
    repair: actions.Action | None = None
    code = ""
    if form is None:
        names = [name for name in forms if name is not None]
        close = difflib.get_close_matches(field or "", names, 1)
        message = f"The batch has no {subject}. " + (
            f"Its fields are {words.quoted(names)}." if names else "It has no fields."
        )
        remedy = (
            f"Did you mean {close[0]!r}?" if close else "Name a field by its keys, joined by '/'. A tuple's are 0, 1..."
        )
    else:
        where = words.and_more(f"In batch {first}", total)
        message = f"{where}, {subject} is {form}, but the model expects {expected}."
        if not form.is_array:
            remedy = "Return a tensor or a numpy array from the dataset, and unpack the batch in the loop."
        elif expected.shape is None or _fits(form.shape, expected.shape):
            remedy = f"Cast it with .to(torch.{expected.dtype}), in the dataset or when collating."
            repair = None if evidence.setup.collate else actions.Collate.field(field, "Stack", dtype=expected.dtype)
        else:
            remedy, code = _reshaping(evidence, form.shape, expected.shape, first)
    headline = f"{subject} is not {expected}"
    return Finding("expectation", "warning", message, remedy, field=field, headline=headline, repair=repair, code=code)


def _reshaping(evidence: Evidence, shape: tuple[int, ...], wanted: tuple[Any, ...], batch: int) -> tuple[str, str]:
    is_last = 0 < batch == evidence.plan.epoch_batches - 1
    if is_last and _fits((evidence.setup.batch_size or 0, *shape[1:]), wanted):
        code = "from nbhelpers import fixes\nloader = fixes.rebuild(loader, drop_last=True)"
        return "Only the last batch is short. Leave the batch axis free with None, or drop that batch.", code
    if _fits(shape[1:], wanted) and evidence.setup.batched:
        return "That is the shape of one sample. A batch has one more axis in front, so put None first in expect.", ""
    for axis in range(1, len(shape) + 1):
        if (
            _fits((*shape[:axis], 1, *shape[axis:]), wanted)
            and wanted[axis : axis + 1] == (1,)
            and (axis == 1 or shape[axis - 1] != 1)
        ):
            return f"An axis of size 1 is missing. Add it with .unsqueeze({axis - 1}) on the sample.", ""
    for axis in range(1, len(shape)):
        if shape[axis] == 1 and _fits(shape[:axis] + shape[axis + 1 :], wanted):
            return f"There is an extra axis of size 1. Remove it with .squeeze({axis - 1}) on the sample.", ""
    if len(shape) > 2 and _fits((shape[0], shape[-1], *shape[1:-1]), wanted):
        return "The channels come last, and the model wants them first. Use .movedim(-1, 0) on the sample.", ""
    if len(shape) > 2 and _fits((shape[0], *shape[2:], shape[1]), wanted):
        return "The channels come first, and the model wants them last. Use .movedim(0, -1) on the sample.", ""
    if len(wanted) > len(shape) and len(wanted) >= 4:
        rows = len(wanted) == len(shape) + 1
        return (
            f"Each sample lacks an axis, as when indexing a grid gives one {'row' if rows else 'point'} of it. To keep "
            "the grid's axes, cut it into tiles with nbh.fixes.Tiles, and join the predictions with its stitch method.",
            _tiling_code(evidence, min(TILE, shape[1], evidence.read)) if rows else "",
        )
    return "Resize, crop or reshape the samples in the dataset, or change what the model takes.", ""


def _tiling_code(evidence: Evidence, size: int) -> str:
    whole = evidence.scan.columns[None].commonest()
    grids = "grids" if whole.is_array else "*grids.values()" if whole.family == "mapping" else "*grids"
    return (
        "from torch.utils.data import DataLoader, default_collate\nfrom nbhelpers import fixes\n"
        "grids = default_collate([loader.dataset[i] for i in range(len(loader.dataset))])  # whole again\n"
        f"loader = DataLoader(fixes.Tiles({grids}, size={size}), batch_size={evidence.setup.batch_size})"
    )


def _same_remedy(own: Finding, later: Finding) -> Finding | None:
    """An input and its target often lack the same axis."""
    same = own.remedy == later.remedy and not own.repair
    return replace(own, message=f"{own.message} {later.message}") if same else None


CHECK = Check(
    "unmet_expectation",
    "batches unlike what expect= says",
    Stage.EXPECTATION,
    find,
    kinds=("expectation",),
    explains={"unmet_expectation": _same_remedy},
)

"""The batches are unlike what the user says that the model wants."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from nbhelpers.checks.base import Check
from nbhelpers.checks.evidence import Evidence
from nbhelpers.measure.forms import join
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Form

TILE = 64
_USAGE = (
    "expect gives each field of a batch a shape, a dtype or both, as in "
    "{'image': ((None, 1, 64, 64), torch.float32), 'label': torch.int64}"
)


class Expected(NamedTuple):
    shape: tuple[Any, ...] | None
    """Of the batch. None or a name is a free axis, and `...` any number of them."""
    dtype: str | None

    def __str__(self) -> str:
        sizes = ["..." if size is ... else "any" if size is None else str(size) for size in self.shape or ()]
        shape = "" if self.shape is None else f"({', '.join(sizes)}{',' * (len(sizes) == 1)})"
        return f"{shape} {self.dtype or ''}".strip()


def parse(expect: Any, field: Field = None) -> dict[Field, Expected]:
    """A bare shape or dtype is for a batch that is one tensor."""
    if expect is None:
        return {}
    if isinstance(expect, Mapping) and not (expect and expect.keys() <= {"shape", "dtype"}):
        inner = [parse(spec, None if key is None else join(field, key)) for key, spec in expect.items()]
        return {name: expected for found in inner for name, expected in found.items()}
    if isinstance(expect, Mapping):
        shape, dtype = expect.get("shape"), expect.get("dtype")
    elif not isinstance(expect, tuple | list):
        shape, dtype = None, expect
    elif len(expect) == 2 and isinstance(expect[0], tuple | list):
        shape, dtype = expect
    else:
        shape, dtype = expect, None
    return {field: Expected(None if shape is None else _shape(shape), None if dtype is None else _dtype(dtype))}


def _shape(shape: Any) -> tuple[Any, ...]:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (object(),)
    if sizes.count(...) > 1 or not all(size is None or size is ... or isinstance(size, int | str) for size in sizes):
        raise TypeError(f"{shape!r} is not a shape. {_USAGE}.")
    return tuple(None if size == -1 else size for size in sizes)


def _dtype(dtype: Any) -> str:
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else str(dtype).removeprefix("torch.")
    if not isinstance(found := getattr(torch, name, None), torch.dtype):
        raise TypeError(f"{dtype!r} is not a dtype. {_USAGE}.")
    return str(found).removeprefix("torch.")


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.expect, "No expect= was given.")
    scan = evidence.scan
    ids, firsts, counts = np.unique(
        scan.anatomy_ids[: evidence.plan.epoch_batches], return_index=True, return_counts=True
    )
    anatomies = list(scan.anatomies)
    for field, expected in evidence.expect.items():
        wrong = []
        for number, first, count in zip(ids.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            forms = {part.field: part.form for part in anatomies[number]}
            if number and not _meets(forms.get(field), expected):
                wrong.append((first, count, forms))
        if wrong:
            first, _, forms = min(wrong, key=lambda entry: entry[0])
            total = sum(count for _, count, _ in wrong)
            yield _finding(evidence, field, expected, forms, first, total)


def _fits(shape: tuple[int, ...], wanted: tuple[Any, ...]) -> bool:
    if ... in wanted:
        place = wanted.index(...)
        wanted = (*wanted[:place], *[None] * (len(shape) - len(wanted) + 1), *wanted[place + 1 :])
    named: dict[str, int] = {}
    return len(shape) == len(wanted) and all(
        want is None or size == (named.setdefault(want, size) if isinstance(want, str) else want)
        for size, want in zip(shape, wanted, strict=True)
    )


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
            f"Its fields are {words.listed(list(map(repr, names)))}." if names else "It has no fields."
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
    if (
        batch == evidence.plan.epoch_batches - 1
        and batch
        and _fits((evidence.setup.batch_size or 0, *shape[1:]), wanted)
    ):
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
    "unmet_expectation", "batches unlike what expect= says", find, explains={"unmet_expectation": _same_remedy}
)

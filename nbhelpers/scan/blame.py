"""Names the sample behind a failure from that one batch, when there is no scan to compare it with."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import DataLoader

from nbhelpers.loaders.keys import keys_of
from nbhelpers.loaders.spec import spec_of
from nbhelpers.measure.forms import walk
from nbhelpers.measure.measurer import Measurer
from nbhelpers.model import words
from nbhelpers.model.records import Fault, Field, Form, Origin
from nbhelpers.scan.batches import own_copy
from nbhelpers.scan.narrowing import rejected_by, where_default_trips
from nbhelpers.scan.origin import Origins
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.reader import attempt
from nbhelpers.scan.table import Chunk, Scan

Forms = dict[Field, Form]


class Blame(NamedTuple):
    position: int | None
    field: Field
    cause: str


def forms_of(sample: Any) -> Forms:
    return {part.field: part.form for part, _ in walk(sample)}


def origin_in(dataset: Any, key: Any, sample: Any) -> Origin:
    """The origin of one sample, through a scan of just that sample. `sample` is None if it could not be read."""
    keys, draws = keys_of([key])
    scan = Scan(spec_of(DataLoader(dataset, sampler=[key])).setup, Plan(keys, draws, np.arange(2), 1))
    measurer = Measurer()
    measurer.add([0], [sample])
    scan.absorb(Chunk(measurer.take(), [0], [0.0]))
    return Origins(scan, dataset)(0)


def blame_in(samples: list[Any], custom: Callable[[Any], Any] | None, fault: Fault, usual: Forms) -> Blame:
    """`usual` is a sample of an earlier batch that was fine. It decides where the batch itself is split evenly."""
    forms = [forms_of(sample) for sample in samples]
    if custom is None:
        position, field = where_default_trips(samples)
        # Votes are cast on form, and torch may have tripped over the first sample or a later one.
        votes = Counter([each.get(field) for each in forms])
        if len(votes) > 1 and position != 0:
            votes[usual.get(field)] += 0.5 if usual else 0  # type: ignore[assignment]
            if votes[forms[0].get(field)] < votes.most_common(1)[0][1]:
                position = 0
        return Blame(position, field, "" if position is None else _contrast(forms, position, field))
    rejected = list(rejected_by(lambda some: attempt(custom, own_copy(some))[1], samples, fault))
    if not rejected:
        return Blame(None, None, "")
    position = next((place for place in rejected if forms[place] != usual), rejected[0])
    others = [each for place, each in enumerate(forms) if place not in rejected] or [usual]
    field = next(
        (name for name, form in forms[position].items() if _stands_out(form, [each.get(name) for each in others])), None
    )
    return Blame(position, field, _contrast(forms, position, field))


def _stands_out(form: Form, others: list[Form | None]) -> bool:
    """In anything on which the others agree."""
    traits = [
        (each.family, each.dtype, each.flaw, len(each.shape), *each.shape) if each else (None,) for each in others
    ]
    ours = (form.family, form.dtype, form.flaw, len(form.shape), *form.shape)
    return any(len(set(theirs)) == 1 and own != theirs[0] for own, *theirs in zip(ours, *traits, strict=False))


def _contrast(forms: list[Forms], position: int, field: Field) -> str:
    ours = forms[position].get(field)
    others = Counter(each.get(field) for each in forms if each.get(field) != ours)
    text = f"{words.named(field)} is {ours or 'missing'}"
    if not others:
        return text
    other, count = others.most_common(1)[0]
    return f"{text}, and in {words.count(count, 'other sample')} of the batch it is {other or 'missing'}"

"""Finds the samples that make one batch fail, from that batch alone."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from torch.utils.data import default_collate

from nbhelpers.measure.forms import MAX_DEPTH, form_of, items_of, join, walk
from nbhelpers.model import words
from nbhelpers.model.records import Field, Form
from nbhelpers.scan.reader import attempt, own_copy

MAX_GROUPS = 8
Forms = dict[Field, Form]
Outcome = TypeVar("Outcome")


def rejected_by(fails: Callable[[list[Any]], Outcome], samples: list[Any]) -> dict[int, Outcome | None]:
    """The positions to blame for a batch on which `fails` is true. It is called on batches made of these samples.

    A sample that fails on its own maps to what `fails` returned. One that fails only beside the largest group of
    samples that pass together maps to None. If every sample fails on its own, none is blamed.
    """
    if len(samples) == 1:
        return {0: fails(samples)}
    # "On its own" means beside copies of itself, since a function may need two samples or a full batch.
    for size in dict.fromkeys((2, len(samples))):
        alone = {place: fails([sample] * size) for place, sample in enumerate(samples)}
        if not all(alone.values()):
            break
    else:
        return {}
    rejected: dict[int, Outcome | None] = {place: outcome for place, outcome in alone.items() if outcome}
    groups: list[list[int]] = []
    for place in (place for place in alone if place not in rejected):
        for group in groups:
            known, new = samples[group[0]], samples[place]
            if not fails([known] * (size - 1) + [new]) and not fails([new] + [known] * (size - 1)):
                group.append(place)
                break
        else:
            groups.append([place])
            if len(groups) > MAX_GROUPS:
                return rejected
    largest = max(map(len, groups))
    tied = sum(len(group) == largest for group in groups) > 1
    return rejected | {place: None for group in groups if tied or len(group) < largest for place in group}


def rejected_among(
    fails: Callable[[list[Any]], Outcome | None], samples: list[Any], passing: list[Any]
) -> dict[int, Outcome]:
    """The positions whose samples spoil a batch that passes. Halving takes far fewer tries than `rejected_by`."""

    def search(places: range) -> dict[int, Outcome]:
        if not (outcome := fails([*samples[places.start : places.stop], *passing[len(places) :]])):
            return {}
        half = len(places) // 2
        return search(places[:half]) | search(places[half:]) if half else {places[0]: outcome}

    return search(range(len(samples)))


def where_default_trips(samples: list[Any]) -> tuple[int | None, Field]:
    """Where `default_collate` stops: the first field that fails, and the first position there that clashes with 0."""
    field, column = None, samples
    for depth in range(MAX_DEPTH):
        forms = [form_of(value, is_sample=depth == 0) for value in column]
        first = forms[0]
        if (
            first.family in ("dataclass", "instance")
            or not first.is_container
            or any(form[::3] != first[::3] for form in forms)
        ):
            break
        inside = [dict(items_of(value, form)) for value, form in zip(column, forms, strict=True)]
        for key in inside[0]:
            if (lacking := next((place for place, held in enumerate(inside) if key not in held), None)) is not None:
                return lacking, join(field, key)
            if _fails([held[key] for held in inside]):
                field, column = join(field, key), [held[key] for held in inside]
                break
        else:
            break
    return next((place for place, value in enumerate(column) if _fails([column[0], value])), None), field


def _fails(values: list[Any]) -> bool:
    return attempt(default_collate, values)[1] is not None


class Blame(NamedTuple):
    position: int | None
    field: Field
    cause: str


def forms_of(sample: Any) -> Forms:
    return {part.field: part.form for part, _ in walk(sample, gathers=False)}


def blame_in(samples: list[Any], custom: Callable[[Any], Any] | None, usual: Forms) -> Blame:
    """`custom` is the collate function, unless it is torch's. `usual`, from an earlier good batch, breaks ties."""
    forms = [forms_of(sample) for sample in samples]
    if custom is None:
        position, field = where_default_trips(samples)
        # torch compares each sample with the first. If the first has the rarer shape or dtype, it is the odd one.
        votes = Counter([each.get(field) for each in forms])
        if len(votes) > 1 and position != 0:
            votes[usual.get(field)] += 0.5 if usual else 0  # type: ignore[assignment]
            if votes[forms[0].get(field)] < votes.most_common(1)[0][1]:
                position = 0
        return Blame(position, field, "" if position is None else _contrast(forms, position, field))
    rejected = list(rejected_by(lambda some: attempt(custom, own_copy(some))[1], samples))
    if not rejected:
        return Blame(None, None, "")
    position = next((place for place in rejected if forms[place] != usual), rejected[0])
    others = [each for place, each in enumerate(forms) if place not in rejected] or [usual]
    field = next(
        (name for name, form in forms[position].items() if _stands_out(form, [each.get(name) for each in others])), None
    )
    return Blame(position, field, _contrast(forms, position, field))


def _stands_out(form: Form, others: list[Form | None]) -> bool:
    """Whether `form` differs in a kind, a dtype or a size that all the others share."""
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

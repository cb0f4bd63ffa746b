"""Narrows a batch that cannot be collated down to its samples, by collating parts of it."""

from collections.abc import Callable
from typing import Any

from torch.utils.data import default_collate

from nbhelpers.measure.forms import MAX_DEPTH, form_of, items_of, join
from nbhelpers.model.records import BatchFault, Fault, Field
from nbhelpers.scan.reader import attempt

MAX_GROUPS = 8
Collate = Callable[[list[Any]], Fault | None]


def where_default_trips(samples: list[Any]) -> tuple[int | None, Field]:
    """The first position that does not go with position 0, in the first field that fails, as torch proceeds."""
    field, column = None, samples
    for depth in range(MAX_DEPTH):
        forms = [form_of(value, is_sample=depth == 0) for value in column]
        first = forms[0]
        if first.family == "dataclass" or not first.is_container or any(form[::3] != first[::3] for form in forms):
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


def rejected_by(collate: Collate, samples: list[Any], fault: Fault) -> dict[int, BatchFault]:
    """The positions that a custom collate function refuses on their own, or else beside most of the others."""
    if len(samples) == 1:
        return {0: BatchFault("collate", fault, 0)}
    # Copies stand in for company, since a function may need a pair or a full batch.
    for size in dict.fromkeys((2, len(samples))):
        alone = {place: collate([sample] * size) for place, sample in enumerate(samples)}
        if not all(alone.values()):
            break
    else:
        return {}
    refused = {place: BatchFault("collate", own, place) for place, own in alone.items() if own}
    groups: list[list[int]] = []
    for place in (place for place in alone if place not in refused):
        for group in groups:
            known, new = samples[group[0]], samples[place]
            if not collate([known] * (size - 1) + [new]) and not collate([new] + [known] * (size - 1)):
                group.append(place)
                break
        else:
            groups.append([place])
            if len(groups) > MAX_GROUPS:
                return refused
    largest = max(map(len, groups))
    tied = sum(len(group) == largest for group in groups) > 1
    outside = [place for group in groups if tied or len(group) < largest for place in group]
    return refused | {place: BatchFault("collate", fault, None) for place in outside}

"""Samples that keep their arrays inside objects."""

import dataclasses

import pytest
import torch
from torch.utils.data import DataLoader

from nbhelpers.measure.forms import walk
from tests.loaders import diagnose, noise, only


class Plain:
    def __init__(self, x):
        self.x = x


class Slotted:
    __slots__ = ("unset", "x")

    def __init__(self, x):
        self.x = x


@dataclasses.dataclass(slots=True, frozen=True)
class Record:
    x: torch.Tensor


class Private:
    """As detectron2's Instances and mmengine's data samples."""

    def __init__(self, x):
        self._size, self._fields = (4, 4), {"boxes": Plain(x)}


class Linked:
    def __init__(self, x):
        self.x, self._model, self.node = x, torch.nn.Linear(1, 1), Plain(self)


@pytest.mark.parametrize(
    ("kind", "field"), [(Plain, "x"), (Slotted, "x"), (Record, "x"), (Private, "fields/boxes/x"), (Linked, "x")]
)
def test_an_array_inside_is_measured(kind, field):
    arrays = [noise(index, 5 + index % 4, 3) for index in range(24)]
    loader = DataLoader([kind(array) for array in arrays], 4, collate_fn=list)
    assert [part.field for part, _ in walk(kind(arrays[0])) if not part.form.is_container] == [field]
    assert diagnose(loader).ok
    arrays[7][0, 0] = torch.nan
    report = diagnose(loader)
    assert (report.culprits, only(report).field) == ([7], field)
    assert sum(map(len, report.fix(quiet=True))) == 23


def test_torch_refuses_the_object_whatever_the_shapes_inside():
    report = diagnose(DataLoader([{"graph": Plain(noise(index, 2 + index % 3))} for index in range(12)], 4))
    assert (only(report).kind, only(report).field) == ("type", "graph")
    assert [type(graph) for graph in next(iter(report.fix(quiet=True)))["graph"]] == [Plain] * 4


def test_an_object_without_arrays_has_no_fields():
    assert [part.form.family for part, _ in walk(Plain("text"))] == ["object"]

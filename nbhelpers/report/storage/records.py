"""Typed records as JSON, through cattrs. A member that is added to a saved class is saved; it needs a default."""

import base64
from collections.abc import Mapping
from enum import Enum, IntEnum, StrEnum
from functools import cache, partial
from typing import TYPE_CHECKING, Any, get_args, get_origin

from nbhelpers.model.actions import Action
from nbhelpers.model.findings import Kind
from nbhelpers.model.highlights import Highlight
from nbhelpers.report.storage.archive import require
from nbhelpers.report.storage.values import dump_value, load_value

if TYPE_CHECKING:
    from cattrs import Converter


def dump_record(value: Any, kind: Any = None) -> Any:
    return _converter().unstructure(value, kind)


def load_record(data: Any, kind: Any) -> Any:
    return _converter().structure(data, kind)


@cache
def _converter() -> "Converter":
    from cattrs import Converter, cols, strategies  # only saving and loading pay for this import

    converter = Converter(detailed_validation=False, unstruct_collection_overrides={set: sorted})
    strategies.configure_union_passthrough(str | int | bool | None, converter)
    converter.register_unstructure_hook_factory(cols.is_namedtuple, cols.namedtuple_dict_unstructure_factory)
    converter.register_structure_hook_factory(
        cols.is_namedtuple, lambda kind: cols.namedtuple_dict_structure_factory(kind, converter)
    )
    converter.register_unstructure_hook_factory(_is_mapping, lambda kind: partial(_dump_pairs, kind))

    def convert(matches: Any, dump: Any, load: Any) -> None:
        converter.register_unstructure_hook_func(matches, dump)
        converter.register_structure_hook_func(matches, load)

    for scalar in (str, int, bool):
        converter.register_unstructure_hook(scalar, scalar)  # numpy's scalars are no JSON
        converter.register_structure_hook(scalar, _exactly)
    for enum in (Enum, IntEnum, StrEnum):
        converter.register_unstructure_hook(enum, lambda member: member.name.lower())
        converter.register_structure_hook(enum, lambda name, kind: kind[name.upper()])
    converter.register_unstructure_hook(float, lambda value: dump_value(float(value)))
    converter.register_structure_hook(float, lambda data, _: float(load_value(data)))
    converter.register_structure_hook_func(_is_mapping, lambda data, kind: dict(load_record(data, _pairs(kind))))
    converter.register_unstructure_hook(bytes, lambda value: base64.b64encode(value).decode())
    converter.register_structure_hook(bytes, lambda data, _: base64.b64decode(_exactly(data, str), validate=True))
    convert(lambda kind: kind is Any, dump_value, lambda data, _: load_value(data))
    convert(lambda kind: kind == Kind, str, lambda data, _: _exactly(data, str))  # a later release has more kinds
    convert(lambda kind: kind in (Action | None, Highlight | None), _dump_tagged, _load_tagged)
    return converter


def _exactly(data: Any, kind: type) -> Any:
    """cattrs would turn 3 into "3"."""
    require(type(data) is kind, f"found {'null' if data is None else type(data).__name__} in place of {kind.__name__}")
    return data


def _is_mapping(kind: Any) -> bool:
    return get_origin(kind) in (dict, Mapping)


def _pairs(mapping: Any) -> Any:
    """JSON's own keys can only be text, so a mapping is a list of pairs."""
    return list[tuple[get_args(mapping)]]  # type: ignore[misc]


def _dump_pairs(kind: Any, mapping: Mapping[Any, Any]) -> Any:
    return dump_record(mapping.items(), _pairs(kind))


def _dump_tagged(value: Action | Highlight | None) -> Any:
    return value and {"class": type(value).__name__, **dump_record(value)}


def _load_tagged(data: Any, union: Any) -> Action | Highlight | None:
    """One that this release does not know is left out: a loaded report has neither repairs nor pictures."""
    known = {kind.__name__: kind for kind in get_args(union)}
    return load_record(data, known[data["class"]]) if data and data["class"] in known else None

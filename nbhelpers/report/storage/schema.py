"""The JSON records of format 1, member by member.

These lists are the format, and the classes merely receive them: an attribute that is added to a class is not saved
until it is named here, and a name here never changes.
"""

import dataclasses
from collections.abc import Callable
from types import NoneType
from typing import Any, NamedTuple, get_args

from nbhelpers.model import actions
from nbhelpers.model.findings import SEVERITIES, Failure, Finding
from nbhelpers.model.records import BatchFault, Fault, Flaw, Form, Part, Setup, Step, Value
from nbhelpers.report.storage.archive import require
from nbhelpers.report.storage.values import dump_value, load_value


class Codec(NamedTuple):
    dump: Callable[[Any], Any]
    load: Callable[[Any], Any]


def _checked(kind: type, data: Any) -> Any:
    if type(data) is not kind:
        raise TypeError(
            f"found {'null' if type(data) is NoneType else type(data).__name__} in place of {kind.__name__}"
        )
    return data


def scalar(kind: type) -> Codec:
    return Codec(kind, lambda data: _checked(kind, data))


def choice(names: dict[str, Any]) -> Codec:
    def load(data: Any) -> Any:
        require(data in names, f"{data!r} is none of {list(names)}")
        return names[data]

    return Codec({value: name for name, value in names.items()}.__getitem__, load)


def one_of(*names: str) -> Codec:
    return choice({name: name for name in names})


def optional(inner: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else inner.dump(value),
        lambda data: None if data is None else inner.load(data),
    )


def many(inner: Codec) -> Codec:
    return Codec(lambda values: [*map(inner.dump, values)], lambda data: tuple(map(inner.load, _checked(list, data))))


def pairs(first: Codec, second: Codec) -> Codec:
    return Codec(
        lambda values: [[first.dump(one), second.dump(other)] for one, other in values],
        lambda data: tuple((first.load(one), second.load(other)) for one, other in _checked(list, data)),
    )


def mapping(key: Codec, value: Codec) -> Codec:
    """As pairs, since JSON's own keys can only be text."""
    listed = pairs(key, value)
    return Codec(lambda values: listed.dump(values.items()), lambda data: dict(listed.load(data)))


def record(build: Callable[..., Any], /, **members: Codec) -> Codec:
    return Codec(
        lambda value: {name: codec.dump(getattr(value, name)) for name, codec in members.items()},
        lambda data: build(**{name: codec.load(data[name]) for name, codec in members.items()}),
    )


def _setup(**saved: Any) -> Setup:
    """A setting that the format does not hold has its default, or else None."""
    unknown: dict[str, Any] = {
        field.name: None for field in dataclasses.fields(Setup) if field.default is dataclasses.MISSING
    }
    return Setup(**unknown | saved)


def _dump_action(action: Any) -> Any:
    if isinstance(action, actions.Collate):
        return dump_value({"rules": [(rule.field, rule.name, rule.arguments) for rule in action.rules]})
    return dump_value({type(action).__name__: vars(action)} if action else {})


def _load_action(data: Any) -> Any:
    for name, content in load_value(data).items():
        if name == "rules":
            return actions.Collate(tuple(actions.FieldRule(field, rule, **more) for field, rule, more in content))
        if name == "settings":
            [(setting, value)] = content.items()
            return actions.SetWorkers(value) if setting == "num_workers" else actions.SetDropLast(value)
        kinds = {kind.__name__: kind for kind in get_args(actions.Action)} | {
            "skip": actions.Skip,
            "copy": actions.CopySamples,
            "to_hu": actions.RestoreHU,
            "already_collated": actions.PassBatchThrough,
            "sampler_as_batch_sampler": actions.UseAsBatchSampler,
        }
        return kinds[name](**{} if content is True else content)
    return None


TEXT, INTEGER, FLAG = scalar(str), scalar(int), scalar(bool)
VALUE = Codec(dump_value, load_value)
NUMBER = Codec(lambda value: dump_value(float(value)), lambda data: float(load_value(data)))
FIELD = optional(TEXT)
FLAW = choice(
    {
        "none": Flaw.NONE,
        "negative_stride": Flaw.NEGATIVE_STRIDE,
        "odd_stride": Flaw.ODD_STRIDE,
        "byte_order": Flaw.BYTE_ORDER,
        "sparse": Flaw.SPARSE,
        "gradient": Flaw.GRADIENT,
        "device": Flaw.DEVICE,
        "overflow": Flaw.OVERFLOW,
        "not_numeric": Flaw.NOT_NUMERIC,
        "holds_none": Flaw.HOLDS_NONE,
        "too_deep": Flaw.TOO_DEEP,
    }
)
FORM = record(Form, family=TEXT, type=TEXT, dtype=TEXT, shape=many(INTEGER), flaw=FLAW)
ANATOMY = many(record(Part, field=FIELD, key=TEXT, depth=INTEGER, form=FORM))
FAULT = record(Fault, kind=one_of("raise", "crash", "hang"), type=TEXT, message=TEXT, where=TEXT)
BATCH_FAULT = record(BatchFault, stage=TEXT, fault=FAULT, position=optional(INTEGER), field=FIELD)
MEASURED = record(Value, form=FORM, low=NUMBER, high=NUMBER, level=NUMBER)
TRACES = mapping(INTEGER, many(record(Step, name=TEXT, values=mapping(FIELD, MEASURED), fault=optional(FAULT))))
SETUP = record(
    _setup,
    dataset=TEXT,
    length=optional(INTEGER),
    stream=FLAG,
    batched=FLAG,
    batch_size=optional(INTEGER),
    drop_last=FLAG,
    collate=optional(TEXT),
    sampler=TEXT,
    groups_freely=FLAG,
    num_workers=INTEGER,
    persistent=FLAG,
    start_method=TEXT,
    in_order=FLAG,
    prefetched=INTEGER,
)
# A finding's indices and a failure's index are saved beside these, as rows.
FINDING = record(
    Finding,
    kind=TEXT,
    severity=one_of(*SEVERITIES),
    message=TEXT,
    remedy=TEXT,
    field=FIELD,
    headline=TEXT,
    predicate=TEXT,
    code=TEXT,
    check=TEXT,
    axes=many(INTEGER),
    details=pairs(TEXT, TEXT),
    repair=Codec(_dump_action, _load_action),
)
FAILURE = record(
    lambda **saved: Failure(index=None, **saved),
    batch=INTEGER,
    position=optional(INTEGER),
    field=FIELD,
    error=TEXT,
    meaning=TEXT,
    origin=TEXT,
    cause=TEXT,
)

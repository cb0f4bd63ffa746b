"""Compare a function's arguments with those that it was released with."""

import inspect
from inspect import Parameter

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def signature_of(function):
    if inspect.isclass(function) and function.__init__ is not object.__init__:
        # inspect would prefer a __new__ that takes *args, which hides what the constructor accepts.
        _, *parameters = inspect.signature(function.__init__).parameters.values()
        return inspect.Signature(parameters)
    return inspect.signature(function)


def parse(arguments, namespace):
    """The signature that a text such as `path, *, hu=True` stands for."""
    return inspect.signature(eval(f"lambda {arguments}: 0", namespace))


def breaking_changes(released, current):
    """Why a call that suited `released` may fail, or mean something else, with `current`."""
    parameters = list(current.parameters.values())
    kinds = {parameter.kind for parameter in parameters}
    positions = [parameter.name for parameter in parameters if parameter.kind in POSITIONAL]
    changes = []
    for position, old in enumerate(released.parameters.values()):
        new = current.parameters.get(old.name)
        if old.kind is Parameter.VAR_POSITIONAL:
            if old.kind not in kinds or len(positions) != position:
                changes.append(f"*{old.name} no longer starts at position {position}")
        elif old.kind is Parameter.VAR_KEYWORD:
            if old.kind not in kinds:
                changes.append(f"**{old.name} is gone")
        elif new is None:
            changes.append(f"{old.name} is gone")
        elif old.kind in POSITIONAL and positions[position : position + 1] != [old.name]:
            changes.append(f"{old.name} is no longer at position {position}")
        elif old.kind in NAMED and new.kind not in NAMED:
            changes.append(f"{old.name} can no longer be passed by name")
        elif old.default is not Parameter.empty and new.default != old.default:
            changes.append(f"{old.name} no longer defaults to {old.default!r}")
    return changes + [
        f"{new.name} is new and has no default"
        for new in parameters
        if new.name not in released.parameters and new.default is Parameter.empty and new.kind not in VARIADIC
    ]

"""Checks what the user passes beside the loader, and brings it into the form that the checks take."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, get_args

from nbhelpers.checks import CHECKS
from nbhelpers.checks.baseline import Baseline
from nbhelpers.checks.evidence import Evidence, Given
from nbhelpers.checks.rules import check_of
from nbhelpers.checks.running import Checks
from nbhelpers.checks.selection import left_out
from nbhelpers.checks.values import unmet_expectation
from nbhelpers.loaders.adapters.huggingface import is_trainer
from nbhelpers.model.findings import Kind
from nbhelpers.model.rules import Rule
from nbhelpers.report.results import BaseReport, Results
from nbhelpers.report.storage.saved import load


def given_of(
    target: Any,
    expect: Any,
    step: Any,
    embed: Any,
    tokenizer: Any,
    group: Any,
    select: Any,
    ignore: Any,
    checks: Any,
    baseline: Any,
) -> Given:
    functions = {"step": (step, "loss(model(batch[0]), batch[1])"), "embed": (embed, "backbone(batch[0])")}
    for name, (function, example) in functions.items():
        if function is not None and not callable(function):
            raise TypeError(
                f"{name} takes a function of one batch, as in {name}=lambda batch: {example}, "
                f"not a {type(function).__name__}."
            )
    rules = _rules(checks)
    return Given(
        unmet_expectation.parse(expect),
        step,
        embed=embed,
        tokenizer=tokenizer,
        trainer=target if is_trainer(target) else None,
        group=_group(group),
        rules=rules,
        left_out=left_out(checks_with(rules), select, ignore),
        baseline=_baseline(baseline),
    )


def checks_with(rules: Iterable[Rule]) -> Checks:
    return CHECKS | {rule.name: check_of(rule) for rule in rules}


def _group(group: Any) -> str | Rule | None:
    if callable(group):
        return Rule("group of each sample", partial(_named, group))
    if not isinstance(group, str | int | None):
        raise TypeError(f"group takes a field, as in group='speaker_id', or a function of one sample, not {group!r}.")
    return None if group is None else str(group)


def _named(group: Callable[[Any], Any], sample: Any) -> str | None:
    """A tensor of one number names the same group as that number."""
    value = group(sample)
    return None if value is None else str(value.tolist() if hasattr(value, "tolist") else value)


def _rules(functions: Any) -> tuple[Rule, ...]:
    if functions is None:
        return ()
    rules: dict[str, Rule] = {}
    for function in functions if isinstance(functions, list | tuple) else [functions]:
        if not callable(function):
            raise TypeError(
                f"checks takes functions of one sample, not {function!r}. To choose checks by name, use select=."
            )
        name = _name_of(function)
        if name in CHECKS or name in get_args(Kind):
            raise ValueError(f"Give the rule {name} another name, since a check or a kind of nbhelpers has that one.")
        name = f"{name}_{len(rules) + 1}" if name in rules else name
        rules[name] = Rule(name, function)
    return tuple(rules.values())


def _name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def _baseline(report: Any) -> Baseline | None:
    if report is None:
        return None
    if not isinstance(report, BaseReport | str | os.PathLike):
        raise TypeError(f"baseline takes a Report or the path of a saved one, not a {type(report).__name__}.")
    results = Results.of(report) if isinstance(report, BaseReport) else Results(*load(report))
    return Baseline(Evidence(results.scan, results.origins), results.findings)

"""Makes a check of each of the user's own rules."""

from collections.abc import Iterator
from functools import partial

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Fault
from nbhelpers.model.rules import Rule

SENTENCES_SHOWN = 3


def check_of(rule: Rule) -> Check:
    return Check(rule.name, "a rule of your own", Stage.EXPECTATION, partial(_find, rule.name), kinds=("custom",))


def _find(name: str, evidence: Evidence) -> Iterator[Finding]:
    said = {row: records[0] for row, records in sorted(evidence.scan.observed.get(name, {}).items())}
    raised = {row: each for row, each in said.items() if isinstance(each, Fault)}
    if raised:
        row, fault = next(iter(raised.items()))
        yield Finding(
            "custom",
            "warning",
            f"The rule {name} failed on {words.out_of(len(raised), evidence.read)}, first on "
            f"{evidence.index(row)}, so those were not checked by it.",
            "Mend the rule. It gets one sample as the dataset gives it, and returns None, or a sentence on its fault.",
            headline=f"the rule {name} raises {fault.type}",
            details=fault.details,
        )
    if rows := [row for row in said if row not in raised]:
        yield evidence.blame(
            "custom",
            "warning",
            rows,
            f"breaks the rule {name}",
            f"The rule {name} refuses {words.out_of(len(rows), evidence.read)}.",
            "Correct these samples, or skip them.",
            details=[("it says", f"{evidence.index(row)}: {said[row]}") for row in rows[:SENTENCES_SHOWN]],
            repair=actions.Skip(),
        )

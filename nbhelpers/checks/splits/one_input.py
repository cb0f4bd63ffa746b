"""Every index serves the same input, as where `__getitem__` ignores its index."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits import matching
from nbhelpers.model import words
from nbhelpers.model.file_names import Content, content_of
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.model.roles import SIGNALS
from nbhelpers.model.unique import unique
from nbhelpers.scan.needs import Draws, WholeFiles

MIN_SAMPLES = 8
MAX_TURNS = 8
"""The ways in which flips and quarter turns can serve one picture."""


def draws(evidence: Evidence) -> Iterator[Draws | WholeFiles]:
    if matching.has_sampled_keys(evidence) and len(unique((served := matching.as_served(evidence)).keys)) == 1:
        yield from matching.to_confirm(served)


def find(evidence: Evidence) -> Iterator[Finding]:
    total, inputs = int(evidence.scan.fine.sum()), matching.inputs_of(evidence)
    evidence.require(total >= MIN_SAMPLES, f"It needs {MIN_SAMPLES} samples.")
    evidence.require(inputs, "No field was recognised as the input.")
    served = matching.as_served(evidence)
    # blank_inputs and reused_buffer report these.
    if len(served.rows) < total or evidence.scan.side_effects.overwritten:
        return
    is_same = bool((served.keys == served.keys[0]).all()) and len(matching.within(served)[0]) == total - 1
    if not (is_same or _loads_one(evidence, total)):
        return
    # One picture may come with many questions, or with many points to look at.
    if any(_varies(evidence, field) for field in matching.other_content(evidence)):
        return
    field, is_signal = inputs[0], evidence.roles[inputs[0]].role in SIGNALS
    # A constant row may be all that a model is meant to get, unless it is asked for different answers.
    if not is_signal and not _targets_vary(evidence):
        return
    sure = is_same or len(unique(served.keys)) <= min(MAX_TURNS, total / 4)
    if sure or (is_signal and _targets_vary(evidence) and not _reads_a_store(evidence)):
        how = "" if is_same else ", before the random transforms"
        yield Finding(
            "duplicates",
            "warning" if sure else "note",
            f"In all {total:,} samples, {words.named(field)} is the same{how}. The model sees one input and no other.",
            "Check that __getitem__ uses its index, and that the list of samples was not filled with one object or "
            "one path." + " If each sample is meant to be a random part of it, all is well." * (not sure),
            field=field,
            headline="every index serves the same input",
        )


def _loads_one(evidence: Evidence, total: int) -> bool:
    if not evidence.scan.randomness.is_random:
        return False
    loaded = matching.as_loaded(evidence)
    return len(loaded.rows) == total and bool((loaded.keys == loaded.keys[0]).all())


def _reads_a_store(evidence: Evidence) -> bool:
    """A file that is no picture or sound may hold all the samples, and each takes its own from it."""
    _, numbers = matching.input_files(evidence, common_too=True)
    return bool(len(numbers)) and content_of(str(evidence.scan.files.name(int(numbers[0])))) != Content.MEDIA


def _varies(evidence: Evidence, field: Field) -> bool:
    keys = matching.keys_in(evidence, [field])[evidence.scan.fine]
    return bool((keys != keys[0]).any())


def _targets_vary(evidence: Evidence) -> bool:
    return any(role.is_target and _varies(evidence, field) for field, role in evidence.roles.items())


CHECK = Check(
    "one_input",
    "the same input at every index",
    Stage.COPIES,
    find,
    kinds=("duplicates",),
    measures=matching.MEASURES,
    draws=draws,
)

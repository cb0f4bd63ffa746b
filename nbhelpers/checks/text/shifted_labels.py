"""The labels are shifted by one already. A Hugging Face model shifts them again, and learns the token after next."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import Task, text_check, texts_in
from nbhelpers.checks.text.tokenizer import model_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, [Task.CAUSAL, Task.SHIFTED])
    names, model = texts.names, model_in(evidence.given)
    evidence.require(names.are_standard, "These fields are for a loss of your own, which may want shifted labels.")
    if texts.task is not Task.SHIFTED:
        return
    shifts = bool(model and model.shifts_labels)
    effect = (
        "The trainer's model shifts the labels again, so it learns to predict the token after next."
        if shifts
        else "That is right for a loss of your own. A Hugging Face model that is given labels= shifts them again, "
        "and then learns to predict the token after next."
    )
    yield texts.finding(
        evidence,
        np.ones(len(texts), bool),
        "has labels that are shifted already",
        f"Each label in {words.named(names.labels)} is the id of the next token: they are shifted by one. {effect}",
        "For a model that shifts them, make the labels a copy of input_ids.",
        names.labels,
        severity="warning" if shifts else "note",
    )


CHECK = text_check("shifted_labels", "labels that are shifted already", find)

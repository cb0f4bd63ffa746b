"""The mask of the prompt is the wrong way round: the model learns to ask, and not to answer."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import Task, text_check, texts_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, [Task.CAUSAL])
    chosen = texts["learns_prompt"]
    if not chosen.any():
        return
    # Where chats are packed into blocks, some blocks begin in an answer and end in a prompt.
    others = ~chosen & (texts.targets > 0) & ~(texts.at_limit & (texts["before"] <= 1) & ~texts.at_limit.all())
    if chosen.sum() < 2 * others.sum() and ((texts["before"] > 1) & (texts["behind"] <= 2))[others].mean() < 0.95:
        return
    yield texts.finding(
        evidence,
        chosen,
        "learns its prompt and ignores its answer",
        f"In {texts.share(chosen)}, the targets of {words.named(texts.names.targets)} lie on the prompt, and the last "
        f"{texts['behind'][chosen].mean():.0f} tokens or so, where the answer is, are ignored. The model learns to ask "
        "and not to answer.",
        "Turn the mask round: the labels are -100 on the prompt, and equal the ids on the answer.",
        texts.names.targets,
    )


CHECK = text_check("learnt_prompts", "prompts that are learnt in place of their answers", find)

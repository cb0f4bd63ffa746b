"""The position ids of a packed row do not restart, so its texts attend to each other."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import NO_TOKENIZER, text_check, texts_in
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence)
    names, chosen = texts.names, texts["continues_positions"]
    if any(each.was_flat for each in texts.records):
        evidence.require(names.positions or not names.marks_boundaries, "The batch marks its texts in another way.")
        evidence.require(names.positions or names.ids == "input_ids", "The batch has no position ids.")
        where = "The samples of a batch are joined into one row"
    else:
        evidence.require(names.positions, "The batch has no position ids.")
        evidence.require(texts.tokenizer, NO_TOKENIZER)
        # Where other rows restart, an end token in the middle of this one is a part of its text.
        chosen = chosen & (chosen.sum() > max(0.9 * texts["holds_texts"].sum(), len(texts) / 4))
        where = "A row holds several texts, with an end token between them"
    fault = "the position ids count on from one to the next" if names.positions else "the batch has no position_ids"
    if chosen.any():
        yield Finding(
            "values",
            "warning",
            f"{where}, but {fault}, as in batch {texts.batches[chosen][0]}. The model finds the boundaries where the "
            "position ids restart, so each text attends to those before it.",
            "Count the position ids from 0 for each text, as DataCollatorWithFlattening does by default.",
            field=names.positions or names.ids,
            headline="the position ids do not restart in a packed row",
        )


CHECK = text_check("unbroken_positions", "position ids that do not restart in a packed row", find, "values")

"""The markers of a chat template are split into ordinary tokens."""

from collections import Counter
from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.text.table import text_check, texts_in
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    texts = texts_in(evidence, needs_tokenizer=True)
    assert texts.tokenizer
    counts = texts["split_markers"]
    # One marker in a few texts is only being talked about.
    chosen = counts > (0 if (counts > 0).mean() > 0.25 else 1)
    if not chosen.any():
        return
    [(marker, _)] = Counter(each.marker for each in texts.records if each.marker).most_common(1)
    known = next((piece for piece in (marker, marker.upper()) if piece in texts.vocabulary.pieces), None)
    is_by_design = not known and marker in texts.tokenizer.own_template
    if known:
        cause = (
            f"The tokenizer has one token for {known}, so the text was tokenised by another, or its spelling differs."
        )
        remedy = "Tokenise with the model's own tokenizer, and without split_special_tokens=True."
    else:
        cause = "The tokenizer has no such token, so the template seems to be that of another model."
        if is_by_design:
            cause = "The tokenizer's own template does that too, so the model may have been trained so."
        remedy = (
            "Use the model's own chat template. Or add the markers with tokenizer.add_special_tokens, and call "
            "model.resize_token_embeddings."
        )
    yield texts.finding(
        evidence,
        chosen,
        "has a marker that is split into pieces",
        f"In {texts.share(chosen)}, {words.named(texts.names.ids)} spells out the marker {marker} in several ordinary "
        f"tokens. {cause} Generation cannot stop at such a marker by its id.",
        remedy,
        texts.names.ids,
        kind="values",
        severity="note" if is_by_design else "warning",
    )


CHECK = text_check("split_markers", "markers of a chat template that are split into pieces", find, "values")

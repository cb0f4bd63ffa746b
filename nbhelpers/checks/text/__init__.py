"""The subject of text: batches of tokens, and what the loss sees of them."""

from nbhelpers.checks.subjects import Subject, checks_in
from nbhelpers.checks.text import passages, profile
from nbhelpers.checks.text.tokenizer import with_tokenizer

SUBJECT = Subject(
    checks_in(__name__),
    completed=with_tokenizer,
    measurements=profile.measurements,
    shares=profile.shares,
    is_text=passages.is_text,
    passages=passages.passages_of,
)

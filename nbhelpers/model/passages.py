"""A sample of tokens as the text that it stands for."""

from typing import Literal, NamedTuple

Use = Literal["target", "ignored", "padding", "learnt padding", "input"]
"""What the loss does with a token. An `input` has no label of its own, as in classification."""


class Span(NamedTuple):
    """Neighbouring tokens that are used alike."""

    text: str
    use: Use
    tokens: int = 1
    is_special: bool = False
    """If so, `text` is one token, which occurs `tokens` times."""
    label: str = ""
    """Where it is not the token itself, as with a tag or a masked word."""


class Passage(NamedTuple):
    """One sequence. A sample has two where it has a source and a target, or a chosen and a rejected answer."""

    title: str
    spans: tuple[Span, ...]

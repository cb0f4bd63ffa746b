"""A function of the user's own that runs on each sample, in the process that reads, and gives a text or None."""

from collections.abc import Callable
from typing import Any, NamedTuple

MAX_SENTENCE = 300


class Rule(NamedTuple):
    name: str
    function: Callable[[Any], Any]

    def sentence_on(self, sample: Any) -> str | None:
        result = self.function(sample)
        if result is not None and not isinstance(result, str):
            raise TypeError(f"it returned a {type(result).__name__}, and has to return None or a sentence")
        return result[:MAX_SENTENCE] if result else None

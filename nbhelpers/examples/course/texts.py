"""Made-up texts and their tokenizer, which stand in for a language-model library."""

from collections.abc import Iterable
from random import Random

_ANIMALS, _VERBS, _PLACES = (
    ("heron", "otter", "deer", "fox", "swan"),
    ("waits", "swims", "rests", "feeds"),
    ("river", "pond", "bridge", "mill", "field"),
)
_WORDS = ("<end>", ".", "the", "by", "a", *_ANIMALS, *_VERBS, *_PLACES)


class WordTokenizer:
    """One token for each word of `field_notes`, under the names that Hugging Face's tokenizers use."""

    eos_token_id = 0
    pad_token_id: int | None = None

    def __len__(self) -> int:
        return len(_WORDS)

    def get_vocab(self) -> dict[str, int]:
        return {word: token for token, word in enumerate(_WORDS)}

    def encode(self, text: str) -> list[int]:
        if unknown := [word for word in text.split() if word not in _WORDS]:
            raise ValueError(f"{unknown[0]!r} is not in the vocabulary, which is: {' '.join(_WORDS)}")
        return [_WORDS.index(word) for word in text.split()]

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(_WORDS[token] for token in ids)


def field_notes(count: int, seed: int = 0) -> list[str]:
    """Texts of one to three sentences, such as "the heron waits by a river ."."""
    random = Random(seed)

    def sentence() -> str:
        # The first word of each kind is by far the likeliest, so that rounding cannot change what a model writes.
        animal, verb, place = (random.choice([words[0], *words, words[0]]) for words in (_ANIMALS, _VERBS, _PLACES))
        return f"the {animal} {verb} by a {place} ."

    return [" ".join(sentence() for _ in range(random.choice([1, 1, 1, 1, 2, 2, 3]))) for _ in range(count)]

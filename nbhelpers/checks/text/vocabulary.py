"""What the measures need to know of a tokenizer, as plain data that any child process can be given."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

# The bits of `Vocabulary.kinds`.
SPECIAL = 1
END = 2
"""It ends a text or a turn of a chat."""
EDGE = 4
"""The tokenizer puts it before or after a text: BOS, EOS, CLS or SEP."""
UNKNOWN = 8
MASK = 16
SUBWORD = 32
"""It goes on with the word of the token before it."""
BRACKET = 64
"""It ends with the first character of a marker."""
AFTER_BRACKET = 128
"""It begins with the second character of a marker."""
OPENING = 256
"""It ends with the first two or more characters of a marker."""

_ENDS_OF_TURNS = (
    "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<|return|>", "<end_of_turn>", "<|endoftext|>",
    "<|end_of_text|>", "<|END_OF_TURN_TOKEN|>",
)  # fmt: skip
_MARKERS = ("<|", "<start_of_turn>", "<end_of_turn>")
_IN_BARS = r"<\|\w{1,30}\|>"
_SPEAKER = re.compile(r"(?:<[^<>]*>|<\|)(?:(user|human)|(assistant|model)|system)")
_WORD_MARKS = "Ġ▁# "


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The default is that of a loader whose tokenizer is not known."""

    pieces: Sequence[str] = ()
    """The token of each id, as the tokenizer spells it."""
    kinds: np.ndarray = field(default_factory=lambda: np.zeros(2, np.uint16))
    """The bits of each id, with a 0 before and behind them for the ids that are outside."""
    pad: int | None = None
    markers: re.Pattern[str] = re.compile(_IN_BARS)
    template: str = ""

    def kinds_of(self, ids: np.ndarray) -> np.ndarray:
        return self.kinds.take(ids + 1, mode="clip")

    def has(self, token: int, kind: int) -> bool:
        return bool(self.kinds_of(np.int64(token)) & kind)  # type: ignore[arg-type]

    def text_of(self, ids: Sequence[int]) -> str:
        """Without spaces. It is enough to recognise a marker."""
        return "".join(self.pieces[each].lstrip(_WORD_MARKS) for each in ids if 0 <= each < len(self.pieces))

    def speaker_at(self, ids: Sequence[int]) -> str | None:
        """Whose turn of a chat begins with these tokens, the first of which is special."""
        found = _SPEAKER.match(self.text_of(ids))
        return found and ("user" if found[1] else "assistant" if found[2] else "system")


NO_VOCABULARY = Vocabulary()


def vocabulary_of(
    pieces: Sequence[str], named: Mapping[str, int], special: Collection[int], template: str
) -> Vocabulary:
    """`named` has the ids of those of pad, eos, bos, cls, sep, unk and mask that the tokenizer has."""
    kinds = np.zeros(len(pieces) + 2, np.uint16)
    own = kinds[1:-1]
    bracketed = {piece: token for token, piece in enumerate(pieces) if "<" in piece or "[" in piece}
    special = {*special, *named.values(), *(bracketed[each] for each in bracketed if re.fullmatch(_IN_BARS, each))}
    special = {token for token in special if 0 <= token < len(pieces)}

    markers = {pieces[token] for token in special if re.fullmatch(r"[<\[].+[>\]]", pieces[token])} | {*_MARKERS}
    openings = {marker.lower()[:size] for marker in markers for size in range(2, len(marker) + 1)}
    for piece, token in bracketed.items():
        tail = piece[max(piece.rfind("<"), piece.rfind("[")) :].lower()
        own[token] |= BRACKET if len(tail) == 1 else OPENING * (tail in openings or tail.startswith("<|"))
    first = np.array(pieces, "U2").view("U1").reshape(-1, 2)
    own[np.isin(first[:, 0], [case for each in openings for case in (each[1], each[1].upper())])] |= AFTER_BRACKET
    starts_word, continues = np.isin(first[:, 0], ["Ġ", "▁"]), (first == "#").all(axis=1)
    own[continues if continues.sum() >= starts_word.sum() else ~starts_word] |= SUBWORD

    own[list(special)] = SPECIAL
    bits = {"eos": END | EDGE, "bos": EDGE, "cls": EDGE, "sep": EDGE, "mask": MASK}
    for name, token in named.items():
        own[token : token + 1] |= bits.get(name, 0)
    own[[bracketed[piece] for piece in _ENDS_OF_TURNS if piece in bracketed]] |= END
    if (unknown := named.get("unk")) is not None and not own[unknown] & END:  # GPT-2 has one token for both
        own[unknown] |= UNKNOWN

    pattern = "|".join([_IN_BARS, *map(re.escape, sorted(markers - {"<|"}))])
    return Vocabulary(pieces, kinds, named.get("pad"), re.compile(pattern, re.IGNORECASE), template)

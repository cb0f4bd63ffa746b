"""Finds the user's tokenizer, and hides from the checks which library it is of. It only ever decodes."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from nbhelpers.checks.evidence import Given
from nbhelpers.checks.text.vocabulary import SUBWORD, vocabulary_of
from nbhelpers.loaders.adapters.huggingface import TrainedModel, model_of
from nbhelpers.loaders.resources import attributes, contents
from nbhelpers.loaders.spec import LoaderSpec

MAX_OBJECTS, MAX_DEPTH = 300, 6
_USUAL_SPELLINGS = {
    "pad": ("[PAD]", "<pad>", "<|pad|>"),
    "eos": ("</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>"),
    "bos": ("<s>", "<bos>", "[BOS]", "[SOS]", "<sos>", "<|begin_of_text|>"),
    "cls": ("[CLS]",),
    "sep": ("[SEP]",),
    "unk": ("[UNK]", "<unk>"),
    "mask": ("[MASK]", "<mask>"),
}


class Tokenizer:
    def __init__(self, wrapped: Any) -> None:
        self.wrapped, pieces = wrapped, _pieces_of(wrapped)
        self.named = {name: token for name, token in _named_ids(wrapped, pieces).items() if 0 <= token < len(pieces)}
        if "CTC" in type(wrapped).__name__:  # it has an end token, which its targets never hold
            self.named.pop("eos", None)
        template = str(getattr(wrapped, "chat_template", None) or "")
        self.vocabulary = vocabulary_of(pieces, self.named, [*_special_ids(wrapped)], template)
        self.own_template = str(getattr(wrapped, "init_kwargs", {}).get("chat_template") or "")
        """The one that it was published with, and that its model was trained on."""

    @property
    def is_causal(self) -> bool:
        """Whether its model has no encoder. Those have a chat template, or no pad token of their own."""
        pad, eos = self.named.get("pad"), self.named.get("eos")
        return eos is not None and "cls" not in self.named and (pad in (None, eos) or bool(self.vocabulary.template))

    def name(self, token: int) -> str:
        pieces = self.vocabulary.pieces
        return pieces[token] if 0 <= token < len(pieces) and pieces[token] else f"id {token}"

    def decode(self, ids: Sequence[int]) -> str:
        """With the space before the first word, which a tokenizer drops, since this may be the middle of a text."""
        text, first = str(self.wrapped.decode(list(ids))), self.name(ids[0])
        if self.vocabulary.has(ids[0], SUBWORD):
            return text.removeprefix("##") if first.startswith("##") else text
        return text if text[:1].isspace() else f" {text}"


def with_tokenizer(given: Given, spec: LoaderSpec) -> Given:
    if isinstance(given.tokenizer, Tokenizer):
        return given
    if given.tokenizer is not None:
        return replace(given, tokenizer=Tokenizer(_checked(given.tokenizer)))
    found = [*_tokenizers_near(getattr(given.trainer, "processing_class", None))]
    found = found or [*_tokenizers_near(spec.collate_fn, spec.dataset)]
    try:
        # With two vocabularies, as for a source and a target language, any field may be of either.
        is_one = len(found) == 1 or len({tuple(_pieces_of(each)) for each in found}) == 1
        return replace(given, tokenizer=Tokenizer(found[0])) if is_one else given
    except Exception:  # it only looked like one; report.checks then says that there is none
        return given


def model_in(given: Given) -> TrainedModel | None:
    return None if given.trainer is None else model_of(given.trainer)


def _checked(tokenizer: Any) -> Any:
    if isinstance(tokenizer, str | os.PathLike):
        return _loaded(os.path.expanduser(tokenizer))
    tokenizer = tokenizer if _is_tokenizer(tokenizer) else getattr(tokenizer, "tokenizer", tokenizer)  # a processor
    if isinstance(tokenizer, type) or not hasattr(tokenizer, "decode") or not _size_of(tokenizer):
        raise TypeError(
            "tokenizer takes one of transformers or tokenizers, a processor, or any object with decode(ids) and "
            f"get_vocab(), not a {type(tokenizer).__name__}."
        )
    return tokenizer


def _loaded(name: str) -> Any:
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise ValueError(f"Opening the tokenizer {name!r} needs transformers. Or pass the tokenizer itself.") from None
    try:
        return AutoTokenizer.from_pretrained(name, local_files_only=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No tokenizer {name!r} is on this machine, and nbhelpers downloads nothing. Give the folder that "
            "save_pretrained wrote, or load the tokenizer yourself and pass that."
        ) from error


def _is_tokenizer(held: Any) -> bool:
    kind = type(held)
    return hasattr(kind, "decode") and (hasattr(kind, "get_vocab") or hasattr(kind, "convert_ids_to_tokens"))


def _tokenizers_near(*roots: Any) -> Iterator[Any]:
    """In attributes, closures and the globals that functions use. It runs none of the user's code."""
    waiting, seen = deque((root, 0) for root in roots), dict[int, Any]()
    while waiting and len(seen) < MAX_OBJECTS:
        held, depth = waiting.popleft()
        if id(held) in seen or isinstance(held, str | int | float | type | type(os) | None):
            continue
        seen[id(held)] = held
        if _is_tokenizer(held):
            yield held
        elif depth < MAX_DEPTH and "_modules" not in attributes(held):  # a model is large, and holds none
            inside = [inner for _, inner in contents(held)]
            waiting.extend((inner, depth + 1) for inner in (inside[:3] if type(held) is list else inside))


def _size_of(tokenizer: Any) -> int:
    if hasattr(tokenizer, "get_vocab_size"):
        return int(tokenizer.get_vocab_size())
    if hasattr(tokenizer, "__len__") and not isinstance(tokenizer, bytes):
        return len(tokenizer)
    size = getattr(tokenizer, "vocab_size", None) or getattr(tokenizer, "n_vocab", None)
    return int(size() if callable(size) else size or len(getattr(tokenizer, "get_vocab", dict)()))


def _pieces_of(tokenizer: Any) -> list[str]:
    if hasattr(tokenizer, "get_vocab"):
        ids = tokenizer.get_vocab()
        pieces = [""] * (max(ids.values()) + 1)
        for piece, token in ids.items():
            pieces[token] = str(piece)
        return pieces
    size = _size_of(tokenizer)
    spell = getattr(tokenizer, "convert_ids_to_tokens", None)
    return [str(piece or "") for piece in spell(list(range(size)))] if spell else [""] * size


def _named_ids(tokenizer: Any, pieces: list[str]) -> dict[str, int]:
    """The library `tokenizers` gives its special tokens no roles, so there they are known by their spelling."""
    named = {name: getattr(tokenizer, f"{name}_token_id", None) for name in _USUAL_SPELLINGS}
    if not any(hasattr(tokenizer, f"{name}_token_id") for name in named):
        for name, spellings in _USUAL_SPELLINGS.items():
            named[name] = next((pieces.index(each) for each in spellings if each in pieces), None)
    return {name: token for name, token in named.items() if isinstance(token, int)}


def _special_ids(tokenizer: Any) -> Iterator[int]:
    yield from getattr(tokenizer, "all_special_ids", ())
    added = getattr(tokenizer, "added_tokens_decoder", None) or getattr(tokenizer, "get_added_tokens_decoder", dict)()
    yield from (token for token, each in added.items() if getattr(each, "special", False))

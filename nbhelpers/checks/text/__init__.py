"""The subject of text: batches of tokens, and what the loss sees of them."""

from nbhelpers.checks.subjects import Subject
from nbhelpers.checks.text import (
    differing_labels,
    doubled_special_tokens,
    ignored_ends,
    leaked_texts,
    learnt_padding,
    learnt_prompts,
    missing_ends,
    no_targets,
    outside_vocabulary,
    passages,
    profile,
    same_answers,
    shifted_labels,
    split_markers,
    tags_on_subwords,
    truncated_texts,
    unbroken_positions,
    unknown_tokens,
    wrong_attention_mask,
)
from nbhelpers.checks.text.tokenizer import with_tokenizer

_CHECKS = (
    differing_labels.CHECK,
    doubled_special_tokens.CHECK,
    ignored_ends.CHECK,
    leaked_texts.CHECK,
    learnt_padding.CHECK,
    learnt_prompts.CHECK,
    missing_ends.CHECK,
    no_targets.CHECK,
    outside_vocabulary.CHECK,
    same_answers.CHECK,
    shifted_labels.CHECK,
    split_markers.CHECK,
    tags_on_subwords.CHECK,
    truncated_texts.CHECK,
    unbroken_positions.CHECK,
    unknown_tokens.CHECK,
    wrong_attention_mask.CHECK,
)
SUBJECT = Subject(
    _CHECKS,
    completed=with_tokenizer,
    measurements=profile.measurements,
    shares=profile.shares,
    is_text=passages.is_text,
    passages=passages.passages_of,
)

"""Checks of what the ranks of a distributed run get together."""

from nbhelpers.checks.ranks import (
    failing_rank,
    leak_between_ranks,
    overlapping_ranks,
    padded_ranks,
    same_draws_on_ranks,
    uneven_ranks,
    unread_by_ranks,
)

CHECKS = (
    failing_rank.CHECK,
    leak_between_ranks.CHECK,
    overlapping_ranks.CHECK,
    padded_ranks.CHECK,
    same_draws_on_ranks.CHECK,
    uneven_ranks.CHECK,
    unread_by_ranks.CHECK,
)

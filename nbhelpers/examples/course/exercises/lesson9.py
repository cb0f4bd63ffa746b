"""Leaks and shortcuts."""

from typing import Any

from nbhelpers.examples.course.marking import Grader, as_lists, call, close, index_set, require


def _score(answer: Any) -> str:
    require(isinstance(as_lists(answer), int | float), "Give one number.")
    require(not close(answer, 0.7), "That is the share. Give it in per cent.")
    require(not close(answer, 85), "The 60% holds only for the three quarters that are not leaked.")
    require(not close(answer, 80), "The two parts are not of equal size.")
    require(close(answer, 70), "Add the right slices among the leaked ones to the right slices among the rest.")
    return "Ten points of that score are not real."


def _leaked(function: Any) -> str:
    for train, val, wanted in (
        (["a", "b", "c"], ["d", "c", "e", "a"], {1, 3}),
        (["a", "a", "b"], ["b", "c", "b", "b"], {0, 2, 3}),
        (["a", "b"], ["c", "d"], set()),
    ):
        what = f"{train} and {val}"
        result = as_lists(call(function, train, val, on=what))
        require(not isinstance(result, list) or str not in map(type, result), "Those are patients. Return indices.")
        found = index_set(result)
        advice = "Name every slice of a leaked patient." if found < wanted else "Count in the validation list."
        require(found == wanted, f"On {what}, it gives {sorted(found)}, and not {sorted(wanted)}. {advice}")
    return "It compares patients, and names every one of their slices."


def _split(function: Any) -> str:
    for ids in [f"P{index // 5}" for index in range(58)], [f"P{index * 7 % 19}" for index in range(90)]:
        parts = as_lists(call(function, ids.copy(), on=f"{len(ids)} slices"))
        is_pair = isinstance(parts, list) and len(parts) == 2 and all(isinstance(part, list) for part in parts)
        require(is_pair, "Return two lists of indices.")
        train, val = map(index_set, parts)
        require(sorted(parts[0] + parts[1]) == list(range(len(ids))), "Each slice should be in exactly one list.")
        patients = [{ids[index] for index in part} for part in (train, val)]
        both = sorted(patients[0] & patients[1])
        require(not both, f"{''.join(both[:1])} is in both. Choose patients, and let their slices follow.")
        share = len(patients[1]) / len(set(ids))
        require(0.12 <= share <= 0.4, f"The second list has {share:.0%} of the patients, and not about a quarter.")
    return "No patient is on both sides."


GRADERS: dict[str, Grader] = {"9.1": _score, "9.2": _leaked, "9.3": _split}

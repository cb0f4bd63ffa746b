"""For each check of near copies and of `embed=`: what `tests/checks/catalogue.py` holds for the others."""

from tests.checks.likeness.data import CLASSES, classes_with, field, first_field, points
from tests.loaders import loader_of


def pictures(first=0, copied=None):
    return loader_of(lambda i: field(copied, 32, 32).flip(1) if copied and i == 7 else field(first + i, 32, 32), 16)


EMBED = {"options": {"embed": first_field}}
NOTE = {"severity": "note"} | EMBED
CASES = {
    "near_copies": (lambda: pictures(copied=3), [7], None, {"kind": "duplicates", "severity": "note"}, pictures),
    "near_leaks": (
        lambda: pictures(100, copied=3),
        [7],
        None,
        {"kind": "leak", "options": {"against": pictures()}},
        lambda: pictures(100),
    ),
    "wrong_labels": (lambda: points(classes_with({7: 0}), CLASSES), [7], "1", EMBED, lambda: points(CLASSES, apart=2)),
    "confused_classes": (
        lambda: points(CLASSES, CLASSES.clamp(max=2)),
        [],
        "1",
        NOTE,
        lambda: points(CLASSES, apart=0),
    ),
    "outliers": (
        lambda: points(CLASSES, classes_with({7: 6})),
        [7],
        None,
        {"kind": "values"} | NOTE,
        lambda: points(classes_with({7: 4, 50: 4, 90: 4})),
    ),
    "content_drift": (
        lambda: points(CLASSES, CLASSES + 4, seed=1),
        [],
        None,
        {"kind": "drift", "repairs": False, "options": {"embed": first_field, "against": points(CLASSES)}},
        lambda: points(CLASSES % 2, seed=1),
    ),
    "failing_embed": (
        lambda: loader_of(lambda i: {"x": field(i, 8, 8)}),
        [],
        None,
        {"kind": "step", "repairs": False} | EMBED,
        lambda: points(CLASSES),
    ),
}

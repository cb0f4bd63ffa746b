"""What the course's notebooks import. It changes with the lessons, and is no part of the stable interface."""

from nbhelpers.examples.course.data_files import data_folder
from nbhelpers.examples.course.error_display import show_error
from nbhelpers.examples.course.exercises import check
from nbhelpers.examples.course.pictures import spotted_leaves, stones
from nbhelpers.examples.course.practice import practice_loader
from nbhelpers.examples.course.study import bleed_study
from nbhelpers.examples.course.texts import WordTokenizer, field_notes

__all__ = [
    "WordTokenizer",
    "bleed_study",
    "check",
    "data_folder",
    "field_notes",
    "practice_loader",
    "show_error",
    "spotted_leaves",
    "stones",
]

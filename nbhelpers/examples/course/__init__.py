"""What the course's notebooks import. It changes with the lessons, and is no part of the stable interface."""

from nbhelpers.examples.course.exercises import check
from nbhelpers.examples.course.practice import practice_loader
from nbhelpers.examples.course.props import data_folder, show_error

__all__ = ["check", "data_folder", "practice_loader", "show_error"]

"""What the vectors of `embed=` show: wrong labels, confused classes, outliers and drift."""

from nbhelpers.checks.subjects import checks_in

CHECKS = checks_in(__name__)

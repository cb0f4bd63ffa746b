"""One file for each check. Each package lists its own, in any order."""

from nbhelpers.checks import collation, ct, labels, model, reading, splits, values, workers
from nbhelpers.checks.base import Check

_PACKAGES = collation, ct, labels, model, reading, splits, values, workers
CHECKS: dict[str, Check] = {check.name: check for package in _PACKAGES for check in package.CHECKS}

"""One file for each check. Each package here exports its own in any order: as `CHECKS`, or in its `SUBJECT`."""

from nbhelpers.checks.base import Check
from nbhelpers.checks.subjects import packages

CHECKS: dict[str, Check] = {
    check.name: check
    for package in packages()
    for check in (package.SUBJECT.checks if hasattr(package, "SUBJECT") else package.CHECKS)
}

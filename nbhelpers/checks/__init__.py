"""One file for each check. Each package here lists its own in `CHECKS`, in any order."""

import importlib
import pkgutil

from nbhelpers.checks.base import Check

_PACKAGES = [
    importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__) if each.ispkg
]
CHECKS: dict[str, Check] = {check.name: check for package in _PACKAGES for check in package.CHECKS}

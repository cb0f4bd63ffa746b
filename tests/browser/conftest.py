import os
from pathlib import Path

import pytest

from tests.browser.lab import jupyter_lab, missing_requirement


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.browser)


# One server for all browser tests. It ends with this package, not the session, because Playwright keeps an event
# loop running in the main thread, which breaks later tests that start their own.
@pytest.fixture(scope="package")
def lab():
    if reason := missing_requirement():
        if os.environ.get("NBHELPERS_REQUIRE_BROWSER"):
            pytest.fail(f"NBHELPERS_REQUIRE_BROWSER is set, but {reason}", pytrace=False)
        pytest.skip(reason)
    with jupyter_lab() as running:
        yield running

"""Drawing a page reads samples again in child processes, and has to end them."""

import psutil

from tests.loaders import diagnose, loader_of, needs_fork, noise

pytestmark = needs_fork


def test_a_page_with_a_leak_leaves_no_reader_of_the_other_split():
    training = loader_of(lambda index: noise(index, 3, 16, 16))
    validation = loader_of(lambda index: noise(index if index == 5 else 1000 + index, 3, 16, 16))
    report = diagnose(validation, against=training)
    before = set(psutil.Process().children())
    assert "Its match in the other split" in report.to_html()
    assert set(psutil.Process().children()) <= before

import pytest

import nbhelpers as nbh


@pytest.fixture
def explore():
    """Closes each explorer afterwards, which ends its threads and its child."""
    made = []

    def make(*args, **options):
        made.append(nbh.explore(*args, **options))
        return made[-1]

    yield make
    for explorer in made:
        explorer.close()

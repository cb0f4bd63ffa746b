import pytest

from nbhelpers.checks import CHECKS
from nbhelpers.checks.selection import left_out
from nbhelpers.report.results import Results
from tests.loaders import diagnose, loader_of, needs_fork, noise, odd_at, only

pytestmark = needs_fork
OF_VALUES = {name for name, check in CHECKS.items() if "values" in check.kinds}


def running(select=None, ignore=None):
    return set(CHECKS) - set(left_out(CHECKS, select, ignore))


def test_a_name_outweighs_a_kind():
    assert running("values") == OF_VALUES
    assert running(["values"], ["off_scale"]) == OF_VALUES - {"off_scale"}
    assert running(["off_scale"], ["values"]) == {"off_scale"}
    assert running(["off_scale", "copies"], ["off_scale"]) == {"copies"}


@pytest.mark.parametrize(
    ("options", "says"),
    [({"ignore": ["copy"]}, "Did you mean 'copies'"), ({"select": []}, "is empty"), ({"select": [len]}, "names of")],
)
def test_bad_names(options, says):
    with pytest.raises((ValueError, TypeError), match=says):
        diagnose(loader_of(noise), **options)


def test_a_check_that_is_left_out_measures_nothing():
    report = diagnose(loader_of(lambda index: noise(index, 3, 16, 16) / (index != 3)), select=["copies"])
    assert report.ok and "were left out" in str(report)
    assert report.checks.loc["nonfinite_values"].tolist()[1:] == ["not run", "It is left out by select=."]
    assert not {"hu", "as loaded"} & set(Results.of(report).scan.measures)


def test_an_error_is_reported_although_its_check_is_ignored():
    report = diagnose(loader_of(odd_at({9}, noise(0, 6), lambda index: noise(index, 5))), ignore=["shape"])
    assert (only(report).check, report.first_failure.index) == ("odd_shapes", 9)
    assert "[odd_shapes]" in str(report) and "[odd_shapes]" in report._repr_html_()


def test_a_kind_of_a_check_that_has_two():
    assert "scan_geometry" in running(ignore=["geometry"])
    assert "scan_geometry" not in running(ignore=["geometry", "values"])

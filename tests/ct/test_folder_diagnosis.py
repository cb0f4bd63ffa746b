"""A folder of scans as it really comes, given to diagnose as a path."""

import pytest

import nbhelpers as nbh
from tests.ct.files import HEAD, cut, series


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for name in "abc":
        series(folder / name)
    for name in ("d_half_copied", "e_half_copied"):
        cut(series(folder / name)[1], 200)
    (folder / "f_empty").mkdir()
    series(folder / "g_scout")
    scout = series(tmp_path_factory.mktemp("scout"), HEAD[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[0]
    scout.rename(folder / "g_scout" / "topogram")
    return nbh.diagnose(folder)


def test_each_reason_why_a_scan_is_unreadable_is_shown_once(report):
    (finding,) = [finding for finding in report.findings if finding.kind == "load"]
    assert finding.indices == [3, 4, 5]
    assert "d_half_copied" in finding.message
    (other,) = [text for label, text in finding.details if label == "also"]
    assert "index 5" in other
    assert "f_empty" in other
    assert "line" not in finding.remedy


def test_a_note_does_not_offer_to_drop_the_scan(report):
    (finding,) = [finding for finding in report.findings if "scout" in finding.headline]
    assert (finding.severity, finding.indices) == ("note", [6])
    assert "without" not in finding.code

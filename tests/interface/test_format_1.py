"""Reports that release 0.1.0 saved open whole.

Beside each report is a text of all that the release itself read from it. They stand for the files that users have, so
neither is ever written again.
"""

from pathlib import Path

import pytest

import nbhelpers as nbh
from nbhelpers.model import actions

FOLDER = Path(__file__).with_name("format-1")
REPORTS = ["collate-fault", "keys", "partial", "ragged", "stream", "transforms", "unreadable", "wrong-hu"]
FINDING = "kind check severity field axes indices headline message remedy code"
FAILURE = "batch position index field error meaning origin cause"
SAMPLES = "index batch position culprit kind error seconds"
FIELD_COLUMNS = (".shape", ".dtype", ".min", ".max", ".text")
BATCHES = "batch size status indices position index field error"


def members(name, value, names):
    return [f"{name}.{member} = {getattr(value, member)!r}" for member in names.split()]


def cells(column):
    """Whether a missing value is None or NaN depends on the version of pandas."""
    return [None if missing else cell for cell, missing in zip(column.tolist(), column.isna(), strict=True)]


def contents(report):
    """A line for each value that the released interface gives."""
    lines = members("report", report, "verdict ok partial culprits")
    timing = report.timing
    lines += [f"timing = {timing.reading:.4g} s reading, {timing.collating:.4g} s collating, slowest {timing.slowest}"]
    for number, finding in enumerate(report.findings):
        lines += members(f"findings[{number}]", finding, FINDING)
    if report.first_failure:
        lines += members("first_failure", report.first_failure, FAILURE)
    samples, batches = report.samples, report.batches
    columns = SAMPLES.split() + [name for name in samples if name.endswith(FIELD_COLUMNS)]
    lines += [f"samples[{name!r}] = {cells(samples[name])}" for name in columns]
    lines += [f"batches[{name!r}] = {cells(batches[name])}" for name in BATCHES.split()]
    for index in [samples["index"].tolist()[0], *report.culprits]:
        lines += members(f"origin({index!r})", report.origin(index), "hops path names")
    return lines


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_opens_whole_and_survives_being_saved_again(name, tmp_path):
    released = (FOLDER / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    report = nbh.Report.load(FOLDER / f"{name}.nbh")
    assert contents(report) == released
    report.save(tmp_path / "again.nbh")
    assert contents(nbh.Report.load(tmp_path / "again.nbh")) == released


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_shows_in_every_view(name):
    report = nbh.Report.load(FOLDER / f"{name}.nbh")
    text = " ".join(str(report).split())
    assert report.findings
    assert [finding for finding in report.findings if " ".join(finding.message.split()) not in text] == []
    assert report.findings[0].kind in report.to_html() and report.findings[0].kind in report.to_markdown()
    explorer = nbh.explore(report).wait()
    assert explorer.report.verdict == report.verdict
    explorer.close()


@pytest.mark.parametrize(
    ("name", "action"), [("unreadable", actions.Skip), ("ragged", actions.Collate), ("wrong-hu", actions.RestoreHU)]
)
def test_a_repair_opens_as_a_typed_action_and_is_saved_as_one(name, action, tmp_path):
    report = nbh.Report.load(FOLDER / f"{name}.nbh")
    assert isinstance(report.findings[0].repair, action)
    report.save(tmp_path / "again.nbh")
    assert nbh.Report.load(tmp_path / "again.nbh").findings == report.findings

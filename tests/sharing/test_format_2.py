"""Reports that a release saved in format 2 open whole.

Beside each report is a text of all that the release itself read from it. They stand for the files that users have, so
neither is ever written again.
"""

from pathlib import Path

import pytest

import nbhelpers as nbh
from nbhelpers.report.results import Results
from tests.interface.test_format_1 import cells, contents

FOLDER = Path(__file__).with_name("format-2")


def all_contents(report):
    scan, fields = Results.of(report).scan, report.fields
    return [
        *contents(report),
        *(f"fields[{name!r}] = {cells(fields[name])}" for name in ("role", "min", "max", "counts", "shares")),
        f"checks = {report.checks.result.to_dict()}",
        f"files = {[[str(entry.name) for entry in scan.files.of(row)] for row in range(len(scan.state))]}",
        f"caught = {[(row, str(caught.fault)) for row, caught in scan.caught.items()]}",
    ]


@pytest.mark.parametrize("name", ["files", "masks", "stream", "texts"])
def test_a_report_opens_whole_and_survives_being_saved_again(name, tmp_path):
    released = (FOLDER / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    report = nbh.Report.load(FOLDER / f"{name}.nbh")
    assert all_contents(report) == released
    report.save(tmp_path / "again.nbh")
    assert all_contents(nbh.Report.load(tmp_path / "again.nbh")) == released

import shutil

import numpy as np
import pytest
import torch

import nbhelpers as nbh
from tests.loaders import diagnose, fail, loader_of, needs_fork, noise

pytestmark = needs_fork


def with_nan(values):
    values[0] = torch.nan
    return values


SAMPLES = {
    "no name": lambda case, index, bad: with_nan(noise(case, 8)) if bad else noise(case, 8),
    "running numbers": lambda case, index, bad: {"id": index, "x": SAMPLES["no name"](case, index, bad)},
    "all NaN": lambda case, index, bad: {"id": f"c{case}", "x": noise(case, 8) * (torch.nan if bad else 1)},
    "augmented": lambda case, index, bad: {"id": f"c{case}", "x": torch.rand(8) / (not bad)},
}


def rows(kind, cases, bad):
    return loader_of(lambda index: SAMPLES[kind](cases[index], index, cases[index] in bad), len(cases))


def parts(report):
    return [(finding.indices, finding.known) for finding in report.findings if finding.severity != "note"]


@pytest.mark.parametrize("kind", SAMPLES)
def test_rows_in_front_and_a_new_culprit_at_an_old_index(kind, tmp_path):
    diagnose(rows(kind, range(40), {3, 20, 30})).save(tmp_path / "accepted.nbh")
    report = diagnose(rows(kind, [*range(100, 110), *range(40)], {3, 20, 103}), baseline=tmp_path / "accepted.nbh")
    assert parts(report) == [([3], False), ([13, 30], True)]
    assert (report.culprits, report.ok) == ([3], False)
    assert report.verdict.startswith("Nothing raises, but index 3 holds")
    assert len(report.fix(quiet=True).dataset) == 49


def test_what_is_known_passes_in_every_view(tmp_path):
    loader = rows("no name", range(40), {3})
    diagnose(loader, baseline=diagnose(loader)).save(tmp_path / "report.nbh")
    report = nbh.Report.load(tmp_path / "report.nbh")
    report.assert_ok()
    assert report.verdict == "No new fault found in 40 samples. 1 known finding."
    assert not report.samples["culprit"].any()
    for view in (str(report).lower(), report._repr_html_(), report.to_markdown(), report.to_html(pictures=False)):
        assert "known warning" in view


def test_another_fault_in_a_known_sample_is_new():
    def loader(fields):
        return loader_of(lambda i: {name: noise(i, 8) / (i != 3 or name not in fields) for name in "ab"} | {"id": i})

    assert diagnose(loader("ab"), baseline=diagnose(loader("a"))).culprits == [3]
    assert diagnose(loader("b"), baseline=diagnose(loader("ab"))).ok


def test_a_fault_that_has_spread_to_every_sample_is_new():
    everywhere = rows("no name", range(40), range(40))
    assert not diagnose(everywhere, baseline=diagnose(rows("no name", range(40), {3}))).ok
    assert diagnose(everywhere, baseline=diagnose(everywhere)).ok


def test_files_that_have_moved(tmp_path):
    def loader(folder):
        files = sorted((tmp_path / folder).iterdir())
        return loader_of(lambda index: np.load(files[index]) + np.random.rand(), len(files))

    (tmp_path / "old").mkdir()
    for case in range(24):
        np.save(tmp_path / "old" / f"{case:02}.npy", noise(case, 8).numpy())
    (tmp_path / "old" / "05.npy").write_text("broken")
    diagnose(loader("old")).save(tmp_path / "accepted.nbh")
    shutil.move(tmp_path / "old", tmp_path / "new")
    (tmp_path / "new" / "00.npy").unlink()
    report = diagnose(loader("new"), baseline=tmp_path / "accepted.nbh")
    assert report.ok and report.first_failure.index == 4 and "The baseline holds that" in report.verdict
    shutil.copy(tmp_path / "new" / "05.npy", tmp_path / "new" / "90.npy")
    assert diagnose(loader("new"), baseline=tmp_path / "accepted.nbh").culprits == [23]


def test_a_sample_with_nothing_to_know_it_by_is_matched_by_index():
    def loader(*bad):
        return loader_of(lambda index: fail(OSError("gone")) if index in bad else noise(index, 8))

    report = diagnose(loader(3, 9), baseline=diagnose(loader(3, 20)))
    assert report.culprits == [9]
    assert len(report.fix(quiet=True).dataset) == 38

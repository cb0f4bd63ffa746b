"""HTML, Markdown and the assertion. tests/browser/test_report.py shows the first two in a browser."""

import os

import pytest
import torch

import nbhelpers as nbh
from tests.loaders import diagnose, fail, loader_of, needs_fork, odd_at
from tests.sharing.reports import interrupted, photos
from tests.sharing.test_files import FORMAT_1

PICTURE = 'class="nbh-picture"'


def test_the_page_pictures_the_culprits_that_load(tmp_path):
    report = diagnose(photos())
    assert report.to_html(tmp_path / "report.html", identifiers=True) is None
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count(PICTURE) == 2
    for part in (
        report.verdict,
        "Histograms of field &#x27;image&#x27;",
        "takes most of the time",
        "photos/5.png",
        "café",
    ):
        assert part in page


def test_without_pictures_no_sample_is_read(monkeypatch):
    report = diagnose(loader_of(odd_at([5], torch.ones(9, 9), torch.ones(9, 8)), 8))
    monkeypatch.setattr(report._results.source.fetcher, "apply", fail(AssertionError("read a sample")))
    page = report.to_html(pictures=False)
    assert PICTURE not in page
    assert "Pictures were left out." in page


def test_a_loaded_report_says_why_it_has_no_pictures():
    assert "loaded without its dataset" in nbh.Report.load(FORMAT_1).to_html()


@pytest.mark.parametrize("length", [0, 150])
def test_a_page_for_a_loader_that_gives_nothing(length):
    report = diagnose(loader_of(fail(OSError("gone")), length))
    page = report.to_html()
    assert f"<title>{report.verdict}" in page
    assert "Histograms" not in page


def test_markdown_is_short_and_has_the_settings_and_versions():
    sample = {f"field{number}": torch.ones(2) for number in range(8)}
    odd = {number * 5: sample | {name: torch.ones(3)} for number, name in enumerate(sample)}
    report = diagnose(loader_of(lambda index: odd.get(index, sample), 80, drop_last=True))
    markdown = report.to_markdown()
    assert markdown.startswith(f"**DataLoader diagnosis: 8 errors**\n\n```text\n{report.verdict}\n")
    assert markdown.count("Error (shape)") == 5
    assert "Not shown: 3 more findings." in markdown
    assert "DataLoader(Made, batch_size=4, sampler=SequentialSampler, drop_last=True)" in markdown
    assert f"nbhelpers {nbh.__version__}, torch {torch.__version__}" in markdown
    assert os.getcwd() not in markdown


def test_assert_ok_passes_notes_and_fails_with_the_report():
    noted = diagnose(loader_of(lambda _: torch.ones(2), 9))
    assert noted.findings
    noted.assert_ok()
    report = nbh.Report.load(FORMAT_1)
    with pytest.raises(AssertionError) as failed:
        report.assert_ok()
    assert str(failed.value) == repr(report)


@needs_fork
def test_assert_ok_fails_on_an_interrupted_scan():
    report = diagnose(interrupted(), workers=1)
    assert not report.findings
    with pytest.raises(AssertionError, match="did not finish"):
        report.assert_ok()
    assert "no findings in an unfinished scan" in report.to_markdown()

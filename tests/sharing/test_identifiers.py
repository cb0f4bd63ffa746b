"""By default a post or a page names no sample, whichever way the name got into the report."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.text import Text
from torch.utils.data import DataLoader

import nbhelpers as nbh
from nbhelpers import cli
from nbhelpers.export import figures
from tests.loaders import Made, diagnose, loader_of, needs_fork, noise

pytestmark = needs_fork
NAMES = ["Okafor", "van der Berg", "Long", "o'neill", "müller", "white", "Łukasz", "Mark"]
SECRETS = ["Okafor", "Berg", "Long", "neill", "müller", "Łukasz", "Mark"]
SECRETS += ["ward", "MRN", "55123", "1961", "Ortega", "Leeds"]
ERRORS = {
    2: OSError(2, "No such file or directory", "ward 3/Ortega Ruiz/scan.npy"),
    3: ValueError("no consent for Ortega, born 1961-04-02, record 5512399, ortega@ward.org"),
    4: KeyError("MRN-99"),
}


def patient(index):
    name = NAMES[index % 8]
    image = np.load(f"ward/{name}/{index}.npy")
    if index in ERRORS:
        raise ERRORS[index]
    return {
        "image": image[:1] if index == 5 else image,
        "name": None if index == 6 else name,
        "patient": 5512300 + index % 8,
        "site": ["Leeds", "Ortega Clinic"][index % 2],
        "label": index % 3,
    }


@pytest.fixture(autouse=True)
def shared(monkeypatch, tmp_path):
    """A function from a report to all the text that it shares, that inside the figures too."""
    monkeypatch.chdir(tmp_path)
    drawn, embed = [], figures._embedded

    def embedded(figure, *more):
        drawn.extend(each.get_text() for each in figure.findobj(Text))
        return embed(figure, *more)

    def shared(report, **options):
        drawn.clear()
        page = re.sub(r'base64,[^"]*', "", report.to_html(**options))  # a picture's letters spell anything
        return "\n".join([report.to_markdown(**options), html.unescape(page), *drawn])

    monkeypatch.setattr(figures, "_embedded", embedded)
    for index in range(32):
        Path(f"ward/{NAMES[index % 8]}").mkdir(parents=True, exist_ok=True)
        np.save(f"ward/{NAMES[index % 8]}/{index}.npy", noise(index, 3, 12, 12))
    return shared


def leaks(text):
    return [secret for secret in SECRETS if secret in text.replace("Markdown", "")]


def test_paths_errors_fields_and_the_other_split(shared, capsys):
    other = DataLoader(Made(lambda index: patient(16 + index), 16), 4)
    report = diagnose(loader_of(patient, 24), against=other)
    text = shared(report)
    assert leaks(text) == []
    for kept in (
        "identifiers=True",
        "No such file or directory",
        "index 5",
        "(1, 12, 12)",
        "field 'image'",
        "raise ERRORS",
    ):
        assert kept in text
    report.save("report.nbh")
    assert cli.main(["report.nbh", "--markdown", "-", "--html", "page.html", "--no-pictures"]) == 1
    assert leaks(capsys.readouterr().out + shared(nbh.Report.load("report.nbh"))) == []
    cli.main(["report.nbh", "--markdown", "-", "--identifiers"])
    assert "Ortega Ruiz" in capsys.readouterr().out
    assert {"Ortega", "Leeds", "55123", "ward"} <= set(leaks(shared(report, identifiers=True)))


def test_keys_become_numbers_and_their_code_is_left_out(shared):
    data = {name: noise(place, 1 if name == "Long" else 3, 12, 12) for place, name in enumerate(NAMES)}
    report = diagnose(DataLoader(data, 2, sampler=NAMES))
    assert "'Long'" in report.findings[0].code
    text = shared(report)
    assert leaks(text) == [] and "white" not in text.replace("white-space", "")
    assert "index #0 has shape" in text and "fixes.without" not in text


@pytest.mark.parametrize("key_of", [lambda place: 5512300 + place, lambda place: (5512300 + place, 0)])
def test_keys_that_are_numbers_of_patients(key_of, shared):
    data = {key_of(place): noise(place, 2 if place == 3 else 3) for place in range(8)}
    assert leaks(shared(diagnose(DataLoader(data, 2, sampler=list(data))))) == []


def test_a_sample_that_is_keyed_by_patient_or_is_text(shared):
    keyed = diagnose(loader_of(lambda index: {f"MRN{index}": noise(index, 4), "x": torch.ones(2)}, 12))
    texts = diagnose(loader_of(lambda index: None if index == 5 else f"Okafor {index}", 12))
    assert leaks(shared(keyed) + shared(texts)) == []


def test_a_report_that_names_nobody_is_unchanged():
    report = diagnose(loader_of(lambda index: {"x": noise(index, 3, 2048 - (index == 1205)), "y": index % 2}, 1300))
    lines = set(report.to_markdown(identifiers=True).splitlines()) - set(report.to_markdown().splitlines())
    assert [line.split()[0] for line in lines] == ["origin"]

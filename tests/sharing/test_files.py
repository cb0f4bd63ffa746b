"""The committed file of format 1, what bad copies of it raise, and what a failed write leaves."""

import contextlib
import io
import json
import os
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nbhelpers as nbh
from tests.loaders import fail

FORMAT_1 = Path(__file__).with_name("format-1.nbh")
"""Saved from `reports.photos()`. It stands for the files that users have, so it is never written again."""
with zipfile.ZipFile(FORMAT_1) as saved:
    MEMBERS = {name: saved.read(name) for name in saved.namelist()}


def test_format_1_opens():
    report = nbh.Report.load(FORMAT_1)
    assert report.verdict == "Batch 1 will fail at position 2: index 6 cannot be read (OSError)."
    assert [(each.severity, each.kind, each.field, each.indices) for each in report.findings] == [
        ("error", "load", None, [6]),
        ("error", "shape", "image", [8]),
        ("warning", "values", "image", [2]),
        ("note", "last_batch", None, []),
    ]
    failure = report.first_failure
    assert (failure.batch, failure.position, failure.index) == (1, 2, 6)
    assert failure.error == "OSError: image file is truncated"
    origin = report.origin(8)
    assert origin.hops == (("Subset", 8), ("ConcatDataset", 5), ("Photos", 3))
    assert (origin.path, origin.names) == ("photos/3.png", (("meta/id", "'café 3'"),))
    samples, batches = report.samples, report.batches
    assert samples["image.shape"][6:9].tolist() == [None, (3, 16, 16), (3, 16, 12)]
    assert samples["image.max"].isna().to_numpy().nonzero()[0].tolist() == [2, 6]
    assert samples["meta/label.max"][:3].tolist() == [1, 0, 1]
    assert batches.status.tolist() == ["ok", "fails", "fails", "ok"]
    assert batches["index"].tolist() == [None, 6, 8, None]
    assert report.timing.reading == pytest.approx(samples.seconds.sum())
    assert "nbhelpers 0.1.0, torch 2.13.0+cpu, numpy 2.4.6, Python 3.11.7" in report.to_markdown()


def test_the_manual_names_every_member_of_the_format():
    def names(data):
        if isinstance(data, dict):
            return set(data).union(*map(names, data.values()))
        return set().union(*map(names, data)) if isinstance(data, list) else set()

    manual = (Path(__file__).parents[2] / "docs" / "sharing.md").read_text(encoding="utf-8")
    documents = [json.loads(MEMBERS[name]) for name in ("report.json", "scan.json", "origins.json")]
    wanted = names(documents) | {re.sub(r"\d+", "N", name).removesuffix(".npy") for name in MEMBERS}
    assert {name for name in wanted if not re.search(rf"\b{re.escape(name)}\b", manual)} == set()


def zipped(changes, base=MEMBERS):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in (base | changes).items():
            if data is not None:
                archive.writestr(name, data)
    return file.getvalue()


def edited(name, **changes):
    return zipped({name: json.dumps(json.loads(MEMBERS[name]) | changes)})


def with_array(name, array):
    np.save(file := io.BytesIO(), array)
    return zipped({name: file.getvalue()})


BAD = {
    "empty": (lambda: b"", "is empty"),
    "html": (lambda: b"<!DOCTYPE html>", "is not a report"),
    "truncated": (lambda: FORMAT_1.read_bytes()[:-100], "its end is missing"),
    "another zip": (lambda: zipped({"data.pkl": b""}, {}), "a zip file, but not a report"),
    "another manifest": (lambda: zipped({"manifest.json": "[]"}), "a zip file, but not a report"),
    "newer": (lambda: zipped({"manifest.json": '{"format": "nbhelpers-report", "version": 3}'}, {}), "Upgrade"),
    "no version": (lambda: edited("manifest.json", version="1"), "damaged"),
    "bomb": (lambda: zipped({"scan.json": b" " * 70 * 2**20}), "would unpack to 70 MiB"),
    "deep": (lambda: zipped({"scan.json": "[" * 100_000}), "damaged"),
    "member missing": (lambda: zipped({"samples/state.npy": None}), "damaged.*samples/state.npy"),
    "wrong type": (lambda: edited("report.json", verdict=3), "int in place of str"),
    "pickle": (lambda: with_array("samples/keys.npy", np.array([{}] * 13)), "not a flat array of int64"),
    "used twice": (lambda: edited("origins.json", hops=["origins/hops/0.npy"] * 2), "damaged.*origins/hops/0"),
    "short": (lambda: with_array("samples/seconds.npy", np.zeros(2, "f4")), "wrong length"),
    "out of range": (lambda: with_array("findings/0.npy", np.array([13], "i4")), "out of range"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_its_fault(name, tmp_path):
    make, message = BAD[name]
    (path := tmp_path / "bad.nbh").write_bytes(make())
    with pytest.raises(ValueError, match=rf"bad\.nbh .*{message}"):
        nbh.Report.load(path)


def test_a_flipped_bit_is_noticed_or_harmless(tmp_path):
    original, whole, chance = nbh.Report.load(FORMAT_1), FORMAT_1.read_bytes(), random.Random(0)
    path, refused = tmp_path / "flipped.nbh", 0
    for _ in range(150):
        data = bytearray(whole)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        path.write_bytes(data)
        try:
            report = nbh.Report.load(path)
        except ValueError as error:
            refused += "flipped.nbh" in str(error)
        else:
            assert repr(report) == repr(original)
            assert report.samples.equals(original.samples)
    assert refused > 75


def test_members_that_a_later_release_adds_are_ignored(tmp_path):
    (path := tmp_path / "later.nbh").write_bytes(edited("report.json", mood="fine"))
    assert nbh.Report.load(path).culprits == [2, 6, 8]


@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_other(error, tmp_path, monkeypatch):
    (path := tmp_path / "report.nbh").write_text("old")
    monkeypatch.setattr(os, "fsync", fail(error))
    with pytest.raises(type(error)):
        nbh.Report.load(FORMAT_1).save(path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("report.nbh", "old")]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_over_a_file_keeps_its_links_and_mode(tmp_path):
    (real := tmp_path / "real.nbh").touch(0o600)
    (link := tmp_path / "link.nbh").symlink_to(real)
    nbh.Report.load(FORMAT_1).save(link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert nbh.Report.load(real).culprits == [2, 6, 8]


def test_paths_that_cannot_work(tmp_path):
    report = nbh.Report.load(FORMAT_1)
    with contextlib.chdir(tmp_path):
        with pytest.raises(OSError, match="it is a folder"):
            report.save(".")
        with pytest.raises(FileNotFoundError, match="there is no folder out"):
            report.save("out/report.nbh")
        with pytest.raises(FileNotFoundError, match="There is no file"):
            nbh.Report.load("report.nbh")

import threading

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, Subset

import nbhelpers as nbh
from nbhelpers.checks import CHECKS
from nbhelpers.checks.base import Check, Stage
from tests.ct.files import HEAD, nifti, series
from tests.measure.loading import Sums, loaded_by

TOTAL = float(HEAD.sum())


class Reads(Dataset):
    def __init__(self, read, transform=None):
        self.read, self.transform = read, transform

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.transform(self.read(index)) if self.transform else self.read(index)


class Steps:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, value):
        for step in self.transforms:
            value = step(value)
        return value


def test_each_reader_is_seen_once_and_put_back(tmp_path, monkeypatch):
    sitk, h5py = pytest.importorskip("SimpleITK"), pytest.importorskip("h5py")
    monkeypatch.chdir(tmp_path)
    nifti(tmp_path / "a.nii.gz")
    np.save("a.npy", HEAD)
    np.savez("a.npz", ct=HEAD)
    nrrd.write("a.nrrd", HEAD)
    torch.save({"ct": torch.from_numpy(HEAD)}, "a.pt")
    with h5py.File("a.h5", "w") as file:
        file["case/ct"] = HEAD
    [path] = series(tmp_path / "dicom", HEAD[:1])
    originals = np.load, vars(pydicom.Dataset)["pixel_array"]
    for read, expected in [
        (lambda _: nibabel.load("a.nii.gz").get_fdata(), (None, "FILE", TOTAL, True)),
        (lambda _: nibabel.load("a.nii.gz").dataobj[..., 3], (None, "FILE", HEAD[3].sum(), False)),
        (lambda _: sitk.ReadImage("a.nii.gz"), (None, "FILE", TOTAL, True)),
        (lambda _: np.load("a.npy"), (None, "FILE", TOTAL, False)),
        (lambda _: np.load("a.npz")["ct"], ("ct", "FILE", TOTAL, False)),
        (lambda _: nrrd.read("a.nrrd"), (None, "FILE", TOTAL, False)),
        (lambda _: torch.load("a.pt"), ("ct", "FILE", TOTAL, False)),
        (lambda _: h5py.File("a.h5")["case/ct"][()], ("ct", "FILE", TOTAL, False)),
        (lambda _: pydicom.dcmread(path).pixel_array, (None, "FILE", (HEAD[0] + 1024).sum(), False)),
    ]:
        assert loaded_by(Reads(read)) == [expected]
    assert originals == (np.load, vars(pydicom.Dataset)["pixel_array"])


def test_only_the_outermost_pipeline_of_this_thread_is_seen():
    def in_thread(value):
        thread = threading.Thread(target=pipeline.transforms[0], args=[np.ones(9)])
        thread.start()
        thread.join()
        return value

    pipeline = Steps(Steps(np.asarray, np.negative), in_thread)
    dataset = Subset(Reads(lambda _: Image.new("L", (4, 4), 2), pipeline), [0])
    assert loaded_by(dataset) == [(None, "PIPELINE", 32, False)]


def test_a_scan_keeps_the_records_and_reports_an_observer_that_fails(monkeypatch, tmp_path):
    class Breaks(Sums):
        name = "breaks"

        def note(self, loaded):
            raise OverflowError

    seen = {}

    def find(evidence):
        seen.update(evidence.scan.observations(Sums()))
        return ()

    monkeypatch.setitem(CHECKS, "trial", Check("trial", "nothing", Stage.VALUES, find, measures=[Sums(), Breaks()]))
    dataset = Reads(lambda index: {"x": torch.full((3,), float(index))}, Steps(lambda sample: sample["x"].zero_()))
    report = nbh.diagnose(DataLoader(dataset, 2), progress=False)
    assert seen == {index: (("x", "PIPELINE", 3 * index, False),) for index in range(4)}
    assert report.ok and "the observer 'breaks' failed (OverflowError)" in " ".join(str(report).split())

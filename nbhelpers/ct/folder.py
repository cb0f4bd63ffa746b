"""A folder of scans as a PyTorch dataset."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from nbhelpers.ct.discover import existing, find_scans, without_links
from nbhelpers.ct.facts import record
from nbhelpers.ct.geometry import mask_findings
from nbhelpers.ct.labels import match_labels
from nbhelpers.ct.masks import pair_masks, split_masks
from nbhelpers.ct.read import load
from nbhelpers.ct.scan_names import ScanNames
from nbhelpers.ct.stored import listed
from nbhelpers.ct.volume import Volume, VolumeError
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

PathLike = str | os.PathLike[str]
_CHECK_NAMES = "Check whether these scans are missing or misspelt."


class VolumeFolder(Dataset):
    """Every scan under `path`, at any depth, in natural order. Scans are read when they are asked for.

    A sample is a dict: "image" (float32 HU, (z, y, x)), "name" (the path below the folder), and "label" and "mask"
    where there are any. A scan that cannot be read, or lacks its label or mask, raises `VolumeError` at its index.

    `labels` is a CSV or .xlsx file, or a mapping from a scan's name to its label. `name_column` and `label_column`
    choose among a file's columns. `masks` is a folder of files named after the scans, or a mapping from a scan's name
    to a file. Masks among the scans, such as `case1_mask.nii.gz`, are found without it. `transform` takes and returns
    a sample.
    """

    def __init__(
        self,
        path: PathLike,
        labels: PathLike | Mapping[Any, Any] | None = None,
        masks: PathLike | Mapping[Any, PathLike] | None = None,
        *,
        label_column: str | None = None,
        name_column: str | None = None,
        transform: Callable[[dict[str, Any]], Any] | None = None,
    ) -> None:
        self.root = Path(os.path.abspath(existing(path)))
        self.transform = transform
        self.findings: list[Finding] = []
        """Notes on what the folder holds that is in no sample."""
        found = find_scans(self.root)
        scans, masks_inside = split_masks(_without(found.scans, masks, self.root), self.root)
        self.paths = without_links(scans, self.root)
        if not self.paths or (self.paths == [self.root] and self.root.is_dir() and not any(self.root.iterdir())):
            raise VolumeError(f"{path} holds no scans: no DICOM slices, and no NIfTI, NRRD, MHA, npy or npz files.")
        self.names = [self._name(scan) for scan in self.paths]
        self._note("folder", "with no scan", found.passed_over, "Nothing to do if they hold scouts, reports or notes.")
        links = sorted(set(scans) - set(self.paths))
        self._note("link", "to a scan that is already in the dataset", links, "Nothing to do: each scan counts once.")
        self._labels = None
        if labels is not None:
            self._labels = match_labels(labels, ScanNames(self.names, self.root), name_column, label_column)
            self._note("label", "with no scan", self._labels.unused, _CHECK_NAMES)
        self._masks = self._match_masks(masks, masks_inside, scans)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        volume = self.volume(index)
        # One dtype for all: a batch that mixes int16 and float32 scans fails in a worker.
        sample = {"image": volume.array.astype(np.float32, copy=False), "name": self.names[index]}
        if self._labels is not None:
            if index not in self._labels.by_index:
                cause = self._labels.gaps.get(index, f"No name in the labels fits {self.names[index]!r}.")
                raise VolumeError(f"{self.paths[index]} has no label. {cause} Give it one, or move the scan out.")
            sample["label"] = self._labels.by_index[index]
        if (mask := self.mask(index)) is not None:
            sample["mask"] = mask.array
            mismatches = [replace(each, field="mask") for each in mask_findings(volume, mask)]
            volume = replace(volume, findings=volume.findings + mismatches)
        record(volume, self.findings)
        return self.transform(sample) if self.transform else sample

    def volume(self, index: int) -> Volume:
        """The scan with its spacing and findings, before any transform."""
        return load(self.paths[index])

    def mask(self, index: int) -> Volume | None:
        """The scan's mask, or None if the dataset has no masks."""
        if self._masks is None:
            return None
        files = self._masks[index]
        if not files:
            raise VolumeError(f"{self.paths[index]} has no mask. Add one named after it, or move the scan out.")
        if len(files) > 1:
            raise VolumeError(
                f"{self.paths[index]} has several masks: {listed(files)}. Choose with masks={{name: file}}."
            )
        return load(files[0], hu=False)

    def __repr__(self) -> str:
        extras = [word for word, given in (("labels", self._labels), ("masks", self._masks)) if given is not None]
        contents = words.count(len(self), "scan") + (" with " + " and ".join(extras) if extras else "")
        notes = [f"  note: {each.message}" for each in self.findings]
        return "\n".join([f"VolumeFolder({self.root.name!r}, {contents})", *notes])

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix() if self.root in path.parents else path.name

    def _note(self, noun: str, quality: str, what: Sequence[Path | str], remedy: str) -> None:
        if what:
            names = [self._name(each) if isinstance(each, Path) else repr(each) for each in what]
            headline = f"left out {words.count(len(names), noun)} {quality}"
            message = f"{headline.capitalize()}: {listed(names)}."
            self.findings.append(Finding("length", "note", message, remedy, headline=headline, check="left_out"))

    def _match_masks(self, masks: Any, inside: list[Path], scans: list[Path]) -> list[list[Path]] | None:
        if isinstance(masks, Mapping):
            by_index, unused = ScanNames(self.names, self.root).assign(masks.items(), "masks")
            self._note("mask", "with no scan", unused, _CHECK_NAMES)
            return [[_absolute(by_index[k])] if k in by_index else [] for k in range(len(self))]
        folder = self.root if masks is None else _absolute(existing(masks))
        if folder.is_file() and masks is not None and len(self) == 1:
            return [[folder]]
        files = inside if folder == self.root else sorted(set(find_scans(folder).scans) - set(scans))
        # Symbolic links to scans are paired too, or their masks would be reported as having no scan.
        by_scan = dict(zip(scans, pair_masks(scans, self.root, files, folder), strict=True))
        pairs = [by_scan[scan] for scan in self.paths]
        if masks is None and sum(map(bool, pairs)) <= len(self) / 2:
            self._note("mask", "because too few scans have one", files, "Pass masks=... to use them.")
            return None
        if not any(pairs):
            raise VolumeError(f"No file in {masks} is named after a scan. The scans are called {listed(self.names)}.")
        spare = sorted(set(files).difference(*by_scan.values()))
        self._note("mask", "with no scan", spare, _CHECK_NAMES)
        return pairs


def _absolute(path: PathLike) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))


def _without(scans: list[Path], masks: Any, root: Path) -> list[Path]:
    """The scans, less the masks that the caller has pointed out among them."""
    places = {_absolute(each) for each in (masks.values() if isinstance(masks, Mapping) else [masks]) if each}
    places -= {root, *root.parents}
    return [scan for scan in scans if places.isdisjoint([scan, *scan.parents])]

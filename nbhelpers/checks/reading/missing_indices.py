"""The sampler asks for keys that the dataset does not have."""

import re
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import State

USE_ILOC = (
    "The index is looked up as a key. A pandas table keeps its old labels when it is filtered or split, so use "
    ".iloc[index] or .reset_index(drop=True). Skipping would hide that the other samples can get the wrong rows."
)


def given_lists(evidence: Evidence) -> bool:
    """Whether a batch sampler was passed as `sampler`, so that each "index" is a whole batch."""
    keys = evidence.plan.keys
    return evidence.setup.batched and keys.kind == "other" and isinstance(keys.originals[0], list)


def is_missing_label(evidence: Evidence, row: int) -> bool:
    """Whether the index itself was looked up as a key, as in a pandas table that has lost rows."""
    fault = evidence.scan.faults[row]
    if fault.type != "KeyError" or evidence.plan.keys.kind == "other":
        return False
    key = re.match(r"(?:np\.\w+\()?(\d+)\)?(,|$)", fault.message)
    return key is not None and any(int(key[1]) == index for _, index in evidence.origin(row).hops)


def _reads_ahead(evidence: Evidence, row: int) -> bool:
    """Whether the sample asks for a later position than its own, as the target that follows a window is."""
    asked = re.search(r"index (\d+) is out of bounds", evidence.scan.faults[row].message)
    return asked is not None and all(int(asked[1]) > index for _, index in evidence.origin(row).hops)


def _may_be_past_the_end(evidence: Evidence, row: int) -> bool:
    """A lookup of something else, such as a class name or a label, is the sample's own fault."""
    fault, index, length = evidence.scan.faults[row], evidence.scan.index(row), evidence.setup.length
    if fault.type not in ("IndexError", "KeyError"):
        return False
    if length is not None and index >= length:
        return True
    numbers = [int(digits) for digits in re.findall(r"\d{1,18}", fault.message)]
    if fault.type == "KeyError":
        return index in numbers or index + 1 in numbers
    # numpy and torch name the size of what was indexed. That of a table of classes is far below the index.
    size = re.search(r"with size (\d+)", fault.message)
    return size is None or int(size[1]) >= index / 2


def past_the_end(evidence: Evidence) -> np.ndarray:
    """The unbroken run of highest indices that the dataset does not find."""
    scan, length = evidence.scan, evidence.setup.length
    if evidence.setup.stream or evidence.plan.keys.kind == "other" or not scan.fine.any():
        return np.zeros(0, np.intp)
    lacking = np.zeros(len(scan.state), bool)
    lacking[[row for row in scan.faults if _may_be_past_the_end(evidence, row)]] = True
    lacking[list(scan.confirmation.chance.get(("raise", None, None), ()))] = False
    last_present = np.flatnonzero((scan.state != State.UNREAD) & ~lacking)[-1]
    earlier = {(fault.type, fault.where) for row, fault in scan.faults.items() if row < last_present and lacking[row]}
    if any(row > last_present and (fault.type, fault.where) in earlier for row, fault in scan.faults.items()):
        last_present = len(lacking)  # the same error strikes earlier too, so it says nothing about the length
    beyond = evidence.plan.keys.indices >= (length if length is not None else np.inf)
    return np.flatnonzero(lacking & ((np.arange(len(lacking)) > last_present) | beyond))


def find(evidence: Evidence) -> Iterator[Finding]:
    scan, setup = evidence.scan, evidence.setup
    if given_lists(evidence):
        failing = bool(scan.epoch_faults())
        if failing or (setup.batch_size == 1 and not setup.collate):
            yield Finding(
                "length",
                "error" if failing else "warning",
                f"The {setup.sampler} yields lists of indices but was passed as sampler=, so __getitem__ is given a "
                "whole list" + (" and fails." if failing else ", and each batch has an extra axis of size 1."),
                "Pass it as batch_sampler= instead. Nothing is lost.",
                headline="a batch sampler was passed as sampler",
                repair=actions.UseAsBatchSampler(),
            )
        return
    rows = past_the_end(evidence)
    if not len(rows):
        return
    first, fault = scan.index(int(rows[0])), scan.faults[int(rows[0])]
    reaches_all = True
    if setup.length is not None and first >= setup.length:
        cause = f"The sampler draws index {first}, but the dataset has only {words.count(setup.length, 'sample')}"
        remedy = "Build the sampler on this dataset, counting from 0."
        # Weights or a list of indices that were made for other data are wrong within the dataset's range too.
        indices = evidence.plan.keys.indices
        reaches_all = np.count_nonzero((indices >= 0) & (indices < setup.length)) == setup.length
        reaches_all &= setup.sampler in ("SequentialSampler", "RandomSampler", "DistributedSampler", "range")
    else:
        cause = f"__len__ promises more samples than there are: reading fails from index {first} on"
        remedy = f"Make __len__ return the number of samples that exist, which is {first:,}."
    these, repair = words.these(rows, "index"), None
    if not reaches_all:
        remedy += f" Skipping {these} would only hide that its other indices, or its weights, belong to other data."
    elif first < (setup.length or 0) and is_missing_label(evidence, int(rows[0])):
        remedy = f"{USE_ILOC} If the keys do count from 0, make __len__ return {first:,}."
    elif first < (setup.length or 0) and _reads_ahead(evidence, int(rows[0])):
        remedy = f"Each sample reads past its own index, as a window does. Make __len__ shorter by {len(rows):,}."
    else:
        remedy, repair = f"{remedy} Skipping {these} loses no data.", actions.Skip()
    predicate = "lies past the end of the data"
    yield evidence.blame("length", "error", rows, predicate, f"{cause} ({fault}).", remedy, repair=repair)


CHECK = Check(
    "missing_indices",
    "indices that the dataset does not have",
    Stage.SAMPLER,
    find,
    kinds=("length",),
    finds_errors=True,
    only_for="indexed datasets",
)

"""Withdraws each repair that would not be right in every epoch, and gives the others their code to paste."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nbhelpers.fixes.apply import code_for, names_samples
from nbhelpers.fixes.loaders import rebuild
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import actions, words
from nbhelpers.model.findings import EXPLORE_CODE, Finding
from nbhelpers.scan.table import Scan

MAX_DROPPED = 0.5
_BATCHES_COMPARED, _POSITIONS_COMPARED = 200, 256


def with_code(
    findings: list[Finding], scan: Scan, loader: Any, stream_keeps_order: Callable[[], bool | None]
) -> list[Finding]:
    """`stream_keeps_order` reads from the stream, so it is called only if the answer matters."""
    for_all = _of_loader(loader) if any(each.repair for each in findings) else ""
    by_index = ""
    if not for_all and any(map(names_samples, findings)):
        stream = scan.setup.stream
        by_index = _of_stream(findings, scan, stream_keeps_order) if stream else _of_keys(scan)
    sound = []
    for finding in findings:
        reason = finding.repair and (for_all or (names_samples(finding) and by_index) or _of(finding, scan))
        remedy = f"{finding.remedy} fix() cannot do this for you: {reason}"
        sound.append(replace(finding, repair=None, remedy=remedy) if reason else finding)
    return [
        replace(each, code=code_for(each, sound, scan) if each.repair else each.code or EXPLORE_CODE) for each in sound
    ]


def too_many_to_skip(findings: list[Finding], scan: Scan) -> str:
    """Empty if enough samples would be left. Indices past the end of the data are no loss."""
    skips = [finding for finding in findings if isinstance(finding.repair, actions.Skip)]
    dropped = {index for finding in skips if finding.kind != "length" for index in finding.indices}
    read = np.count_nonzero(scan.state) - sum(len(finding.indices) for finding in skips if finding.kind == "length")
    too_many = len(dropped) > MAX_DROPPED * read
    return f"skipping would drop {len(dropped):,} of {words.count(int(read), 'sample')}." if too_many else ""


def _of_loader(loader: Any) -> str:
    try:
        rebuild(loader)
    except (ValueError, TypeError) as error:
        return f"the loader cannot be rebuilt ({error})."
    return ""


def _of(finding: Finding, scan: Scan) -> str:
    setup = scan.setup
    if isinstance(finding.repair, actions.Collate) and not setup.batched:
        return "fixes.Collate needs a batch_size."
    if not isinstance(finding.repair, actions.Skip):
        return ""
    if setup.stream and finding.kind == "load" and max(scan.faults, default=None) == len(scan.state) - 1:
        return "the stream ends at the error, so every later sample would be lost too."
    if setup.batched and not setup.groups_freely and not setup.stream and _positions_matter(scan):
        return (
            "the batch sampler seems to give each position in a batch a meaning, as with labelled and unlabelled "
            "halves or P classes of K samples, and a gap would shift them. Build it again without those indices."
        )
    return too_many_to_skip([finding], scan)


def _of_keys(scan: Scan) -> str:
    if scan.plan.new_keys or (scan.plan.cut and scan.plan.keys.kind == "other" and scan.plan.order != "fixed"):
        return "the sampler draws new keys in every epoch, so no list of bad ones is complete. Try fixes.SkipBad."
    return ""


def _of_stream(findings: list[Finding], scan: Scan, keeps_order: Callable[[], bool | None]) -> str:
    if not scan.finished:
        return "the scan of this stream did not finish."
    if any(isinstance(finding.repair, actions.SetWorkers) for finding in findings):
        return "the positions in this stream change with its number of workers. Repair the workers first."
    return {
        True: "",
        False: "this stream's order changes between epochs, so a position does not identify a sample. "
        "fixes.SkipBad(dataset, is_bad) tests each sample as it comes.",
        None: "a position identifies a sample only if the stream keeps its order, and that could not be tried.",
    }[keeps_order()]


def _positions_matter(scan: Scan) -> bool:
    """Whether a custom batch sampler's batches follow a pattern, on which the training loop may rely."""
    plan = scan.plan
    sizes, draws = plan.sizes[: -1 if plan.cut else None], plan.epoch_draws
    if not len(sizes) or sizes.min() < sizes.max() or sizes[0] < 2:
        return False  # the loop takes batches of any size
    batches = draws[: sizes.sum()].reshape(len(sizes), -1)
    if (np.diff(batches.ravel()) == 1).all():
        return False  # what torch's own batch sampler gives
    drawn = len(np.unique(batches))
    if drawn < batches.size or (not plan.cut and drawn <= len(plan.keys) - sizes[0]):
        return True  # repeats or leaves out samples to fill a quota
    batches = batches[:_BATCHES_COMPARED, :_POSITIONS_COMPARED]
    return len(batches) < 3 or _indices_follow_positions(batches) or _classes_follow_positions(scan, batches)


def _indices_follow_positions(batches: np.ndarray) -> bool:
    """Some positions always draw from their own part of the dataset, or are a fixed distance from the first."""
    low, high = batches.min(axis=0), batches.max(axis=0)
    distances = batches[:, 1:] - batches[:, :1]
    return bool(high.min() < low.max() or (distances == distances[0]).all(axis=0).any())


def _classes_follow_positions(scan: Scan, batches: np.ndarray) -> bool:
    """Some pairs of positions always have the same label, and others do not."""
    for column in scan.columns.values():
        form, ranges = column.commonest(), column.results(RANGE)
        if form.family == "text":
            labels = np.array([[column.text_at(row) for row in batch] for batch in batches.tolist()])
        elif ranges is not None and form.shape in ((), (1,)):
            labels = ranges["high"][batches]
        else:
            continue
        unread = column.ids[batches] == 0
        same = ((labels[:, :, None] == labels[:, None, :]) | unread[:, :, None] | unread[:, None, :]).all(axis=0)
        if len(same) < same.sum() < same.size:
            return True
    return False

"""Continues an earlier scan, after reading some of its samples again to check that the data is unchanged."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model import words
from nbhelpers.model.records import Field, Setup, State
from nbhelpers.scan.files.fingerprints import fingerprint_of
from nbhelpers.scan.files.table import Flag
from nbhelpers.scan.needs import Needs
from nbhelpers.scan.outcomes import Confirmation
from nbhelpers.scan.plan import Plan, evenly
from nbhelpers.scan.table import Scan

ORDINARY_SAMPLES, SUSPECTS = 12, 24
_AFRESH = "Leave out resume=, or delete its file, to scan this loader from the start."


def refuse_another_dataset(earlier: Setup, now: Setup) -> None:
    if (earlier.dataset, earlier.length, earlier.stream) != (now.dataset, now.length, now.stream):
        before, after = (f"{each.dataset} with {words.count(each.length or 0, 'sample')}" for each in (earlier, now))
        raise ValueError(f"The report to resume is of {before}, and this loader has {after}. {_AFRESH}")


def obstacle(earlier: Scan, now: Scan, spec: LoaderSpec) -> str:
    """Why the earlier measurements cannot be kept. Empty if they can."""
    batching = ("batched", "batch_size", "drop_last", "collate", "sampler")
    if now.setup.stream:
        return "a stream can be read only from its start"
    if spec.rules:
        return "your own rules have to see every sample"
    if any(getattr(earlier.setup, name) != getattr(now.setup, name) for name in batching):
        return "the loader now makes its batches in another way"
    if not np.array_equal(earlier.plan.keys.indices, now.plan.keys.indices):
        return "the sampler now draws other samples"
    if not set(now.measures) <= set(earlier.measures):
        return "it lacks measurements that the checks now need"
    return ""


def carried_over(earlier: Scan, now: Scan, needs: Needs, read: Callable[[Scan], None]) -> Scan:
    """A copy of the earlier scan, to be finished. `read` fills in the batches of a scan."""
    scan = earlier.selected(np.arange(len(earlier.state)), np.arange(len(earlier.batches)))
    scan.setup, scan.plan, scan.measures = now.setup, _plan(earlier.plan, now.plan), now.measures
    scan.cost, scan.randomness, scan.side_effects = now.cost, now.randomness, now.side_effects
    scan.sweep = replace(scan.sweep, exact=False, breakdown=None)
    scan.confirmation, scan.limits, scan.finished = Confirmation(), set(), False
    scan.trial = scan.failed_batch = scan.step = None
    scan.batches.state[scan.batches.made] = State.FINE  # the step is run again, since the model may have changed
    scan.batches.faults = {batch: failed for batch, failed in scan.batches.faults.items() if failed.stage != "step"}
    suspect = scan.state == State.FAILED
    for suspicion in needs.rereads(scan).suspicions:
        suspect[suspicion.rows] = True
    ordinary, suspects = _some(scan.fine & ~suspect, ORDINARY_SAMPLES), _some(suspect, SUSPECTS)
    rows = np.concatenate([ordinary, suspects]).astype(np.int32)
    again = Scan(now.setup, replace(now.plan, draws=rows, starts=np.arange(len(rows) + 1), epoch_batches=0))
    read(again)
    changed = [row for row in ordinary.tolist() if _differs(scan, again, row, now.randomness.varying)]
    if len(changed) > (len(ordinary) / 2 if now.randomness.is_random else 0):
        index = words.key(scan.index(changed[0]))
        raise ValueError(f"The report to resume is of other data: index {index} is no longer what it was. {_AFRESH}")
    if any(_differs(scan, again, row, now.randomness.varying) for row in suspects.tolist()):
        scan.forget(suspect)  # the user has repaired some
    scan.forget(_with_changed_files(scan))
    return scan


def _with_changed_files(scan: Scan) -> np.ndarray:
    """For each row, whether a file that it read has changed. Only a small part of each file is hashed."""
    table, changed = scan.files, np.zeros(len(scan.state), bool)
    rows, numbers = table.flat()
    known, today = table.entries["fingerprint"], functools.lru_cache(1024)(fingerprint_of)
    hashed = (table.entries["flags"] & Flag.UNHASHED == 0).tolist()
    for number, row in sorted(zip(numbers.tolist(), rows.tolist(), strict=True)):
        changed[row] |= bool(known[number]) and today(table.name(number).path, hashed[number])[0] != int(known[number])
    return changed


def _plan(earlier: Plan, now: Plan) -> Plan:
    """The earlier batches are kept, since which samples share one decides whether it can be collated."""
    same_order = np.array_equal(earlier.epoch_draws, now.epoch_draws) and np.array_equal(earlier.sizes, now.sizes)
    order = now.order if same_order else "unpredictable"
    return replace(now, draws=earlier.draws, starts=earlier.starts, epoch_batches=earlier.epoch_batches, order=order)


def _some(chosen: np.ndarray, count: int) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return rows[evenly(len(rows), count)]


def _differs(earlier: Scan, again: Scan, row: int, varying: tuple[Field, ...]) -> bool:
    if earlier.state[row] != again.state[row]:
        return True
    fields = {*earlier.columns, *again.columns} if again.fine[row] else ()
    return any(_field_differs(earlier, again, name, row, name in varying) for name in fields)


def _field_differs(earlier: Scan, again: Scan, name: Field, row: int, is_random: bool) -> bool:
    if name not in earlier.columns or name not in again.columns:
        return bool((earlier.columns.get(name) or again.columns[name]).ids[row])
    before, after = earlier.columns[name], again.columns[name]
    if is_random:  # all that can be compared is its scale
        peaks = [before.value(other).peak for other in _some(earlier.fine, 200).tolist()]
        return after.value(row).peak > 0 and not min(peaks) / 2 <= after.value(row).peak <= 2 * max(peaks)
    # As text, NaN equals NaN.
    return (repr(before.value(row)), before.text_at(row)) != (repr(after.value(row)), after.text_at(row))

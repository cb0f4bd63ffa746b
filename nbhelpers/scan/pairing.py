"""Runs a custom collate function on each kind of odd sample beside a typical one, in both orders."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.measure.forms import anatomy_of, digests_of
from nbhelpers.model.records import Fault, Pairing
from nbhelpers.process.jobs import PHASE, TASK, Phase, Slot
from nbhelpers.process.randomness import preserved, reseed
from nbhelpers.scan.blame import own_copy
from nbhelpers.scan.reader import WorkerContext, attempt, sample_reader


@dataclass(frozen=True)
class Pairs:
    """A job that yields (row, pairing), or nothing if even typical samples cannot be collated."""

    context: WorkerContext
    typical: Any
    keys: dict[int, Any]
    batch_size: int

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[tuple[int, Pairing]]:
        with self.context.entered(spec, slot):
            slot[PHASE] = Phase.COLLATE
            read = sample_reader(spec)
            typical, fault = attempt(read, self.typical)
            if fault:
                return
            for size in (2, self.batch_size):  # a function may insist on a full batch
                dtypes, fault = _collate(spec, [typical] * size)
                if not fault:
                    break
            else:
                return
            others = [typical] * (size - 1)
            alone = _contents(spec, others)
            # A function that ignores a second typical sample too, as one that removes copies does, proves nothing.
            alone = None if alone == _contents(spec, [*others, typical]) else alone
            for row, key in self.keys.items():
                slot[TASK] = row
                pairing = _pair(spec, read, key, others, dtypes, alone)
                # A random transform may have spoiled this read, so a refusal has to repeat.
                if pairing and pairing.fault:
                    pairing = _pair(spec, read, key, others, dtypes, alone)
                if pairing:
                    yield row, pairing


def _pair(spec: LoaderSpec, read: Any, key: Any, others: list[Any], usual: dict, alone: Any) -> Pairing | None:
    sample, unreadable = attempt(read, key)
    if unreadable:
        return None
    results = [_collate(spec, [*others, sample]), _collate(spec, [sample, *others])]
    changes = any(usual.get(name, dtype) != dtype for dtypes, _ in results for name, dtype in dtypes.items())
    dropped = alone is not None and alone == _contents(spec, [*others, sample]) == _contents(spec, [sample, *others])
    return Pairing(results[0][1] or results[1][1], changes, dropped)


def _contents(spec: LoaderSpec, samples: list[Any]) -> Any:
    """The forms and hashes of the batch, or None if it fails. Every call gets the same random draws."""
    with preserved():
        reseed(0)
        batch, fault = attempt(spec.collate_fn, own_copy(samples))
    return None if fault else attempt(lambda: (anatomy_of(batch), digests_of(batch)))[0]


def _collate(spec: LoaderSpec, samples: list[Any]) -> tuple[dict, Fault | None]:
    batch, fault = attempt(spec.collate_fn, own_copy(samples))
    anatomy = () if fault else attempt(anatomy_of, batch)[0] or ()
    # Only what was stacked: a list of samples keeps each one's own dtype.
    stacked = [part for part in anatomy if part.form.is_array and part.form.shape[:1] == (len(samples),)]
    return {part.field: part.form.dtype for part in stacked if part.depth < 2 or not part.key.isdigit()}, fault

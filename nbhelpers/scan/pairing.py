"""Runs a custom collate function on each kind of odd sample beside a typical one, in both orders."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from nbhelpers.measure.forms import anatomy_of
from nbhelpers.measure.hashes import digests_of
from nbhelpers.model.records import Fault, Field, Pairing
from nbhelpers.process.randomness import preserved, reseed
from nbhelpers.scan.reader import Key, Reader, attempt


class _Typical(NamedTuple):
    samples: list[Any]
    """One fewer than a batch."""
    dtypes: dict[Field, str]
    contents: Any
    """Of the batch that they make alone. None if a further typical sample does not change it, as when the function
    removes copies."""


@dataclass
class PairWith:
    """A function for a `Reading`. It gives None if the sample cannot be read, or not even typical ones collate."""

    partner: Key
    batch_size: int
    _typical: _Typical | None = None

    def __call__(self, reader: Reader, key: Key) -> Pairing | None:
        self._typical = self._typical or self._read_typical(reader)
        pairing = self._typical and _pair(reader, key, self._typical)
        # A random transform may have spoiled this read, so a refusal has to repeat.
        return _pair(reader, key, self._typical) if self._typical and pairing and pairing.fault else pairing

    def _read_typical(self, reader: Reader) -> _Typical | None:
        sample, unreadable = reader.read(self.partner)
        for size in () if unreadable else (2, self.batch_size):  # a function may insist on a full batch
            dtypes, fault = _stacked_dtypes(reader, [sample] * size)
            if not fault:
                alone = _contents(reader, others := [sample] * (size - 1))
                return _Typical(others, dtypes, None if alone == _contents(reader, [sample] * size) else alone)
        return None


def _pair(reader: Reader, key: Key, typical: _Typical) -> Pairing | None:
    sample, unreadable = reader.read(key)
    if unreadable:
        return None
    batches = [*typical.samples, sample], [sample, *typical.samples]
    results = [_stacked_dtypes(reader, batch) for batch in batches]
    changes = any(typical.dtypes.get(name, dtype) != dtype for dtypes, _ in results for name, dtype in dtypes.items())
    dropped = typical.contents is not None and all(_contents(reader, batch) == typical.contents for batch in batches)
    return Pairing(results[0][1] or results[1][1], changes, dropped)


def _contents(reader: Reader, samples: list[Any]) -> Any:
    """The forms and hashes of the batch, or None if it fails. Every call gets the same random draws."""
    with preserved():
        reseed(0)
        batch, fault = reader.collate(samples)
    return None if fault else attempt(lambda: (anatomy_of(batch), digests_of(batch)))[0]


def _stacked_dtypes(reader: Reader, samples: list[Any]) -> tuple[dict[Field, str], Fault | None]:
    """Only of what was stacked: a list of samples keeps each one's own dtype."""
    batch, fault = reader.collate(samples)
    anatomy = () if fault else attempt(anatomy_of, batch)[0] or ()
    stacked = [part for part in anatomy if part.form.is_array and part.form.shape[:1] == (len(samples),)]
    return {part.field: part.form.dtype for part in stacked if part.depth < 2 or not part.key.isdigit()}, fault

"""How a diagnosis learns what the readers saw, without reading any scan twice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from nbhelpers.ct.volume import Volume
from nbhelpers.model.findings import Finding


@dataclass(frozen=True)
class VolumeFacts:
    """What one read found. It holds no voxels and nothing about the patient."""

    shape: tuple[int, ...] = ()
    spacing: tuple[float, float, float] | None = None
    stored_orientation: str | None = None
    findings: tuple[Finding, ...] = ()
    folder_findings: tuple[Finding, ...] = ()
    """Findings about the whole folder, which blame no sample."""


_recordings: ContextVar[tuple[list[VolumeFacts], ...]] = ContextVar("recordings", default=())


@contextmanager
def recording() -> Iterator[list[VolumeFacts]]:
    """Yield a list that gains an entry for each scan that this thread reads inside the block."""
    facts: list[VolumeFacts] = []
    token = _recordings.set((*_recordings.get(), facts))
    try:
        yield facts
    finally:
        _recordings.reset(token)


def record(volume: Volume, folder_findings: Sequence[Finding] = ()) -> None:
    for facts in _recordings.get():
        findings = tuple(volume.findings), tuple(folder_findings)
        facts.append(VolumeFacts(volume.shape, volume.spacing, volume.stored_orientation, *findings))

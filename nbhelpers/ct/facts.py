"""How a diagnosis learns what the readers saw, without reading any scan twice."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from statistics import median

from nbhelpers.ct.volume import Volume, millimetres
from nbhelpers.model.findings import SEVERITIES, Finding

CLEAR_MAJORITY = 2 / 3
# Pixel sizes follow the patient's size, and thin protocols differ a little, so only a multiple of the usual counts.
USUAL_SPREAD = 1.5
UNUSUAL_SPREAD = 1.9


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


def findings_across(facts: Mapping[int, Sequence[VolumeFacts]]) -> list[Finding]:
    """Merge the scans' own findings by cause, and add those that show only beside the other scans. Worst first."""
    scans = {index: facts[index] for index in sorted(facts) if facts[index]}
    first_reads = {index: reads[0] for index, reads in scans.items()}
    of_folders = {each.message: each for reads in scans.values() for read in reads for each in read.folder_findings}
    findings = [*_merged(scans), *of_folders.values(), *_odd_spacing(first_reads), *_odd_orientation(first_reads)]
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def _merged(scans: Mapping[int, Sequence[VolumeFacts]]) -> Iterator[Finding]:
    causes: dict[tuple[str, str], dict[int, Finding]] = defaultdict(dict)
    for index, reads in scans.items():
        for finding in (finding for read in reads for finding in read.findings):
            causes[finding.check, finding.severity].setdefault(index, finding)
    for by_index in causes.values():
        indices = list(by_index)
        first = by_index[indices[0]]
        # A scan's headline is a predicate after "the scan".
        predicate = first.headline.removeprefix("the scan ")
        message = f"Index {indices[0]}: {first.message}"
        if len(indices) > 1:
            message += f" The same kind of fault is in {_listed(indices[1:])}."
        yield replace(first, indices=indices, message=message, headline=_headline(indices, predicate))


def _odd_spacing(scans: Mapping[int, VolumeFacts]) -> Iterator[Finding]:
    spacings = {index: scan.spacing for index, scan in scans.items() if scan.spacing}
    if len(spacings) < 3:
        return
    usual = tuple(median(steps) for steps in zip(*spacings.values(), strict=True))
    odd: set[int] = set()
    for axis, step in enumerate(usual):
        ratios = {index: max(spacing[axis] / step, step / spacing[axis]) for index, spacing in spacings.items()}
        if sum(ratio <= USUAL_SPREAD for ratio in ratios.values()) >= CLEAR_MAJORITY * len(ratios):
            odd.update(index for index, ratio in ratios.items() if ratio >= UNUSUAL_SPREAD)
    remedy = "Resample every scan to one spacing, which interpolates values, or leave the unusual scans out."
    if odd:
        indices = sorted(odd)
        message = (
            f"Index {indices[0]} has voxels of {millimetres(spacings[indices[0]])} (z, y, x), and most scans have "
            f"about {millimetres(usual)}. The same organ covers a very different number of voxels."
        )
        if len(indices) > 1:
            message += f" The spacing is also unusual in {_listed(indices[1:])}."
        headline = _headline(indices, "has a spacing unlike the other scans'")
        yield Finding("geometry", "warning", message, remedy, indices=indices, headline=headline, check="odd_spacing")
        return
    low, high = (tuple(pick(steps) for steps in zip(*spacings.values(), strict=True)) for pick in (min, max))
    if any(most / least >= UNUSUAL_SPREAD for least, most in zip(low, high, strict=True)):
        message = f"Voxel sizes (z, y, x) range from {millimetres(low)} to {millimetres(high)}, and no scan stands out."
        remedy = "If size matters to the model, resample every scan to one spacing, which interpolates values."
        yield Finding("geometry", "note", message, remedy, headline="the spacing varies widely", check="mixed_spacing")


def _odd_orientation(scans: Mapping[int, VolumeFacts]) -> Iterator[Finding]:
    stored = {index: scan.stored_orientation for index, scan in scans.items()}
    if len(stored) < 3:
        return
    usual, count = Counter(stored.values()).most_common(1)[0]
    if count < CLEAR_MAJORITY * len(stored):
        return
    for known in (False, True):
        indices = [index for index, code in stored.items() if code != usual and bool(code and usual) == known]
        if not indices:
            continue
        own, others = (f"as {code}" if code else "with no orientation" for code in (stored[indices[0]], usual))
        message = f"Index {indices[0]} is stored {own}, and {count} of {len(stored)} scans are stored {others}. "
        if known:
            message += "All were turned to LPS on reading, but another reader would give this one flipped or turned."
            remedy = "Read the scans and their masks with nbh.read_volume everywhere, or reorient them yourself."
        else:
            message += "A scan with no orientation is left as stored, so it may be flipped or turned beside the rest."
            remedy = "Compare it with another scan in nbh.view_volume, and export it again with its orientation."
        yield Finding(
            "geometry",
            "note" if known else "warning",
            message,
            remedy,
            indices=indices,
            headline=_headline(indices, "is stored in another orientation than most scans"),
            check="odd_orientation",
        )


def _headline(indices: list[int], predicate: str) -> str:
    others = f" (and {len(indices) - 1} more)" if len(indices) > 1 else ""
    return f"index {indices[0]}{others} {predicate}"


def _listed(indices: list[int]) -> str:
    more = f" and {len(indices) - 5} more" if len(indices) > 5 else ""
    return ("index " if len(indices) == 1 else "indices ") + ", ".join(map(str, indices[:5])) + more

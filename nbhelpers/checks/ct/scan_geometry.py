"""What `read_volume` noticed in the scans' files, and scans whose spacing or orientation is unlike the others'."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.measures import VOLUMES
from nbhelpers.checks.evidence import Evidence
from nbhelpers.ct.facts import VolumeFacts
from nbhelpers.ct.values import FAULT_CHECKS
from nbhelpers.ct.volume import millimetres
from nbhelpers.fixes.apply import code_for
from nbhelpers.model import actions, words
from nbhelpers.model.findings import SEVERITIES, Finding

CLEAR_MAJORITY = 2 / 3
# Spacings vary with the patient and the protocol. One is odd only at about twice or half the median.
USUAL_SPREAD = 1.5
UNUSUAL_SPREAD = 1.9


def find(evidence: Evidence) -> Iterator[Finding]:
    scan = evidence.scan
    evidence.require(scan.observations(VOLUMES), "No sample was read with nbh.read_volume.")
    for finding in findings_across({scan.index(row): facts for row, facts in scan.observations(VOLUMES).items()}):
        if finding.check in FAULT_CHECKS.values():  # wrong_hu also knows whether the dataset corrects it
            continue
        if not finding.indices:
            yield finding
            continue
        rows = scan.plan.keys.rows(finding.indices)
        blamed = evidence.blame(
            finding.kind, finding.severity, rows, finding.predicate, finding.message, finding.remedy
        )
        if finding.severity != "note":
            # Whether to train on a tilted or gapped scan is the user's call, so fix() drops none.
            blamed = replace(blamed, code=code_for(replace(blamed, repair=actions.Skip()), [], scan))
        yield blamed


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
        message = f"Index {indices[0]}: {first.message}"
        if len(indices) > 1:
            message += f" The same kind of fault is in {words.indices(indices[1:])}."
        yield replace(first, indices=indices, message=message)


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
            message += f" The spacing is also unusual in {words.indices(indices[1:])}."
        predicate = "has a spacing unlike the other scans'"
        yield Finding("geometry", "warning", message, remedy, indices=indices, predicate=predicate, check="odd_spacing")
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
            predicate="is stored in another orientation than most scans",
            check="odd_orientation",
        )


CHECK = Check(
    "scan_geometry",
    "faults in the scans' files, and unusual spacing or orientation",
    Stage.GEOMETRY,
    find,
    kinds=("geometry", "values"),
    measures=[VOLUMES],
)

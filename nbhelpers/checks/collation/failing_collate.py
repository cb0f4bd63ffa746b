"""The user's own collate function fails, on certain samples or on the dataset as it is."""

from collections import defaultdict
from collections.abc import Iterator, Sized

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.collation.odd_shapes import likely_cause
from nbhelpers.checks.collation.whole_batches import counts_channels, fills_whole_batches
from nbhelpers.checks.differences import Difference, suspicions
from nbhelpers.checks.evidence import Evidence
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Fault, Field
from nbhelpers.scan.columns import ABSENT
from nbhelpers.scan.needs import Pair, Suspicion

MAX_VARIANTS, MAX_REJECTED = 12, 200
"""How many kinds of odd sample, and how many refused samples, are tried beside a typical one."""


def rereads(evidence: Evidence) -> Iterator[Suspicion | Pair]:
    scan = evidence.scan
    if not scan.setup.collate:
        return
    yield from suspicions(evidence.differences)
    if scan.setup.batched and scan.plan.sizes.max(initial=0) > 1:
        yield from map(Pair, sorted(scan.rejected)[:MAX_REJECTED])
        for difference in evidence.differences:
            for rows in list(difference.variants.values())[: MAX_VARIANTS if difference.clear else 2]:
                yield from map(Pair, rows[:2].tolist())


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.setup.collate, "The loader uses torch's own collate function.")
    scan = evidence.scan
    failures = [failed.fault for failed in scan.epoch_faults().values() if failed.stage == "collate"]
    blamed = np.zeros(len(scan.state), bool)
    found = False
    for difference in evidence.differences:
        rows, fault = _refused(evidence, difference)
        if fault and len(rows := rows[~blamed[rows]]):
            blamed[rows] = found = True
            yield _odd_samples(evidence, difference, rows, fault)
    ragged = _ragged_and_refused(evidence)
    causes: dict[tuple[str, str], list[int]] = defaultdict(list)
    for row, rejection in sorted(scan.rejected.items()):
        pairing = scan.confirmation.pairings.get(row)
        confirmed = pairing.fault is not None if pairing else not _most_pairings_pass(evidence)
        if confirmed and not blamed[row] and (rejection.position is not None or not ragged):
            causes[rejection.fault.type, rejection.fault.where].append(row)
    if sum(map(len, causes.values())) <= evidence.read / 2:
        for listed in causes.values():
            found = True
            yield _refused_samples(evidence, listed)
    if failures and (ragged or not found):
        yield _whole_field(evidence, failures, ragged)
    made = [anatomy for anatomy in scan.batches.anatomies if anatomy]
    if made and all(anatomy[0].form.family == "none" for anatomy in made):
        yield Finding(
            "collate",
            "warning",
            f"{evidence.setup.collate} returns None for every batch, so the loop gets no data.",
            "Look for a missing return at the end of the function.",
            headline="every batch is None",
        )


def _refused(evidence: Evidence, difference: Difference) -> tuple[np.ndarray, Fault | None]:
    """The rows of each variant that the function cannot put beside a typical sample."""
    scan, pairings = evidence.scan, evidence.scan.confirmation.pairings
    blamable, refused, fault = evidence.blamed(difference), [difference.rows[:0]], None
    for rows in list(difference.variants.values()) if len(blamable) else []:
        tried = [pairings[row].fault for row in rows[:2].tolist() if row in pairings]
        rejections = [scan.rejected[row].fault for row in rows[:200].tolist() if row in scan.rejected]
        if tried:  # a batch sampler of the user's may keep these samples apart on purpose
            may_meet = evidence.setup.torch_makes_batches and not fills_whole_batches(evidence, difference)
            refuses = all(tried) and (may_meet or evidence.uncollated[rows].any())
        else:
            refuses = bool(rejections) and not evidence.collated[rows].any()
        if refuses:
            refused.append(rows)
            fault = fault or (tried or rejections)[0]
    # With a ragged field that it cannot stack, the function refuses any pair, so this says nothing about the variant.
    if fault and (ragged := _ragged_and_refused(evidence)) and ragged.field != difference.field:
        alone = [row for row, rejection in scan.rejected.items() if rejection.position is not None]
        refused = [rows for rows in refused if np.isin(rows, alone).any()] or refused[:1]
    return np.intersect1d(np.concatenate(refused), blamable), fault


def _ragged_and_refused(evidence: Evidence) -> Difference | None:
    """A field with no majority, whose variants the function cannot mix.

    A pair is only tried once copies of one sample have been collated, so a pair that fails does so for its difference.
    """
    pairings = evidence.scan.confirmation.pairings
    for difference in evidence.differences:
        if not difference.clear and len(difference.agreeing) and evidence.uncollated[difference.rows].any():
            tried = [pairings[row].fault for row in difference.rows[:2000].tolist() if row in pairings]
            refused = tried.count(None) < len(tried) / 2 and _never_mixed(evidence, difference)
            if refused and not fills_whole_batches(evidence, difference):
                return difference
    return None


def _never_mixed(evidence: Evidence, difference: Difference) -> bool:
    """Whether no batch that was collated holds both the usual variant and another."""
    plan, side = evidence.plan, np.zeros(len(evidence.scan.state), np.uint8)
    side[difference.rows], side[difference.agreeing] = 1, 2
    sides = np.bitwise_or.reduceat(side[plan.epoch_draws], plan.starts[: plan.epoch_batches][plan.sizes > 0])
    return not (evidence.scan.batches.anatomy_ids[: plan.epoch_batches][plan.sizes > 0][sides == 3] > 0).any()


def _most_pairings_pass(evidence: Evidence) -> bool:
    pairings = evidence.scan.confirmation.pairings
    tried = [pairings[row].fault is None for row in evidence.scan.rejected if row in pairings]
    return sum(tried) > len(tried) / 2


def _remedy(rows: Sized) -> str:
    return f"Handle {words.these(rows)} in the collate function, or {words.skip(rows, named_before=True)}."


def _odd_samples(evidence: Evidence, difference: Difference, rows: np.ndarray, fault: Fault) -> Finding:
    field, name = difference.field, evidence.setup.collate
    forms = [evidence.form(field, group[0]) for group in (rows, difference.agreeing)]
    odd, usual = ("missing" if form == ABSENT else form for form in forms)
    axis = "" if difference.axis is None else f" They differ on axis {difference.axis}."
    remedy = _remedy(rows)
    has_colour_axis = difference.aspect == "ndim" and sorted(len(form.shape) for form in forms) == [2, 3]
    if has_colour_axis or counts_channels(evidence, difference):
        remedy = f"{likely_cause(forms[0], forms[1], rows)} Or {words.skip(rows)}."
    return evidence.blame(
        "collate",
        "error" if evidence.uncollated[rows].any() else evidence.severity(rows),
        rows,
        f"is refused by {name}",
        f"{name} fails on {evidence.index(rows[0])}, where {words.named(field)} is {odd}; in a typical sample it is "
        f"{usual}.{axis}",
        remedy,
        field=field,
        axes=() if difference.axis is None else (difference.axis,),
        details=fault.details,
        repair=actions.Skip(),
    )


def _refused_samples(evidence: Evidence, rows: list[int]) -> Finding:
    name, fault = evidence.setup.collate, evidence.scan.rejected[rows[0]].fault
    field, evidence_text = _extreme_field(evidence, rows)
    return evidence.blame(
        "collate",
        "error",
        rows,
        f"is refused by {name}",
        f"{name} fails on batches that hold {evidence.index(rows[0])}, and works without it.{evidence_text}",
        _remedy(rows),
        field=field,
        details=fault.details,
        repair=actions.Skip(),
    )


def _extreme_field(evidence: Evidence, rows: list[int]) -> tuple[Field, str]:
    """A field in which every refused sample is longer, shorter, larger or smaller than all the others."""
    scan, others = evidence.scan, evidence.scan.fine
    others[rows] = False
    for field in scan.leaves():
        column = scan.columns[field]
        measures = {"size": np.array([np.prod(form.shape) for form in column.forms])[column.ids]}
        if (ranges := column.results(RANGE)) is not None:
            measures |= {"lowest value": ranges["low"], "highest value": ranges["high"]}
        for name, values in measures.items():
            rest = values[others & (column.ids > 0)]
            if len(rest) and ((values[rows] > rest.max()) | (values[rows] < rest.min())).all():
                own, usual = values[rows[0]], words.span(float(rest.min()), float(rest.max()))
                return field, f" The {name} of {words.named(field)} is {own:g} there, and {usual} elsewhere."
        if column.texts is not None:
            refused = {column.text_at(row) for row in rows}
            known = {column.text_at(row) for row in np.flatnonzero(others)[:2000].tolist()}
            if refused.isdisjoint(known) and len(known) < others[:2000].sum() / 2:
                return field, f" Only there is {words.named(field)} {min(refused)!r}."
    return None, ""


def _whole_field(evidence: Evidence, failures: list[Fault], ragged: Difference | None) -> Finding:
    name, fault = evidence.setup.collate, failures[0]
    message = f"{name} fails on {words.out_of(len(failures), evidence.plan.epoch_batches, 'batch')}"
    by_chance = next((odd for odd in evidence.differences if evidence.scan.confirmation.chance.get(odd.topic)), None)
    # With no pairing, the function fails even on copies of one sample, so no difference is the cause.
    if cause := ragged or (
        by_chance if evidence.scan.batches.made.any() or evidence.scan.confirmation.pairings else None
    ):
        one, other = (evidence.form(cause.field, rows[0]) for rows in (cause.agreeing, cause.rows))
        how = "from sample to sample" if ragged else "at random, from read to read"
        message += f", because {words.named(cause.field)} varies {how}, as in {one} and {other}. No sample is to blame."
        remedy = (
            "Pad or crop that field in the collate function, as nbh.fixes.Collate can, or give it one size earlier."
        )
    elif fault.type == "TypeError" and not fault.where and "positional argument" in fault.message:
        message += ", because it cannot be called with one list of samples."
        remedy = "Pass a method of an instance, as in Collator().collate, or bind the other arguments with partial."
    else:
        message += ", and no single sample is the cause."
        remedy = "Correct the function. It gets a list of samples, and the last list of an epoch may be shorter."
    return Finding(
        "collate" if fault.kind == "raise" else fault.kind,
        "warning" if fault.ends_epoch_quietly else "error",
        message,
        remedy,
        field=cause.field if cause else None,
        headline=f"{name} {'raises ' + fault.type if fault.kind == 'raise' else 'does not return'}",
        details=fault.details,
    )


CHECK = Check(
    "failing_collate",
    "samples on which the loader's own collate function fails",
    Stage.COLLATE_FUNCTION,
    find,
    kinds=("collate", "crash", "hang"),
    finds_errors=True,
    rereads=rereads,
)

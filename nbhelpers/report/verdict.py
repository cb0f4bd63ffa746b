"""Sums a scan up: the verdict, what one batch is, and what was covered."""

import keyword
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.failure import Locator, batch_in_loop, first_stop
from nbhelpers.model import words
from nbhelpers.model.findings import Failure, Finding, Outcome
from nbhelpers.model.records import Anatomy, Fault
from nbhelpers.model.roles import Role
from nbhelpers.model.summary import Summary, Timing, duration
from nbhelpers.process.group import is_our_rank
from nbhelpers.scan.table import Scan

SLOW_STEP_SECONDS = 1.0
"""In an epoch. A quicker step is not worth a word, however large its share."""
_ORDER_CAVEATS = {
    "global": "Batch and position hold only until the next random draw, such as building a model. Indices always hold.",
    "seeded": "Batch and position hold for the next epoch only. Indices always hold.",
    "unpredictable": "The order cannot be predicted, so batch and position are an example. Indices always hold.",
}


def summarize(
    evidence: Evidence, findings: list[Finding], outcomes: tuple[Outcome, ...], raised: Fault | None = None
) -> Summary:
    """Describe the next epoch or, given the error that it `raised`, an epoch that has already run."""
    scan = evidence.scan
    if scan.declined:
        verdict = f"The stream was not read, since {scan.declined}, and training would lose what was read."
        advice = "If its items can be read again or may be lost, run nbh.diagnose(loader, consume=True)."
        return Summary(verdict, None, [], (), "", (advice,), True, outcomes)
    stop = first_stop(evidence)
    failure = Locator(evidence, findings).locate(*stop) if stop else None
    made = np.flatnonzero(scan.batches.made[: scan.plan.epoch_batches])
    anatomy = scan.batches.anatomy(int(made[0])) if len(made) else ()
    loop = loop_for(scan, int(made[0])) if len(made) else ""
    coverage = tuple(_coverage(evidence, failure, past=raised is not None))
    verdict = (
        _failure_verdict(scan, failure, past=raised is not None) if failure else findings_verdict(evidence, findings)
    )
    if (failure or any(finding.fails for finding in findings)) and (scan.is_spread or scan.plan.cut):
        verdict = f"{verdict} Read {_scope(evidence)}."
    if not scan.finished:
        verdict = f"Partial result. {verdict}"
    if failure and not any(finding.fails for finding in findings):
        verdict = f"{verdict} The baseline holds that, and no fault is new."
    if raised and not failure:
        verdict = f"The error ({raised}) did not happen again. {verdict}"
    if scan.finished and not failure and not any(finding.fails for finding in findings):
        coverage = (coverage[0], _reach_of_all_clear(evidence), *coverage[1:])
    return Summary(verdict, failure, findings, anatomy, loop, coverage, not scan.finished, outcomes)


def _reach_of_all_clear(evidence: Evidence) -> str:
    if left_out := len(evidence.given.left_out):
        return f"{words.count(left_out, 'check')} {'was' if left_out == 1 else 'were'} left out; see report.checks."
    has_labels = any(role.is_target and role.role is not Role.UNKNOWN for role in evidence.roles.values())
    ran = evidence.scan.step is not None and evidence.scan.step.tried
    other = evidence.given.against
    whole = other is not None and other.scan.finished and other.scan.state.all() and not other.plan.cut
    subjects = [
        ("labels", "labels (none were recognised)", has_labels),
        ("the model", "the model (pass step=)", ran),
        ("leaks", "leaks (only a part of the other split was read)" if other else "leaks (pass against=)", whole),
    ]
    checked = words.listed(["loading", "collation", "values", *(name for name, _, done in subjects if done)])
    left = " or ".join(name for _, name, done in subjects if not done)
    return f"Checked {checked}{f', but not {left}' if left else ''}; report.checks lists each check."


def _failure_verdict(scan: Scan, failure: Failure, past: bool) -> str:
    place = "" if failure.position is None else f" at position {failure.position}"
    cause = f": {failure.cause}" if failure.cause else ""
    rank, number = scan.rank_of(failure.batch)
    if (in_loop := batch_in_loop(scan, failure.batch)) != number:
        place = f", as the loader reads batch {number} ahead{place and f', and that fails{place}'}"
    whose = "" if rank is None else f" of rank {rank}"
    return f"Batch {in_loop}{whose} {'failed' if past else 'will fail'}{place}{cause}."


def findings_verdict(evidence: Evidence, findings: list[Finding]) -> str:
    """For an epoch in which no batch fails."""
    scan = evidence.scan
    worst = [finding for finding in findings if finding.fails]
    if worst:
        more = f" {words.count(len(worst) - 1, 'more finding')}." if len(worst) > 1 else ""
        lead = "The next epoch runs, but another can fail:" if worst[0].severity == "error" else "Nothing raises, but"
        if scan.is_spread:
            lead = "The epoch can fail:" if worst[0].severity == "error" else "No sample that was read raises, but"
        elif not scan.finished or scan.plan.cut:
            lead = "No batch has failed so far, but"
        return f"{lead} {worst[0].headline}.{more}"
    known = sum(finding.known and finding.severity != "note" for finding in findings)
    counts = [(known, "known finding"), (len(findings) - known, "note")]
    notes = "".join(f" {words.sentence(words.count(*each))}" for each in counts if each[0])
    gaps = " Some could not be fully measured." if any(scan.unmeasured()) else ""
    slow = [scan.index(row) for row in sorted(scan.confirmation.slow)]
    delay = f" But loading is slow at {words.indices(slow)}." if slow else ""
    return f"No {'new ' * bool(known)}fault found in {_scope(evidence)}.{delay}{gaps}{notes}"


def _scope(evidence: Evidence) -> str:
    scan, read = evidence.scan, words.count(evidence.read, evidence.setup.terms.unit)
    total = max(evidence.setup.length or 0, len(scan.state))
    some = words.out_of(evidence.read, total, scan.setup.terms.unit) if total > evidence.read else read
    if not scan.finished:
        return f"the {read} read so far"
    return f"{some}, spread over the dataset" if scan.is_spread else f"the first {some}" if scan.plan.cut else read


def _coverage(evidence: Evidence, failure: Failure | None, past: bool) -> Iterator[str]:
    scan, plan, setup, unit = evidence.scan, evidence.plan, evidence.setup, evidence.setup.terms.unit
    checked = int(np.count_nonzero(scan.batches.state[: plan.epoch_batches]))
    failing = sum(not failed.fault.ends_epoch_quietly for failed in scan.epoch_faults().values())
    length, drawn = (None, evidence.read) if setup.stream else (setup.length, len(plan.draws))
    total = "" if length is None or plan.keys.kind == "other" else f" of {max(length, len(plan.keys)):,}"
    read = f"{evidence.read:,}{total} samples" if total else words.count(evidence.read, unit)
    batches = f" in {words.count(checked, 'batch')}" * (unit != "batch")
    failures = f", of which {failing:,} {'fails' if failing == 1 else 'fail'}" * bool(failing)
    yield f"Read {read}." if scan.is_spread else f"Read {read}{batches}{failures}."
    if scan.is_spread:
        yield "Other samples may have faults too. To read them all, run nbh.diagnose(loader)."
    if not scan.finished:
        yield "The scan did not finish, so an earlier batch may fail too, and suspects may not have been read again."
        if not setup.stream:
            yield "To go on from here, run nbh.diagnose(loader, resume=report)."
    if scan.sweep.breakdown:
        yield words.sentence(f"Some batches were not read, because a reading process failed: {scan.sweep.breakdown}")
    if plan.cut and not plan.only_extras:
        limit = words.count(drawn, unit)
        yield f"Stopped at the limit of {limit}, before the {setup.terms.ordered_by} ended; limit= sets it."
    elif scan.finished and not setup.stream and not scan.is_spread:
        if extra := int(np.count_nonzero(~scan.in_batches(np.ones(plan.epoch_batches, bool)))):
            yield f"The count includes {words.count(extra, 'sample')} that this epoch leaves out."
        if total and len(plan.keys) < (setup.length or 0) and not plan.fault:
            yield "The sampler does not draw the other samples."
    if setup.ranks > 1 and not is_our_rank():
        yield (
            f"The batches are one rank's share of {setup.ranks}. To see what all ranks get together, pass a function "
            f"that makes the loader: nbh.diagnose(make_loader, ranks={setup.ranks})."
        )
    if unit == "batch":
        yield "The stream makes its own batches, so each index counts batches, and each was checked as a whole."
    if setup.stream and scan.faults:
        yield "A stream usually cannot go on after a failure, so later samples may not have been read."
    if failure and not past and plan.order in _ORDER_CAVEATS:
        yield _ORDER_CAVEATS[plan.order]
    if failure and not setup.in_order:
        yield "With in_order=False, batches may arrive in another order."
    if scan.sweep.other_draws and not scan.is_spread:
        yield (
            "The samples are random, and were read side by side with other draws than the next epoch's, which may "
            f"meet a rare fault that these did not. workers={max(setup.num_workers, 1)} gives the very same draws."
        )
    elif scan.randomness.is_random:
        yield "The samples are random, so another epoch may meet a fault that this one did not."
    if setup.num_workers:
        tried = scan.trial is not None and (scan.trial.batches or scan.trial.fault)
        yield (
            "The loader's real workers were tried on its first batches."
            if tried
            else "The loader's real workers were not tried."
        )
    if step := scan.step:
        yield f"The step was run on {words.count(step.tried, 'batch')}, and the model is as it was."
    if step and step.unsteady:
        yield (
            f"On {words.count(step.unsteady, 'batch')} it failed only once earlier steps had changed the model, as "
            "with a learning rate that is too high or gradients that are NaN."
        )
    dominant = None if failure else timing_of(scan).dominant  # speed can wait until the loader works
    if dominant and dominant[0] != "reading" and dominant[1] > SLOW_STEP_SECONDS:
        yield f"Most of the loader's time goes into {dominant[0]}; report.timing has the figures."
    if slow := scan.confirmation.slow:
        listed = [f"{evidence.index(row)} ({duration(seconds)})" for row, seconds in slow.items()]
        yield f"Slowest to load, far behind the rest: {words.listed(listed)}."
    for measure, field, rows, fault in scan.unmeasured():
        yield (
            f"The measure {measure!r} failed on {words.named(field)} at "
            f"{words.and_more(evidence.index(rows[0]), len(rows))} ({fault}), so its checks did not cover that."
        )
    for name, fault in sorted(scan.failed_measures.items()):
        yield f"The measure {name!r} failed ({fault}), so its checks did not cover that."
    yield from sorted(scan.limits)


def loop_for(scan: Scan, batch: int) -> str:
    """The `for` line that unpacks such a batch, with a comment on how to reach a field."""
    if not (anatomy := scan.batches.anatomy(batch)):
        return ""
    if _is_list_of_samples(scan, batch):
        return f"for batch in loader:  # a {anatomy[0].form.type} of samples; then batch[0]"
    line, family, inner = _loop_line(anatomy), anatomy[0].form.family, [part for part in anatomy if part.depth == 1]
    if family == "mapping" and inner:
        key = max(inner, key=lambda part: np.prod(part.form.shape) * part.form.is_array).key
        return f"{line}  # then batch[{key if key.isdigit() else repr(key)}]"
    if family in ("namedtuple", "dataclass", "instance") and inner and not keyword.iskeyword(inner[0].key):
        return f"{line}  # then batch.{inner[0].key}"
    return line


def _is_list_of_samples(scan: Scan, batch: int) -> bool:
    """As with `collate_fn=list`. Its length is then the batch size, and the last batch would not unpack."""
    (whole, *parts), rows = scan.batches.anatomy(batch), scan.plan.rows_of(batch)
    if not scan.setup.collate or whole.form.family != "sequence" or whole.form.shape[:1] != (len(rows),):
        return False
    paths = {part: (part.field or "").partition("/") for part in parts}
    first = {inner or None: part.form for part, (item, _, inner) in paths.items() if item == "0"}
    held = {field: scan.columns[field] for field in first if field in scan.columns}
    return None in held and all(first[field] in map(column.form, rows) for field, column in held.items())


def _loop_line(anatomy: Anatomy) -> str:
    whole, items = anatomy[0].form, sum(part.depth == 1 for part in anatomy)
    if whole.family == "sequence" and 0 < items <= 6 and items == whole.shape[0]:
        names = {1: "(x,)", 2: "x, y"}.get(items, ", ".join("abcdef"[:items]))
        return f"for {names} in loader:"
    return "for x in loader:" if whole.is_array else "for batch in loader:"


def timing_of(scan: Scan) -> Timing:
    draws = scan.plan.epoch_draws
    each = scan.batches.collate_seconds / scan.batches.collated_samples if scan.batches.collated_samples else 0.0
    rows = np.argpartition(-scan.seconds, range(min(5, len(scan.seconds))))[:5].tolist() if len(scan.seconds) else []
    slowest = tuple((scan.index(row), float(scan.seconds[row])) for row in rows if scan.state[row])
    reading = float(scan.seconds[draws].sum(dtype=np.float64))
    transforms = tuple((name, share * reading) for name, share in scan.confirmation.shares.items())
    return Timing(reading, each * len(draws), slowest, transforms)

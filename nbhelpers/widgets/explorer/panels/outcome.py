"""What the loop gets for a batch: the collated batch as a tree, or the error."""

from nbhelpers.model.findings import Failure
from nbhelpers.model.records import Anatomy, State
from nbhelpers.plots.markup import quiet, shortened
from nbhelpers.report.html import text
from nbhelpers.report.results import Results
from nbhelpers.report.text import MAX_PARTS
from nbhelpers.report.verdict import loop_for
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.panels.markup import heading


def outcome_html(cursor: Cursor) -> str:
    results, batch = cursor.results, cursor.batch
    failure, count = results.summary.failure, results.batches.count
    at_end = not count or batch == count - 1
    # When the sampler raises, the failure has no batch of its own, so it is shown below the last one.
    after = batch_html(results, failure.batch) if failure and failure.batch >= count and at_end else ""
    if batch is not None:
        return batch_html(results, batch) + after
    if cursor.row is not None and not after:
        return heading("In no batch") + quiet("This epoch leaves the sample out, but another may draw it.")
    return after or heading("No batches") + quiet("A loop over this loader ends at once.")


def batch_html(results: Results, batch: int) -> str:
    if failure := results.batches.failure_of(batch):
        return _failure_html(results, failure)
    if results.scan.batches.state[batch] == State.UNREAD:
        return heading(_name(results, batch)) + quiet("The scan has not reached this batch.")
    anatomy = results.scan.batches.anatomy(batch)
    loop = f'<pre class="nbx-loop">{text(loop_for(results.scan, batch))}</pre>'
    return heading(_name(results, batch), "as the loop gets it") + _tree(anatomy) + loop


def _name(results: Results, batch: int) -> str:
    rank, number = results.scan.rank_of(batch)
    return f"Batch {number:,}" + ("" if rank is None else f" of rank {rank}")


def _failure_html(results: Results, failure: Failure) -> str:
    fault = results.scan.batches.faults.get(failure.batch)
    title, meaning = f"{_name(results, failure.batch)} fails", failure.meaning
    if fault and fault.fault.ends_epoch_quietly:
        title, meaning = f"The epoch ends at batch {failure.batch:,}", "The loop takes this for the end of the data."
    where = f"\n\nin {shortened(fault.fault.where, 240)}" if fault and fault.fault.where else ""
    error = f'<pre class="nbx-fault nbx-error">{shortened(failure.error, 480)}{where}</pre>'
    return heading(title, "what the loop meets") + error + (f"<p>{text(meaning)}</p>" if meaning else "")


def _tree(anatomy: Anatomy) -> str:
    lines = [
        f'<span style="padding-left:{min(part.depth, 6)}em">{shortened(part.key, 24) if part.depth else "batch"}</span>'
        f"<span>{text(f'{part.form.type} ' if part.form.is_array else '')}{text(part.form)}</span>"
        for part in anatomy[:MAX_PARTS]
    ]
    more = quiet(f"and {len(anatomy) - MAX_PARTS} more") if len(anatomy) > MAX_PARTS else ""
    return f'<div class="nbx-tree">{"".join(lines)}</div>{more}'

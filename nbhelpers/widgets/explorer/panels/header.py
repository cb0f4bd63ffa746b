"""The top of the explorer: the verdict, the scan's progress, and the epoch as a strip."""

from nbhelpers.model import words
from nbhelpers.plots.markup import tooltip
from nbhelpers.plots.strip import MOST_CELLS, STATUS_WORDS, Cell, cells_by_rank, cells_of
from nbhelpers.report.batches import BatchStatus
from nbhelpers.report.html import MARKS, text
from nbhelpers.report.results import Results
from nbhelpers.scan.scanner import Scanner
from nbhelpers.widgets.explorer.panels.markup import button

_RUN_OUT = '<i class="nbx-run-out" title="This rank has run out of batches"></i>'
_STAGES = {
    "planning": "Working out the epoch's order",
    "probing": "Reading the first samples",
    "waiting": "Reading writes to disk, so it waits until no cell is running",
    "reading": "Reading",
    "confirming": "Reading the suspects again",
    "drawing samples again": "Reading a few samples several times",
    "trying the workers": "Trying the loader's workers",
}


def verdict_html(results: Results | None, scanning: bool) -> str:
    if results is None:
        tone, verdict = ("busy", "Scanning the loader…") if scanning else ("error", "The scan could not be done.")
    else:
        tone, verdict = results.summary.tone, results.summary.verdict
        tone = "busy" if scanning and tone == "partial" else tone
    mark = f'<span class="nbx-mark" aria-hidden="true">{MARKS.get(tone, MARKS["partial"])}</span>'
    return f'<div class="nbx-verdict nbx-{tone}" role="status">{mark}<strong>{text(verdict)}</strong></div>'


def alert_html(message: str) -> str:
    close = button("Dismiss", "dismiss", 0, "nbx-chip")
    return f'<div class="nbx-fault nbx-error" role="alert"><span>{MARKS["error"]} {text(message)}</span>{close}</div>'


def progress_html(scanner: Scanner | None, lead: str = "", stop: str = "stop") -> str:
    """`stop` is the action of its button."""
    value = state = ""
    if scanner:
        read, planned = scanner.progress
        value = f' value="{read}" max="{planned}"' if planned and scanner.stage == "reading" else ""
        stage = _STAGES.get(scanner.stage, scanner.stage.capitalize())
        stage = f"Waiting for {awaited}" if (awaited := scanner.awaited) else stage
        state = f"{stage}: {read:,}{f' of {planned:,}' if planned else ''} samples read"
    control = button("Stop", stop, 0, "nbx-stop nbx-button")
    return f'<div class="nbx-working">{control}<progress{value}></progress><span>{lead}{text(state)}</span></div>'


def strip_html(results: Results, current: int | None = None, *, clickable: bool = True) -> str:
    if results.scan.ranks:
        return _ranks_html(results, current, clickable)
    if results.batches.count < 2:
        return ""
    cells = cells_of(results, MOST_CELLS if clickable else MOST_CELLS // 2)
    drawn = "".join(_cell(cell, current, cell.worst if clickable else -1) for cell in cells)
    legend = _legend(results, cells[0].end)
    return f'<div class="nbx-cells" role="img" aria-label="The state of each batch">{drawn}</div>{legend}'


def _ranks_html(results: Results, current: int | None, clickable: bool) -> str:
    """A row of batches for each rank. A rank that runs out first has a shorter row."""
    rows, (rank_here, here) = cells_by_rank(results, MOST_CELLS // 2), results.scan.rank_of(current or 0)
    longest, lines = max(map(len, rows)), []
    for rank, (share, cells) in enumerate(zip(results.scan.ranks, rows, strict=True)):
        marked = here if rank == rank_here and current is not None else None
        drawn = "".join(_cell(cell, marked, share.batches[cell.worst] if clickable else -1) for cell in cells)
        lines.append(
            f'<span>rank {rank}</span><div class="nbx-cells" role="img" aria-label="The batches of rank {rank}">'
            f"{drawn}{_RUN_OUT * (longest - len(cells))}</div><span>{words.count(len(share.batches), 'batch')}</span>"
        )
    return f'<div class="nbx-ranks">{"".join(lines)}</div>'


def _cell(cell: Cell, current: int | None, goes_to: int) -> str:
    """A click goes to that batch of the scan, unless it is negative."""
    here = " nbx-here" if current is not None and cell.start <= current < cell.end else ""
    hint = f"batch {cell.worst:,}: {STATUS_WORDS[cell.status]}"
    if cell.end - cell.start > 1:
        hint = f"batches {cell.start:,} to {cell.end - 1:,}; {hint}"
    act = f' data-act="batch" data-arg="{goes_to}"' if goes_to >= 0 else ""
    return f'<i class="nbx-{cell.status.name.lower()}{here}"{act}{tooltip(hint)}></i>'


def _legend(results: Results, width: int) -> str:
    names = {
        BatchStatus.FAILS: "failing",
        BatchStatus.SUSPECT: "with a culprit",
        BatchStatus.FINE: "fine",
        BatchStatus.UNREAD: "not read",
    }
    keys = [
        f'<span><i class="nbx-{status.name.lower()}"></i>{count:,} {name}</span>'
        for status, name in names.items()
        if (count := int((results.batches.status == status).sum()))
    ]
    total = words.count(results.batches.count, "batch")
    scale = f", {width:,} to a cell" if width > 1 else ""
    return f'<div class="nbx-legend"><span>{total}{scale}</span>{"".join(keys)}</div>'

"""The tabs, and the controls that step through the epoch."""

from nbhelpers.report.html import attribute
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.panels.markup import button

_ICONS = {
    "first": "M2 2h2v8H2zM10 2v8L4 6z",
    "previous": "M8.5 1.5 4 6l4.5 4.5-1.2 1.2L1.6 6 7.3.3z",
    "play": "M3 1v10l8-5z",
    "pause": "M2 2h3v8H2zM7 2h3v8H7z",
    "next": "M3.5 1.5 8 6l-4.5 4.5 1.2 1.2L10.4 6 4.7.3z",
    "last": "M8 2h2v8H8zM2 2v8l6-4z",
}


def tabs_html(cursor: Cursor) -> str:
    if not cursor.results.scan.state.any():
        return ""
    culprits, shown = int(cursor.results.samples.blamed.sum()), cursor.listing.tab if cursor.listing else "batches"
    labels = {"batches": "Batches", "culprits": f"Culprits <small>{culprits:,}</small>", "dataset": "Dataset"}
    return "".join(
        button(label, "tab", tab, "nbx-tab", pressed=tab == shown)
        for tab, label in labels.items()
        if culprits or tab != "culprits"
    )


def controls_html(cursor: Cursor, playing: bool) -> str:
    results = cursor.results
    if not len(results.scan.state):
        return ""
    at_start, at_end = (not results.batches.count or cursor.batch == end for end in (0, results.batches.count - 1))
    steps = [
        _icon("first", "first", "First batch", at_start),
        _icon("previous", "previous", "Previous batch", at_start),
        _icon("pause" if playing else "play", "play", "Pause" if playing else "Play up to a failure", at_end),
        _icon("next", "next", "Next batch", at_end),
        _icon("last", "last", "Last batch", at_end),
    ]
    failures = [
        button(
            f"{name.capitalize()} failure",
            f"{name}_failure",
            classes=f"nbx-{name}_failure nbx-button",
            hint=f"The nearest {side} batch that fails or holds a culprit",
            disabled=cursor.nearest_bad_batch(direction) is None,
        )
        for name, side, direction in (("previous", "earlier", -1), ("next", "later", 1))
    ]
    has_others = any(cursor.nearest_bad_batch(direction) is not None for direction in (-1, 1))
    rank, batch = (None, None) if cursor.batch is None else results.scan.rank_of(cursor.batch)
    whose = "" if rank is None else f"rank {rank}, "
    index = None if cursor.row is None else results.scan.index(cursor.row)
    return (
        f'<div class="nbx-group"{f" data-playing={cursor.batch or 0}" * playing}>{"".join(steps)}</div>'
        f'<div class="nbx-group">{"".join(failures) * has_others}</div>'
        f'<div class="nbx-entries">{_entry("batch", batch, whose)}{_entry("index", index)}</div>'
    )


def _icon(icon: str, act: str, name: str, disabled: bool) -> str:
    picture = f'<svg viewBox="0 0 12 12" aria-hidden="true"><path d="{_ICONS[icon]}"/></svg>'
    return button(picture, act, 0, f"nbx-{act} nbx-button", name, label=name, disabled=disabled)


def _entry(name: str, value: object, lead: str = "") -> str:
    shown = attribute("" if value is None else str(value))
    return f'<label class="nbx-{name}-entry">{lead}{name} <input data-act="typed_{name}" value="{shown}"></label>'

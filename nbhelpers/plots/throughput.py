"""The speed and the memory of each worker setting that `tune` has measured."""

import pandas as pd

from nbhelpers.model import words
from nbhelpers.plots.canvas import InlineFigure


def throughput(table: pd.DataFrame) -> InlineFigure:
    figure = InlineFigure(figsize=(8, 0.9 + 0.32 * len(table)), layout="constrained")
    speed, memory = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    colours = ["#2f9e55" if chosen else "#9aa7b1" for chosen in table["chosen"]]
    panels = (speed, "samples_per_second", "samples per second"), (memory, "memory_mb", "the workers' memory, MB")
    for ax, column, label in panels:
        ax.bar_label(ax.barh(range(len(table)), table[column].fillna(0), color=colours), fmt="{:,.0f}", padding=3)
        ax.set(xlabel=label, xticks=[], xmargin=0.25)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    speed.set_yticks(range(len(table)), [_name(row) for row in table.itertuples()])
    speed.invert_yaxis()
    return figure


def _name(row: "pd.Series") -> str:
    if not row.num_workers:
        return "no workers"
    workers = words.count(row.num_workers, "worker")
    return f"{workers}, prefetch {row.prefetch_factor}" + (", persistent" if row.persistent_workers else "")

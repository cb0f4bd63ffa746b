"""How much of an epoch is padding, under each way of batching."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from nbhelpers.fixes import compare_padding
from nbhelpers.plots.canvas import canvas


def padding_waste(sizes: Any, batch_size: int | None = None, *, seed: int = 0, ax: Axes | None = None) -> Figure:
    """Draw a bar for each strategy. `sizes` is the table from `compare_padding`, or the lengths or shapes for it."""
    if isinstance(sizes, pd.DataFrame) and "waste" in sizes:
        table = sizes
    elif batch_size is None:
        raise TypeError("Give a batch_size with the lengths, or pass the table from nbh.fixes.compare_padding.")
    else:
        table = compare_padding(sizes, batch_size, seed=seed)
    figure, ax = canvas(ax, (7, 1.2 + 0.4 * len(table)))
    bars = ax.barh(range(len(table)), table["waste"], color="#4477aa")
    notes = [
        f"{waste:.1%}" + (f", loses {cropped:.1%}" if cropped else "")
        for waste, cropped in zip(table["waste"], table["cropped"], strict=True)
    ]
    ax.bar_label(bars, notes, padding=3)
    ax.set_yticks(range(len(table)), [str(name) for name in table.index], parse_math=False)
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.4, -0.6), xlabel="share of the cells served that are padding")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.spines[["top", "right"]].set_visible(False)
    return figure

"""What `tune` returns."""

import os
import textwrap
from typing import TYPE_CHECKING, Any

from nbhelpers.api.tuning.search import GAIN, Measured, with_setting
from nbhelpers.fixes.naming import name_of, renamed
from nbhelpers.report.html import attribute, data_url, framed, text
from nbhelpers.report.text import printable
from nbhelpers.scan.workers.throughput import Setting

if TYPE_CHECKING:
    import pandas as pd

    from nbhelpers.plots.canvas import InlineFigure


class Tuning:
    """The settings that were measured, and the best of them as `loader` and as `code` to paste."""

    def __init__(self, loader: Any, measured: list[Measured], current: Setting, notes: list[str]) -> None:
        self._measured, self._best = measured, _best_of(measured, current)
        self._notes = [*notes, *_costs(current, self._best)]
        changes = {name: value for name, value in self._best._asdict().items() if value != getattr(current, name)}
        changes = changes if self._best.num_workers or not changes else {"num_workers": 0}
        written = ", ".join(f"{name}={value}" for name, value in changes.items())
        self.loader = with_setting(loader, **changes) if changes else loader
        code = f"from nbhelpers import fixes\nloader = fixes.rebuild(loader, {written})"
        self.code = renamed(code, name_of(loader)) if changes else ""
        speeds = {each.setting: each.samples_per_second for each in measured}
        if changes:
            self.verdict = f"With {written}, loading is {speeds[self._best] / speeds[current]:.1f} times as fast."
        else:
            self.verdict = "Keep the loader as it is" + (": nothing was clearly faster." if len(measured) > 1 else ".")

    @property
    def table(self) -> "pd.DataFrame":
        """One row for each setting. The speed is over an epoch, and the memory is what the workers add."""
        import pandas as pd

        rows = [
            (*setting, round(speed, 1), round(size / 1e6, 0), setting == self._best)
            for setting, speed, size in self._measured
        ]
        table = pd.DataFrame(rows, columns=[*Setting._fields, "samples_per_second", "memory_mb", "chosen"])
        return table.astype({"prefetch_factor": "Int64"})

    def plot(self) -> "InlineFigure":
        from nbhelpers.plots.throughput import throughput  # imported here so that headless use does not load matplotlib

        return throughput(self.table)

    def __repr__(self) -> str:
        table = self.table.to_string(index=False) if self._measured else ""
        parts = [self.verdict, table, *(textwrap.fill(note, 100) for note in self._notes), self.code]
        return printable("\n\n".join(filter(None, parts)))

    def _repr_html_(self) -> str:
        parts = [f'<p class="nbh-verdict nbh-ok"><strong>{text(self.verdict)}</strong></p>']
        if self._measured:
            described = attribute(f"Samples per second and memory for each setting. {self.verdict}")
            table = self.table.astype({"prefetch_factor": "string"}).fillna("")
            parts += [table.to_html(index=False, border=0)]
            parts += [f'<img src="{data_url(self.plot()._repr_png_())}" alt="{described}">']
        parts += [f"<p>{text(note)}</p>" for note in self._notes]
        return framed("".join(parts) + (f"<pre>{text(self.code)}</pre>" if self.code else ""))


def _best_of(measured: list[Measured], current: Setting) -> Setting:
    """Of those that are about as fast as the fastest: the user's own, or else the plainest."""
    fastest = max((each.samples_per_second for each in measured), default=0)
    good = [each.setting for each in measured if each.samples_per_second * GAIN >= fastest]
    return current if current in good or not good else min(good, key=lambda each: (each[0], each[2], each[1] or 0))


def _costs(current: Setting, best: Setting) -> list[str]:
    costs = ["This is loading alone. Training gains only if it now waits for its batches."] if best != current else []
    if best != current and best.num_workers > (os.cpu_count() or 1):
        costs.append("torch will warn of more workers than cores. Here that does no harm, since they mostly wait.")
    if best.persistent_workers and not current.persistent_workers:
        costs.append("Persistent workers do not see changes that you make to the dataset between epochs.")
    return costs

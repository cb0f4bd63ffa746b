"""Makes figures without pyplot, so that drawing leaves pyplot's state alone."""

import io
import textwrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nbhelpers.report.text import printable


class InlineFigure(Figure):
    """IPython draws a plain Figure only once pyplot's inline backend has started. This one draws itself."""

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, bytes], dict[str, dict[str, str]]]:
        titles = [self.get_suptitle(), *(ax.get_title(side) for ax in self.axes for side in ("left", "center"))]
        alt = "; ".join(" ".join(title.split()) for title in titles if title)
        return {"image/png": self._repr_png_()}, {"image/png": {"alt": alt}}

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Around axes of a fixed aspect, the layout may leave titles and captions beyond the figure's edge."""
        options.setdefault("bbox_inches", "tight")
        super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def canvas(ax: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
    if ax is None:
        ax = InlineFigure(figsize=size, layout="constrained").add_subplot()
    return ax.figure.figure, ax  # the axes may be in a subfigure


def explain(figure: Figure, ax: Axes, problem: str) -> Figure:
    ax.set_axis_off()
    ax.text(0.5, 0.5, textwrap.fill(problem, 44), ha="center", va="center", transform=ax.transAxes)
    return figure


def wrapped(text: str, width: int, lines: int = 3) -> str:
    """Users' text, fit for a title. Draw it with `parse_math=False`."""
    parts = [line for part in printable(text).splitlines() for line in textwrap.wrap(part, width)]
    return "\n".join(parts[:lines]) + (" ..." if len(parts) > lines else "")

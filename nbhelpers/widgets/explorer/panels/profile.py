"""The dataset tab: how each measurement is spread in each group, and the controls of a listing."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from nbhelpers.model import words
from nbhelpers.plots.groups import can_group, groups_by
from nbhelpers.plots.histograms import BINS, Histogram, histogram_of
from nbhelpers.plots.markup import field_name, quiet, shortened
from nbhelpers.plots.measurements import READ_TIME, Measurement, measurements_of
from nbhelpers.report.columns import HEADS, worst_columns
from nbhelpers.report.html import text
from nbhelpers.report.results import Results
from nbhelpers.widgets.explorer.listing import Listing
from nbhelpers.widgets.explorer.panels.markup import button, heading, menu

MOST_NAMED = 10
MOST_MEASUREMENTS = 200
MOST_COLUMNS = 16
CARDS = 6
"""Shown at first, and added by each click on "more"."""
NONE = -1
"""In place of the number of a measurement, a group or a bar."""


class Profile:
    """The histograms of one `Results`. A click names a bar by the numbers of its measurement, group and bin."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self._histograms: dict[int, Histogram] = {}
        self._grouped: dict[str, Histogram] = {}

    @cached_property
    def measurements(self) -> list[Measurement]:
        return measurements_of(self.results)[:MOST_MEASUREMENTS]

    @cached_property
    def groupings(self) -> dict[str, Measurement]:
        return {each.title: each for each in self.measurements if can_group(each)}

    def _groups(self, title: str) -> Histogram | None:
        if title in self.groupings and title not in self._grouped:
            self._grouped[title] = groups_by(self.results, self.groupings[title])
        return self._grouped.get(title)

    @cached_property
    def _columns(self) -> str:
        shown, total = worst_columns(self.results, MOST_COLUMNS)
        if not shown:
            return ""
        shares = {"missing": [each.missing for each in shown], "drift": [each.drift for each in shown]}
        kept = [place for place, name in enumerate(HEADS) if np.nansum(shares.get(name, 1))]
        one_field = len({each.field for each in shown}) == 1
        kept = kept[one_field:]
        head, body = "".join(f"<th>{HEADS[place]}</th>" for place in kept), ""
        for line, each in enumerate(shown):
            cells = [shortened(cell, 24) for cell in each.cells()]
            for name, values in shares.items():
                cells[HEADS.index(name)] += f'<i style="width:{60 * np.nan_to_num(values[line]):.0f}%"></i>'
            body += f"<tr>{''.join(f'<td>{cells[place]}</td>' for place in kept)}</tr>"
        asides = [f"{len(shown)} of {total:,}; report.columns has all"] * (total > len(shown))
        asides += ["drift from the other split: 0 is alike, 1 is apart"] * (HEADS.index("drift") in kept)
        title = heading("Columns" + f" of {field_name(shown[0].field)}" * one_field, "; ".join(asides))
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        return f'{title}<div class="nbx-table-columns">{table}</div>'

    def _menu(self, label: str, act: str, neither: str, offered: Container[str], chosen: str) -> str:
        titles = {number: each.title for number, each in enumerate(self.measurements) if each.title in offered}
        return menu(label, act, {NONE: neither, **titles}, next((n for n in titles if titles[n] == chosen), NONE))

    def _histogram(self, number: int) -> Histogram:
        if number not in self._histograms:
            measurement = self.measurements[number]
            most_named = BINS if measurement.categories else MOST_NAMED
            self._histograms[number] = histogram_of(measurement, most_named, ~self.results.samples.blamed)
        return self._histograms[number]

    def chosen(self, listing: Listing, grouping: str, bar: str) -> Listing:
        """The samples in a bar or a group. A second click on it gives all of them again."""
        if bar == listing.bar:
            return replace(listing, unsorted=Listing.whole(self.results, "dataset").unsorted, where="", bar="")
        number, group, place = map(int, bar.split())
        tests = [(groups, group)] if group != NONE and (groups := self._groups(grouping)) else []
        tests += [(self._histogram(number), place)] if place != NONE else []
        rows = np.flatnonzero(np.all([histogram.bars == wanted for histogram, wanted in tests], axis=0))
        where = " and ".join(f"{histogram.title} is {histogram.labels[wanted]}" for histogram, wanted in tests)
        return replace(listing, unsorted=rows, where=f"where {where}", bar=bar)

    def html(self, listing: Listing, grouping: str, most: int) -> str:
        cards: list[str] = []
        more = ""
        for number, measurement in enumerate(self.measurements):
            if len(cards) == most:
                more = button("More measurements", "more", 0, "nbx-chip")
                break
            histogram = self._histogram(number)
            is_offered = measurement.name != READ_TIME or most > CARDS
            if len(histogram.labels) > 1 and histogram.title != grouping and is_offered:
                cards.append(self._card(number, self._groups(grouping), listing.bar))
        groups = self._menu("group by", "group", "nothing", self.groupings, grouping) if self.groupings else ""
        alike = [
            f"{words.named(field)} is {form}"
            for field, form in self.results.fields.usual_forms.items()
            if form.shape and self.results.scan.columns[field].where(form.__eq__)[self.results.scan.fine].all()
        ]
        same = quiet(f"In every sample that loads, {words.listed(alike, 4)}.") if alike else "<span></span>"
        spreads = f'<div class="nbx-spreads">{"".join(cards)}</div>'
        title = heading("Profile", groups) if cards or groups else ""
        return f'{self._columns}{title}{spreads}<div class="nbx-chips">{same}{more}</div>'

    def _card(self, number: int, groups: Histogram | None, chosen: str) -> str:
        histogram, lines = self._histogram(number), []
        for group, name in enumerate(groups.labels) if groups else [(NONE, "")]:
            inside = groups.bars == group if groups else np.ones(len(histogram.bars), bool)
            if groups:
                arg = f"{number} {group} {NONE}"
                hint = f"{groups.title} {name}: {words.count(int(inside.sum()), 'sample')}"
                label = f"{shortened(name, 12)} <small>{inside.sum():,}</small>"
                lines.append(button(label, "bar", arg, "nbx-name", hint, pressed=arg == chosen))
            spread = replace(histogram, bars=histogram.bars[inside], blamed=self.results.samples.blamed[inside])
            lines.append(f'<div class="nbx-spread">{"".join(_bars(spread, f"{number} {group}", name, chosen))}</div>')
        lines.append(_axis(histogram))
        caption = f"<figcaption>{shortened(histogram.title, 48)}</figcaption>"
        classes = f"nbx-grouped{' nbx-dense' * (len(groups.labels) > MOST_NAMED)}" if groups else ""
        return f'<figure class="{classes}">{caption}{"".join(lines)}</figure>'

    def listing_html(self, listing: Listing) -> str:
        noun = "culprit" if listing.tab == "culprits" else "sample"
        title = text(f"{words.count(len(listing.rows), noun)} {listing.where}")
        clear = button("Show all", "tab", listing.tab, "nbx-chip") if listing.where else ""
        unsorted = "worst first" if listing.tab == "culprits" else "index"
        titles = {each.title for each in self.measurements}
        orders = self._menu("sort by", "sort", unsorted, titles, listing.order.title if listing.order else "")
        direction = button("highest first" if listing.descending else "lowest first", "reverse", 0, "nbx-chip")
        return heading(f"{title} {clear}", orders + direction * bool(listing.order))


def _axis(histogram: Histogram) -> str:
    named = not histogram.ends and len(histogram.labels) <= MOST_NAMED
    first, last = histogram.labels[0], histogram.labels[-1]
    ticks = [shortened(tick, 24) for tick in (histogram.labels if named else histogram.ends or (first, last))]
    if histogram.outer[0]:
        ticks[0] = f"{text(first)} // {ticks[0]}"
    if histogram.outer[1]:
        ticks[-1] = f"{ticks[-1]} // {text(last)}"
    return f'<div class="nbx-axis{" nbx-named" * named}">{"".join(f"<span>{tick}</span>" for tick in ticks)}</div>'


def _bars(histogram: Histogram, prefix: str, group: str, chosen: str) -> Iterator[str]:
    """Each group is scaled to its own tallest bar, so that small groups compare with large ones."""
    for place, (label, count) in enumerate(zip(histogram.labels, histogram.counts, strict=True)):
        if (place == 1 and histogram.outer[0]) or (place == len(histogram.labels) - 1 and histogram.outer[1]):
            yield '<b class="nbx-break" title="The axis is broken here"></b>'
        arg, hint = f"{prefix} {place}", f"{histogram.title} {label}: {words.count(count, 'sample')}"
        hint += f" in group {group}" * bool(group)
        bar = f'<i style="height:{100 * count / max(*histogram.counts, 1):.0f}%"></i>'
        classes = "nbx-bin nbx-odd" if histogram.marked[place] else "nbx-bin"
        yield button(bar, "bar", arg, classes, hint, label=hint, pressed=arg == chosen) if count else "<b></b>"

"""Choose a sheet's column of scan names and its column of labels."""

from nbhelpers.ct.labels.join import Join, ScanNames
from nbhelpers.ct.labels.sheet import LABEL_HEADINGS, Sheet
from nbhelpers.ct.stored import listed

_REMEDY = "Choose the column that names the scans with name_column=..., or remove the other."


def choose_columns(sheet: Sheet, scans: ScanNames, names: str | None, labels: str | None) -> tuple[int, int]:
    """The two columns' positions. `names` and `labels` are the headings that the caller asked for, if any."""
    if labels:
        label_columns = [_only(sheet, sheet.headed(labels), f"has no single column {labels!r}", "label_column")]
    else:
        label_columns = next(filter(None, map(sheet.headed, LABEL_HEADINGS)), [])
    if names:
        name_column = _only(sheet, sheet.headed(names), f"has no single column {names!r}", "name_column")
    else:
        name_column = _name_column(sheet, scans, [k for k in sheet.filled_columns if k not in label_columns])
    if not label_columns:
        others = [k for k in sheet.filled_columns if k != name_column and not sheet.is_headed_as_row_number(k)]
        label_columns = [k for k in others if not sheet.is_row_number(k)] or others
    if not label_columns:
        raise ValueError(
            f"{sheet.path} has no labels: beside {sheet.describe(name_column)}, no column could hold them."
        )
    return name_column, _only(sheet, label_columns, "has several columns that could be the label", "label_column")


def _only(sheet: Sheet, columns: list[int], problem: str, option: str) -> int:
    if len(columns) != 1:
        headings = listed([repr(heading) for heading in sheet.headings], 12) or "missing"
        raise ValueError(f"{sheet.path} {problem}. Its headings are {headings}. Choose one with {option}=...")
    return columns[0]


def _name_column(sheet: Sheet, scans: ScanNames, columns: list[int]) -> int:
    joins = {k: found[0] for k in columns if (found := scans.joins(row.cell(k) for row in sheet.rows))}
    if not joins:
        raise ValueError(f"No name in {sheet.path} matches a scan. The scans are called {listed(scans.names)}.")
    candidates = _candidates(sheet, joins)
    best = max(candidates, key=lambda k: joins[k].strength)
    for other in (k for k in columns if k != best):
        if other in joins and not _disagree(sheet, scans, best, other, joins):
            continue
        if other in candidates and _is_rival(sheet, best, other, joins):
            raise ValueError(
                f"{sheet.path}: {sheet.describe(best)} and {sheet.describe(other)} could both number the scans, "
                f"and they disagree. {_REMEDY}"
            )
        looks_like_names = sheet.is_headed_as_names(other) and _is_distinct(sheet, other)
        if joins[best].by_number and looks_like_names and _may_be_no_id(sheet, best, other in joins):
            raise ValueError(
                f"{sheet.path}: {sheet.describe(best)} fits the scans best, but it may only number the rows, and "
                f"{sheet.describe(other)} hold the real names. The scans are called {listed(scans.names)}. {_REMEDY}"
            )
    return best


def _candidates(sheet: Sheet, joins: dict[int, Join]) -> list[int]:
    """Row numbers, ages and grades fit numbered scans too, so they give way to text or to a heading like `patient`."""
    likely = [k for k, join in joins.items() if sheet.is_headed_as_names(k) or not join.by_number]
    return [k for k in joins if k in likely or not any(_fits_half_as_well(joins[each], joins[k]) for each in likely)]


def _fits_half_as_well(join: Join, other: Join) -> bool:
    return 2 * len(join.places) >= len(other.places)


def _may_be_no_id(sheet: Sheet, column: int, other_fits_too: bool) -> bool:
    if not sheet.is_headed_as_names(column):
        return other_fits_too or sheet.is_row_number(column)
    # Databases call their row number `id`.
    return other_fits_too and sheet.heading(column).casefold() == "id" and sheet.counts_rows(column)


def _is_distinct(sheet: Sheet, column: int) -> bool:
    """Whether a column's values differ enough to be ids, unlike a site's or a series number's."""
    return 2 * len({row.cell(column) for row in sheet.rows}) > len(sheet.rows)


def _is_rival(sheet: Sheet, best: int, other: int, joins: dict[int, Join]) -> bool:
    """Row numbers fit every numbered scan, so they beat the real ids as soon as one of those is mistyped."""
    if joins[other].strength == joins[best].strength:
        return True
    plausible = _is_distinct(sheet, other) and 2 * joins[other].unique_names >= joins[best].unique_names
    return plausible and joins[best].by_number and (sheet.counts_rows(best) or sheet.is_row_number(best))


def _disagree(sheet: Sheet, scans: ScanNames, one: int, other: int, joins: dict[int, Join]) -> bool:
    """Whether the two columns send any scan to different rows."""
    pairs = {(scans.resolve(row.cell(one)), scans.resolve(row.cell(other))) for row in sheet.rows}
    return any(
        (name, joins[other].scans[index]) not in pairs
        for index, name in joins[one].scans.items()
        if index in joins[other].scans
    )

"""A volume's slices are shuffled, stacked in the order of their file names, or reversed."""

from collections.abc import Iterator, Mapping

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.hidden_values import first_input
from nbhelpers.checks.ct.loaded import AS_LOADED, scans_of
from nbhelpers.checks.ct.measures import HU
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.labels.targets import Suspects
from nbhelpers.ct.slice_order import MIN_SIDE, Order, order_of, slice_axis, thumbnail
from nbhelpers.measure.base import Measure
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Form, Value
from nbhelpers.model.roles import Role

MIN_SCANS = 8
MIN_LIKENESS, MIN_ASYMMETRY = 0.5, 0.05
_SORT = "Sort DICOM files by position, as nbh.read_volume does."


class SliceOrder(Measure):
    name = "slice order"
    columns = np.dtype([("order", "u1", (1,)), ("thumbnail", "f2", (4, 4, 4))])

    def applies_to(self, field: Field, form: Form) -> bool:
        sides = sorted(size for size in form.shape if size != 1)
        return len(sides) == 3 and sides[0] >= 8 and sides[1] >= MIN_SIDE

    def of(self, array: np.ndarray) -> tuple[list[Order], np.ndarray]:
        return [order_of(array.squeeze())], thumbnail(array.squeeze())


SLICE_ORDER = SliceOrder()


def find(evidence: Evidence) -> Iterator[Finding]:
    loaded = {row: scan for row, scan in scans_of(evidence).items() if scan.order}
    evidence.require(loaded or any(_volumes(evidence)), "No field holds volumes of one channel.")
    orders = np.array([scan.order for scan in loaded.values()])
    as_loaded = np.array(list(loaded))[_wrong(orders, any(scan.hu for scan in loaded.values()))]
    served = list(suspects_in(evidence))
    # A random crop may hide the fault in the served volume, so the loaded one is asked first.
    if len(as_loaded):
        served = [each for each in served if each.aspect != "slice order"]
        message = _out_of_order(evidence, as_loaded[0], loaded[int(as_loaded[0])].order)
        field = first_input(evidence)
        if len(as_loaded) > len(scans_of(evidence)) / 2:
            yield Finding("values", "warning", message, _SORT, field=field, headline="the slices are out of order")
        else:
            remedy, predicate = f"{_SORT} Or {words.skip(as_loaded)}.", "has its slices out of order"
            yield evidence.blame(
                "values", "warning", as_loaded, predicate, message, remedy, field=field, repair=actions.Skip()
            )
    for suspects in served:
        row = suspects.rows[0]
        if suspects.aspect == "slice order":
            order = evidence.scan.columns[suspects.field].by_measure[SLICE_ORDER.name]["order"][row, 0]
            message = _out_of_order(evidence, row, order)
            yield suspects.finding(evidence, "warning", "has its slices out of order", message, _SORT, "values")
        elif len(evidence.scan.confirmed(suspects.topic, suspects.rows)):  # a random flip is no fault
            message = f"At {evidence.index(row)}, the volume resembles the others only once its slices are reversed."
            remedy = f"{_SORT} Instance numbers may run either way. Turn NIfTI files to one orientation."
            yield suspects.finding(evidence, "warning", "seems to be reversed", message, remedy, "values")


def _out_of_order(evidence: Evidence, row: int, order: int) -> str:
    by_name = " They fit together once a sort by file name is undone, which puts 10 before 2."
    message = f"At {evidence.index(row)}, neighbouring slices are far apart in the body."
    return message + by_name if order == Order.BY_NAME else message


def _volumes(evidence: Evidence) -> Iterator[tuple[Field, np.ndarray, np.ndarray]]:
    for field, _ in targets.fields_with(evidence, Role.VOLUME):
        rows, results = targets.results_of(evidence.scan, field, SLICE_ORDER)
        if len(rows):
            yield field, rows, results


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    for field, rows, results in _volumes(evidence):
        orders, hu = results["order"][:, 0], evidence.scan.columns[field].results(HU)
        if (wrong := _wrong(orders, hu is not None and bool(hu["code"].any()))).any():
            yield _suspects("slice order", field, rows, wrong)
        axis = slice_axis(tuple(size for size in evidence.scan.columns[field].commonest().shape if size != 1))
        if (usual := _usual_asymmetry(results["thumbnail"][~wrong], axis)) is not None:
            is_reversed = (_likeness(results["thumbnail"], axis, usual) < -MIN_LIKENESS) & ~wrong
            if is_reversed.any():
                yield _suspects("reversed slices", field, rows, is_reversed, axis, usual)


def _suspects(
    aspect: str, field: Field, rows: np.ndarray, odd: np.ndarray, axis: int = 0, usual: np.ndarray | None = None
) -> Suspects:
    def shows_in(reading: Mapping[Field, Value]) -> bool:
        if (result := reading[field].results.get(SLICE_ORDER.name)) is None:
            return False
        if usual is None:
            return Order(int(result["order"][0])).is_wrong
        return bool(_likeness(result["thumbnail"][None], axis, usual)[0] < 0)

    return Suspects(aspect, field, rows[odd], len(rows), shows_in, (SLICE_ORDER,))


def _wrong(orders: np.ndarray, is_ct: bool) -> np.ndarray:
    """Channels and feature maps have no order, so unless it is CT, most volumes must show that they are stacks."""
    is_stack = is_ct or np.isin(orders, (Order.SMOOTH, Order.BY_NAME)).sum() > len(orders) / 2
    return np.isin(orders, (Order.SHUFFLED, Order.BY_NAME)) & is_stack


def _asymmetry(thumbnails: np.ndarray, axis: int) -> np.ndarray:
    """For each volume, a vector that changes its sign when this axis is reversed."""
    return (thumbnails.astype(float) - np.flip(thumbnails, axis + 1)).reshape(len(thumbnails), -1)


def _likeness(thumbnails: np.ndarray, axis: int, usual: np.ndarray) -> np.ndarray:
    """1 for the usual asymmetry and -1 for its reverse. It is near 0 for another one, or a much weaker one."""
    own = _asymmetry(thumbnails, axis)
    return own @ usual / np.maximum(np.linalg.norm(own, axis=1), np.linalg.norm(usual)) / np.linalg.norm(usual)


def _usual_asymmetry(thumbnails: np.ndarray, axis: int) -> np.ndarray | None:
    """None unless the volumes show the same anatomy: most run one way, and the few others clearly the other way."""
    if len(thumbnails) < MIN_SCANS:
        return None
    usual = np.median(_asymmetry(thumbnails, axis), axis=0)
    if usual.std() < MIN_ASYMMETRY:
        return None
    likeness = _likeness(thumbnails, axis, usual)
    is_clear = (likeness > MIN_LIKENESS).mean() >= 0.75 and (np.abs(likeness) > MIN_LIKENESS).mean() >= 0.85
    # Patches, or a patient off centre, turn gradually from one way to the other, and so leave no gap.
    has_gap = not ((likeness >= -MIN_LIKENESS) & (likeness < 0.1)).any()
    return usual if is_clear and has_gap else None


CHECK = Check(
    "slice_order",
    "slices that are shuffled, sorted by name or reversed",
    Stage.UNITS,
    find,
    kinds=("values",),
    measures=[SLICE_ORDER, AS_LOADED, HU],
    rereads=targets.rereading(suspects_in),
)

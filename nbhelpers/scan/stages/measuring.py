"""Decides from the pilot's samples what the sweep has to measure."""

import itertools

import numpy as np

from nbhelpers.loaders.keys import Keys
from nbhelpers.measure.as_loaded import LoadObserver
from nbhelpers.measure.base import Observer
from nbhelpers.measure.plan import MeasurePlan, outline
from nbhelpers.measure.statistics import RANGE
from nbhelpers.scan.chunk import Chunk
from nbhelpers.scan.columns import Column
from nbhelpers.scan.files.fingerprints import sizes_would_collide
from nbhelpers.scan.needs import Needs
from nbhelpers.scan.pilot import LEAST_IN_A_PILOT
from nbhelpers.scan.plan import ENDLESS_LIMIT, Plan
from nbhelpers.scan.table import Scan


def measure_plan(chunk: Chunk | None, scan: Scan, needs: Needs) -> MeasurePlan:
    """`chunk` holds the pilot's measurements. If it has too few samples, everything is measured."""
    if chunk is None or len(chunk.rows) - len(chunk.faults) < LEAST_IN_A_PILOT:
        return MeasurePlan(needs.measures)
    rows = np.arange(len(chunk.rows))
    measured = Scan(scan.setup, Plan(Keys(rows), rows, np.array([0, len(rows)]), 1))
    measured.absorb(chunk)
    roles = {
        (name, outline(measured.columns[name].commonest())): found.role
        for name, found in needs.roles(measured).items()
        if _shows_its_role(measured.columns[name])
    }
    measures = [
        each
        for each in needs.measures
        if not isinstance(each, Observer) or each.is_needed([*itertools.chain(*measured.observations(each).values())])
    ]
    for observer in [each for each in measures if isinstance(each, LoadObserver)]:
        records = [*itertools.chain(*measured.observations(observer).values())]
        spared = observer.stands_in_for(records, int(measured.fine.sum()))
        measures = [each for each in measures if each not in spared]
    return MeasurePlan(measures, roles, sizes_would_collide(measured.files, len(scan.state) or ENDLESS_LIMIT))


def _shows_its_role(column: Column) -> bool:
    """Not if most samples are constant, since an empty mask looks like a blank picture."""
    ranges = column.results(RANGE)
    return ranges is not None and bool(np.mean(ranges["low"] < ranges["high"]) >= 0.5)

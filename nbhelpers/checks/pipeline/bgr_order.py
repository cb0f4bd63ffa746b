"""OpenCV reads pictures as BGR, and they reach a normalisation with the statistics of RGB in that order."""

from collections.abc import Iterator, Mapping

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import Audited, Read, audit_of
from nbhelpers.checks.pipeline.audit.recipes import STATISTICS
from nbhelpers.checks.pipeline.shared import example, most, pipeline_check
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws

MIN_TINT, MIN_READS = 0.03, 3


def channel_order(records: Mapping[int, Audited]) -> str:
    """As served: "BGR", "RGB", or empty where no reader has told."""
    reads = [read for record in records.values() for read in record.reads]
    keeps = [read.file_tint * _tint(read) > 0 for read in reads if read.file_tint and abs(read.file_tint) > MIN_TINT]
    if len(keeps) >= MIN_READS:
        return _vote(keeps, "BGR", "RGB")
    tints = [(read.effects[0].before, _tint(read)) for read in reads if read.effects and read.file_tint is None]
    keeps = [loaded.tint * tint > 0 for loaded, tint in tints if loaded.is_rgb and abs(loaded.tint) > MIN_TINT]
    return _vote(keeps, "RGB", "BGR") if len(keeps) >= MIN_READS else ""


def _vote(keeps_order: list[bool], as_loaded: str, swapped: str) -> str:
    share = np.mean(keeps_order)
    return as_loaded if share >= 0.8 else swapped if share <= 0.2 else ""


def _tint(read: Read) -> float:
    """Before normalising, which shifts each channel by another amount."""
    for place, effect in enumerate(read.effects):
        if len(effect.gain) == 3 and np.ptp(effect.statistics[0]) > 0.01 * abs(effect.statistics[0][0]):
            return effect.before.tint * (-1) ** sum(each.reverses_channels for each in read.effects[place:])
    if read.recipe and len(read.recipe.gain) == 3:
        pixels = (np.array(read.served.means) - read.recipe.offset) / read.recipe.gain
        return float(pixels[0] - pixels[2])
    return read.served.tint


def _statistics(read: Read) -> tuple[str, str]:
    """The step that normalises with known statistics of RGB, and their name."""
    for effect in (effect for effect in read.effects if len(effect.gain) == 3):
        for name, (mean, _) in STATISTICS.items():
            if len(mean) == 3 and any(np.allclose(effect.statistics[0] / top, mean, atol=0.003) for top in (1, 255)):
                return effect.name, name
    return "", read.recipe.statistics if read.recipe and len(read.recipe.gain) == 3 else ""


def find(evidence: Evidence) -> Iterator[Finding]:
    subject, records = audit_of(evidence)
    order = channel_order(records)
    evidence.require(order, "No reader has told the order of the channels.")
    found = {row: known for row, record in records.items() if (known := _statistics(record.reads[0]))[1]}
    if order == "BGR" and most(found.values(), len(records), 0.5):
        row, (step, name) = next(iter(found.items()))
        if records[row].reads[0].file_tint is None:
            cause = "The pictures are loaded as RGB, but are BGR"
            remedy = "take out the step that reverses the channels"
        else:
            cause = "OpenCV reads the pictures as BGR, and they are still in that order"
            remedy = "convert after reading: image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)"
        yield Finding(
            "values",
            "note",
            f"{cause} when {step or 'the dataset'} normalises them with the statistics of {name}, which are for RGB. "
            "Weights that were trained on RGB then see red and blue swapped.",
            f"Unless your model wants BGR, {remedy}.",
            field=subject.picture,
            headline=f"the pictures{words.in_field(subject.picture)} are BGR, and their statistics RGB",
            details=(example(evidence, ShowDraws(row)),),
            highlight=ShowDraws(row),
        )


CHECK = pipeline_check("bgr_order", "OpenCV's BGR order with statistics for RGB", "values", Stage.SURPRISES, find)

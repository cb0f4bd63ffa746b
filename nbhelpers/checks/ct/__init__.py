"""The subject of CT scans."""

from nbhelpers.checks.ct import answers
from nbhelpers.checks.ct.measures import HU
from nbhelpers.checks.subjects import Subject, checks_in

SUBJECT = Subject(
    checks_in(__name__),
    dataset_at=answers.folder_of_scans,
    background=answers.air_if_in_hu,
    scans=answers.scans,
    sources=answers.series,
    measurements=answers.spacings,
    coded_measures=[HU.name],
    needs_viewer=answers.is_ct,
    with_geometry=answers.with_spacing,
)

"""Pairs the fields of two splits."""

from nbhelpers.checks.evidence import Evidence, NotRun
from nbhelpers.loaders.adapters import is_metadata
from nbhelpers.model.records import Field


def other_split(evidence: Evidence) -> Evidence:
    if (other := evidence.given.against) is None:
        raise NotRun("No against= was given.")
    evidence.require(evidence.scan.fine.any() and other.scan.fine.any(), "No sample of one split could be read.")
    return other


def fields_by_name(evidence: Evidence) -> dict[Field, Field]:
    """A training sample may be a list of crops, each with the fields of a validation sample. The first crop counts."""
    columns = evidence.scan.columns
    items = [column.commonest().family for name, column in columns.items() if name and column.parent is None]
    is_crops = columns[None].commonest().family == "sequence" and set(items) == {"mapping"}
    fields = [field for field in evidence.roles if not is_metadata(field or "")]
    if not is_crops:
        return {field: field for field in fields}
    return {field[2:]: field for field in fields if field and field.startswith("0/")}


def shared_fields(evidence: Evidence, other: Evidence) -> list[tuple[Field, Field]]:
    ours, theirs = fields_by_name(evidence), fields_by_name(other)
    pairs = [(field, theirs[name]) for name, field in ours.items() if name in theirs]
    if not pairs and (None in ours) != (None in theirs):  # one split has only inputs
        return [(next(iter(ours.values())), next(iter(theirs.values())))] if ours and theirs else []
    return pairs

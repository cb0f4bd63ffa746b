"""Pairs the fields of two splits."""

from nbhelpers.checks.evidence import Evidence, NotRun
from nbhelpers.loaders.adapters import is_metadata
from nbhelpers.model.records import Field
from nbhelpers.model.roles import SIGNALS

MIN_FIXED_CROPS = 5
"""As `FiveCrop` gives. Fewer pictures that are not random are different inputs, such as a stereo pair."""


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


def views_of(evidence: Evidence) -> list[Field]:
    """The pictures or sounds of a sample, if there is one, or if they can be several views or crops of one."""
    roles, scan = evidence.roles, evidence.scan
    views = [field for field in fields_by_name(evidence).values() if roles[field].role in SIGNALS]
    forms = [scan.columns[field].commonest() for field in views]
    are_alike = len({(form.dtype, len(form.shape), min(form.shape)) for form in forms if min(form.shape) <= 4}) <= 1
    return (
        views if are_alike and (len(views) == 1 or len(views) >= MIN_FIXED_CROPS or scan.randomness.is_random) else []
    )


def differ_in_views(evidence: Evidence, other: Evidence) -> bool:
    """As in contrastive training, which takes two views of a picture where validation takes one."""
    ours, theirs = views_of(evidence), views_of(other)
    return bool(ours and theirs and len(ours) != len(theirs))


def _beside_views(evidence: Evidence) -> dict[Field, Field]:
    """Further views push the later items of a tuple along, so those are numbered anew."""
    views = views_of(evidence)
    rest = {name: field for name, field in fields_by_name(evidence).items() if field not in views}
    places = sorted({int(first) for name in rest if (first := (name or "").partition("/")[0]).isdigit()})

    def renumbered(name: Field) -> Field:
        first, slash, inner = (name or "").partition("/")
        return f"{places.index(int(first))}{slash}{inner}" if first.isdigit() else name

    return {None: views[0]} | {renumbered(name): field for name, field in rest.items()}


def shared_fields(evidence: Evidence, other: Evidence) -> list[tuple[Field, Field]]:
    ours, theirs = map(_beside_views if differ_in_views(evidence, other) else fields_by_name, (evidence, other))
    pairs = [(field, theirs[name]) for name, field in ours.items() if name in theirs]
    if not pairs and (None in ours) != (None in theirs):  # one split has only inputs
        return [(next(iter(ours.values())), next(iter(theirs.values())))] if ours and theirs else []
    return pairs

"""Which of a culprit's files to name. What was observed comes first, and what is inferred is marked as such."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath

from nbhelpers.model.file_names import Content, FileName, content_of
from nbhelpers.model.records import Field, Origin
from nbhelpers.model.roles import SIGNALS, Role, Roles
from nbhelpers.scan.files.own import OwnFiles

_ANNOTATION = re.compile(r"mask|label|lbl|seg|annot|trimap|class|truth|manual|(?<![a-z])gt(?![a-z]{1,3}\b)")
_ANNOTATION_WORD = re.compile(r"masks?|labels?(t[rs])?|lbl|segs?|segmentation\w*|annot\w*|trimaps?|gt|gtfine|manual\d*")
_WORD = re.compile(r"[a-z]+")


def narrowed(origin: Origin, own: OwnFiles, row: int, field: Field, roles: Callable[[], Roles]) -> Origin:
    """The origin with the file at fault as its path, or with no path if that file is not known."""
    scan, files = own.scan, origin.files
    caught = scan.caught.get(row)
    fault = scan.faults.get(row) or (caught.fault if caught and (caught.damaged or field is None) else None)
    suspects = own.only_in_failures(row) if row in scan.faults and own.table else []
    if fault and fault.file:
        path, inferred = fault.file, fault.kind != "raise"
    elif row in scan.confirmation.odd_files:
        path, inferred = scan.confirmation.odd_files[row], False
    elif len(suspects) == 1:
        path, inferred = str(suspects[0]), False
    elif len(files) > 1 and (path := _file_of(field, roles(), files)):
        inferred = True
    else:
        # A read that fails may have been about to open another file.
        several = len(files) > 1 or (row in scan.faults and not origin.inferred and own.usual_count > 1)
        return (
            replace(origin, path="", names=_names_without_files(origin)) if several and origin.path in files else origin
        )
    files = files if path in files else (*files, path)
    return replace(origin, path=path, names=_names_without_files(origin), files=files, inferred=inferred)


def is_annotation(name: FileName) -> bool:
    """By its suffix, its name or its folder's name."""
    path = PurePath(str(name).lower())
    return content_of(path.name) == Content.TEXT or any(
        map(_ANNOTATION_WORD.fullmatch, re.split(r"[\W_]", "/".join(path.parts[-2:])))
    )


def _names_without_files(origin: Origin) -> tuple[tuple[str, str], ...]:
    return tuple(name for name in origin.names if name[1] not in origin.files)


def _file_of(field: Field, roles: Roles, files: tuple[str, ...]) -> str:
    """From the field's name and role, and the files' names. Empty unless just one file fits."""
    if field is None or field not in roles:
        return ""
    shared = set.intersection(*(set(_WORD.findall(file.lower())) for file in files))
    own_words = {file: " ".join(word for word in _WORD.findall(file.lower()) if word not in shared) for file in files}
    key = field.rpartition("/")[2].lower()
    named = [file for file in files if len(key) > 1 and key.isidentifier() and key in own_words[file]]
    if len(named) == 1:
        return named[0]
    texts = [file for file in files if content_of(file) == Content.TEXT]
    arrays = [file for file in files if file not in texts]
    annotations = [file for file in arrays if _ANNOTATION.search(own_words[file])]
    # Each crop in a list of crops has the same input.
    inputs = {(name or "").lstrip("0123456789") or name for name, each in roles.items() if each.role in SIGNALS}
    role = roles[field].role
    if role == Role.MASK:
        fitting = annotations
    elif role in SIGNALS and len(inputs) == 1:
        fitting = [file for file in arrays if file not in annotations]
    else:
        fitting = texts if role in (Role.BOXES, Role.CLASS, Role.TOKENS) else []
    return fitting[0] if len(fitting) == 1 else ""

"""The files that each row was seen to read."""

import numpy as np

from nbhelpers.report.storage.archive import Archive, require
from nbhelpers.scan.files.table import ENTRY, MAX_FILES, NAMES_PER_BLOCK, FileChunk, FileTable, decoded, packed


def dump_files(archive: Archive, table: FileTable) -> bool:
    """Returns whether there were any."""
    if table:
        archive.put_array("files/spans", table.spans, "<i8")
        archive.put_array("files/entries", table.entries, ENTRY)
        archive.put_array("files/names", np.frombuffer(b"".join(table.name_blocks()), np.uint8), "u1")
    return bool(table)


def load_files(archive: Archive, rows: int) -> FileTable:
    spans, entries = archive.take_array("files/spans", "<i8"), archive.take_array("files/entries", ENTRY)
    starts, counts = np.divmod(spans, MAX_FILES + 1)
    within = (starts >= 0).all() and (starts + counts <= len(entries)).all() and counts.sum() <= len(entries)
    require(len(spans) <= rows and within, "a row's files are out of range")
    text = archive.take_array("files/names", "u1")
    ends = np.flatnonzero(text == 0)[1::2] + 1
    require(len(ends) == len(entries) and ends[-1:].tolist() == [len(text)], "a file has no name")
    pieces = np.split(text, ends[NAMES_PER_BLOCK - 1 : -1 : NAMES_PER_BLOCK])
    blocks = [block for piece in pieces for block in packed(decoded(piece.tobytes()))]
    table = FileTable()
    table.absorb(FileChunk(np.zeros(0, np.int32), np.zeros(0, np.int32), entries, blocks))
    table.spans = spans
    return table

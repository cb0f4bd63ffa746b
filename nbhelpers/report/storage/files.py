"""The files that each row was seen to read."""

import numpy as np

from nbhelpers.report.storage.archive import Reader, Writer, require
from nbhelpers.scan.files.table import ENTRY, MAX_FILES, NAMES_PER_BLOCK, FileChunk, FileTable, decoded, packed


def dump_files(writer: Writer, table: FileTable) -> bool:
    """Returns whether there were any."""
    if table:
        writer.array("files/spans", table.spans, "<i8")
        writer.array("files/entries", table.entries, ENTRY)
        writer.array("files/names", np.frombuffer(b"".join(table.name_blocks()), np.uint8), "u1")
    return bool(table)


def load_files(reader: Reader, rows: int) -> FileTable:
    spans, entries = reader.array("files/spans.npy", "<i8"), reader.array("files/entries.npy", ENTRY)
    starts, counts = np.divmod(spans, MAX_FILES + 1)
    within = (starts >= 0).all() and (starts + counts <= len(entries)).all() and counts.sum() <= len(entries)
    require(len(spans) <= rows and within, "a row's files are out of range")
    text = reader.array("files/names.npy", "u1")
    ends = np.flatnonzero(text == 0)[1::2] + 1
    require(len(ends) == len(entries) and ends[-1:].tolist() == [len(text)], "a file has no name")
    pieces = np.split(text, ends[NAMES_PER_BLOCK - 1 : -1 : NAMES_PER_BLOCK])
    blocks = [block for piece in pieces for block in packed(decoded(piece.tobytes()))]
    table = FileTable()
    table.absorb(FileChunk(np.zeros(0, np.int32), np.zeros(0, np.int32), entries, blocks))
    table.spans = spans
    return table

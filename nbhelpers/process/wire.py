"""Messages from a child. A large array travels in pieces, straight into its own memory, which saves two copies."""

import pickle
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

PIECE_BYTES = 2**17


def send(connection: Connection, message: Any) -> None:
    large: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if (view := buffer.raw()).nbytes <= PIECE_BYTES:
            return True
        large.append(view)
        return False

    body = pickle.dumps(message, 5, buffer_callback=stays_inside)
    connection.send((body, [view.nbytes for view in large]))
    for view in large:
        for start in range(0, view.nbytes, PIECE_BYTES):
            connection.send_bytes(view[start : start + PIECE_BYTES])


def receive(connection: Connection) -> Any:
    body, sizes = connection.recv()
    large = [np.empty(size, np.uint8).data for size in sizes]
    for buffer in large:
        for start in range(0, len(buffer), PIECE_BYTES):
            connection.recv_bytes_into(buffer, start)
    return pickle.loads(body, buffers=large)

"""Keeps a stream from connecting to a server that may hand out each item only once, as a queue does."""

import contextlib
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

from nbhelpers.model.file_names import Content, content_of
from nbhelpers.process import status
from nbhelpers.process.jobs import WRITE, Slot, Write
from nbhelpers.process.patching import LibraryPatches

_CONNECTING = (
    ("socket", "socket.connect"),
    ("socket", "socket.connect_ex"),
    ("socket", "socket.accept"),
    # These connect in native code.
    ("zmq", "Socket.connect"),
    ("zmq", "Socket.bind"),
    ("confluent_kafka", "Consumer.subscribe"),
    ("grpc", "insecure_channel"),
    ("grpc", "secure_channel"),
    ("psycopg", "connect"),
    ("psycopg2", "connect"),
)
_FILE_LIBRARIES = ("datasets", "fsspec", "huggingface_hub", "litdata", "smart_open", "streaming", "webdataset")
_URL_PATH = re.compile(r"(?:\w+://[^/]*)?([^?#]*)")


@contextlib.contextmanager
def refusing_servers(slot: Slot) -> Iterator[None]:
    """A connection that is not for downloading a file is refused, and reported through the slot."""
    reading_thread = threading.get_ident()

    def guarded(connect: Any) -> Any:
        def guard(*arguments: Any, **named: Any) -> Any:
            is_the_streams = status.is_child() or threading.get_ident() == reading_thread
            if is_the_streams and not _is_downloading():
                slot[WRITE] = Write.SERVER
                raise SystemExit  # a loop that retries catches Exception
            return connect(*arguments, **named)

        return guard

    with LibraryPatches((module, function, guarded) for module, function in _CONNECTING):
        yield


def _is_downloading() -> bool:
    """Whether a library for remote files is connecting, or an HTTP client whose `url` ends like a data file."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        url = _URL_PATH.match(str(frame.f_locals.get("url", "")))
        is_file = url is not None and content_of(url[1]) != Content.UNKNOWN
        if is_file or frame.f_globals.get("__name__", "").partition(".")[0] in _FILE_LIBRARIES:
            return True
    return False

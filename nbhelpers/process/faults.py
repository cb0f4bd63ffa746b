"""Turns exceptions, exit codes and stack dumps into `Fault` records."""

import linecache
import re
import signal
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

from nbhelpers.model.records import Fault
from nbhelpers.model.records.faults import PINNING

MAX_MESSAGE = 600
MAX_CAUSES = 16
_PACKAGE = Path(__file__).parent.parent
_NOT_THE_USERS = (sysconfig.get_path("stdlib"), str(_PACKAGE), "<frozen")
_DUMPED_FRAME = re.compile(r'File "(.*)", line (\d+),? in (\S+)')
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")
_NOTEBOOK_CELL = re.compile(r"ipykernel_\d+|^<")


def fault_of(error: BaseException) -> Fault:
    """MONAI, for one, raises "applying transform ..." from the error that says what is wrong, so that is added."""
    fault, root = _own_fault(error), error
    for _ in range(MAX_CAUSES):
        root = root.__cause__ or root
    cause = _own_fault(root) if root is not error else fault
    if cause.message in fault.message:
        return fault
    return fault._replace(message=f"{fault.message}, caused by {cause}", where=cause.where or fault.where)


def _own_fault(error: BaseException) -> Fault:
    frames = [
        (frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    try:
        message = str(error).strip()
    except Exception:  # the exception's own __str__ is broken
        message = ""
    pinning = "in pin memory thread" in message or any(Path(file).name == "pin_memory.py" for file, _, _ in frames)
    if "Original Traceback" in message:  # relayed from a worker, with its whole traceback as the message
        frames = _frames_in(message)
        message = message.rpartition(f"{type(error).__name__}: ")[2]
    message = _ADDRESS.sub(">", message)  # so that the same fault reads the same in every run
    if len(message) > MAX_MESSAGE:
        message = message[:MAX_MESSAGE] + "..."
    return Fault("raise", type(error).__name__, message, PINNING if pinning else _users_line(reversed(frames)))


def crash_of(exit_code: int | None, dump: str) -> Fault:
    if exit_code is not None and -exit_code in list(signal.Signals):
        name = signal.Signals(-exit_code).name
        hint = ", which often means that memory ran out" if name == "SIGKILL" else ""
        return Fault("crash", name, f"the process was killed by {name}{hint}", users_line_in(dump))
    return Fault("crash", "exit", f"the process exited with code {exit_code}", users_line_in(dump))


def hang_of(seconds: float, dump: str) -> Fault:
    """`dump` lists the innermost frame first."""
    frames = _frames_in(dump)
    waits = bool(frames) and Path(frames[0][0]).name in ("threading.py", "queue.py")
    return Fault("hang", "wait" if waits else "hang", f"no answer within {seconds:g} s", _users_line(frames))


def deadlock_of(dump: str) -> Fault:
    hang = hang_of(0, dump)
    message = "it waits for a lock or a thread that can never answer"
    return hang._replace(type="wait" if hang.type == "wait" else "deadlock", message=message)


def users_line_in(dump: str) -> str:
    return _users_line(_frames_in(dump))


def is_users_code(file: str) -> bool:
    in_library = file.startswith(_NOT_THE_USERS) or "site-packages" in file or "dist-packages" in file
    return not in_library and not file.endswith(".pyx")  # a compiled library's frames have relative paths


def _frames_in(text: str) -> list[tuple[str, int, str]]:
    return [(file, int(line), function) for file, line, function in _DUMPED_FRAME.findall(text)]


def _users_line(innermost_first: Iterable[tuple[str, int, str]]) -> str:
    for file, line, function in innermost_first:
        if function == "serve" and file.startswith(str(_PACKAGE)):  # further out is the user's call to diagnose
            break
        if not is_users_code(file):
            continue
        place = function if _NOTEBOOK_CELL.search(file) else f"{function} ({Path(file).name}, line {line})"
        source = linecache.getline(file, line).strip()
        return f"{place}: {source[:160]}" if source else place
    return ""

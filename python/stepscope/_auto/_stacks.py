"""Tells the stack reader which files are not the user's, and where the user's loops are."""

from __future__ import annotations

import os
import sys

from .. import _record
from . import _settings
from ._notes import give_up, note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

Lines = tuple[int, int]

_FRAMEWORKS = ("torch", "jax", "jaxlib", "numpy", "stepscope")
_MOST_PLACES = 1024
_loops: dict[tuple[CodeType, int], Lines | None] = {}


def watch(at_once: bool) -> None:
    """Unless `at_once`, the watchdog waits for the first step."""
    folders = [os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__))]
    folders += [
        os.path.join(folder, name)
        for folder in sys.path
        if folder.endswith("-packages")
        for name in _FRAMEWORKS
    ]
    prefixes = ("<frozen ", *(folder + os.sep for folder in folders))
    threading = sys.modules.get("threading")
    on_main = threading is None or threading.get_ident() == threading.main_thread().ident
    _settings.forget()
    if problem := _record.watch_stacks(prefixes, describe_loops, at_once, on_main):
        note("unavailable.auto_stacks", problem)


def describe_loops() -> tuple[dict[tuple[str, int], Lines], dict[int, str]]:
    """The loop that each frame of the caller is in, by file and line; and the threads' names."""
    try:
        _settings.note()
        threads = list(getattr(sys.modules.get("threading"), "_active", {}).items())
        return _loops_above(sys._getframe(1)), {key: str(thread.name) for key, thread in threads}
    except Exception as error:  # as when the program has a `dis` of its own
        give_up("loops", error)
        return {}, {}


def _loops_above(frame: FrameType | None) -> dict[tuple[str, int], Lines]:
    found = {}
    while frame is not None:
        code = frame.f_code
        if "-packages/" not in code.co_filename:
            if (code, frame.f_lasti) not in _loops and len(_loops) < _MOST_PLACES:
                _loops[code, frame.f_lasti] = loop_around(code, frame.f_lasti)
            if lines := _loops.get((code, frame.f_lasti)):
                found[code.co_filename, frame.f_lineno or 0] = lines
        frame = frame.f_back
    return found


def jumps_around(code: CodeType, offset: int) -> list[tuple[int, int]]:
    """Where each loop around that instruction begins and jumps back, as offsets."""
    import dis

    # From Python 3.12, exception handlers lie after the rest of the code, and jump back into it
    # without being loops.
    entries = getattr(dis.Bytecode(code), "exception_entries", ())
    entries = entries if sys.version_info >= (3, 12) else ()
    handlers = [entry.target for entry in entries]
    first_handler = min(handlers, default=len(code.co_code))
    cold = min((target for target in handlers if target > offset), default=len(code.co_code))

    def goes_on_after_its_try(target: int, source: int) -> bool:
        tries = [(e.target, -e.start) for e in entries if e.start < first_handler]
        own = max((each for each in tries if each[0] <= source), default=None)
        return own is not None and -own[1] < target < first_handler

    jumps = [
        (instruction.argval, instruction.offset)
        for instruction in dis.get_instructions(code)
        if "JUMP" in instruction.opname
        and "NO_INTERRUPT" not in instruction.opname
        and instruction.argval <= offset <= instruction.offset
        and not goes_on_after_its_try(instruction.argval, instruction.offset)
    ]
    return [jump for jump in jumps if jump[1] < cold] or jumps[:1]


def loop_around(code: CodeType, offset: int) -> Lines | None:
    jumps = jumps_around(code, offset)
    if not jumps:
        return None
    first, last = min(jump[0] for jump in jumps), max(jump[1] for jump in jumps)
    lines = [line for start, end, line in code.co_lines() if line and first < end and start <= last]
    return min(lines), max(lines)

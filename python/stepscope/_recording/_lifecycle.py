"""What happens when stepscope is imported, and when the interpreter forks or exits."""

from __future__ import annotations

import atexit
import os
import sys

from .. import _record
from .._util import _patches
from . import _args, _children, _exceptions, _extras, _frameworks, _threads


def on_import() -> None:
    # Loading `_record` has turned a free-threaded interpreter's GIL on, unless that is forbidden.
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        raise ImportError("stepscope needs the GIL, which PYTHON_GIL=0 or -X gil=0 has turned off")
    _record.set_helpers(
        _args.to_json,
        _threads.greet_thread,
        _threads.current_task,
        _extras.on_request,
        _threads.note_group,
    )
    _record.set_census_helper(_extras.take_census)
    atexit.register(_on_exit)
    os.register_at_fork(
        after_in_child=_children.after_fork, after_in_parent=_children.watch_daemon_workers
    )
    os.register_at_fork(before=_threads.note_group)
    if not _is_our_command():
        _extras.ask_for_windows()
    if _children.LINEAGE not in os.environ and (complaint := _patches.complaint()):
        from .._util._warnings import warn

        warn(complaint)
    if sys.version_info >= (3, 12):  # these warn about a fork beside any other thread
        os.register_at_fork(before=_record.pause_threads, after_in_parent=_record.resume_threads)
    is_child = _children.LINEAGE in os.environ
    if _record.enabled():
        _join_recording()
    _frameworks.watch()
    _extras.start_auto(is_child)
    if _record.enabled():
        _join_trackers()


def _join_trackers() -> None:
    try:
        _extras.start_trackers(_extras.trackers_in(None))
    except ValueError as error:
        from .._util._warnings import warn

        warn(f"STEPSCOPE_LOG_TO: {error}")


def _join_recording() -> None:
    if _is_our_command():
        _record.stop("")
        return
    # A child's capture waits for its first event; a main process's shows that it ran.
    if _children.LINEAGE not in os.environ:
        _children.send_courier_with_children()
        _threads.note_versions()
        try:
            _record.start(b"")
        except (OSError, ValueError) as error:
            _record.stop("")
            reason = getattr(error, "strerror", error)
            print(f"stepscope: {reason}. The program goes on unrecorded.", file=sys.stderr)
    _children.mirror_environment()
    _children.watch_exit_if_child()


def _is_our_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":
        return sys.orig_argv[-len(sys.argv)] in ("stepscope", "-mstepscope")
    return os.path.basename(program) == "stepscope"


def _on_exit() -> None:
    _frameworks.at_exit()
    _extras.stop_trackers()
    _extras.end_reading()
    # Without an exception, the recorder stops by itself later, and learns the exit status.
    if not _record.enabled():
        return
    _threads.note_versions()
    _threads.note_group()
    if (error := _exceptions.uncaught()) is not None:
        _exceptions.note_traceback(error)
        exit_code = () if isinstance(error, KeyboardInterrupt) else (1,)
        _record.stop(_exceptions.describe(error), *exit_code)
        _exceptions.keep_death_by_interrupt(error)

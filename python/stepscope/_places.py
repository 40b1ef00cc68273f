"""Answers the recorder's questions about the running thread and task."""

from __future__ import annotations

import _thread
import sys

from . import _record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

_PACKAGES = ("torch", "jax", "numpy")
_task_tracks: MutableMapping[object, int] | None = None


def note_versions() -> None:
    _record.set_property("version.python", sys.version.split()[0])
    for package in _PACKAGES:
        version = getattr(sys.modules.get(package), "__version__", None)
        if isinstance(version, str):
            _record.set_property(f"version.{package}", version)


def greet_thread() -> None:
    """Runs before the first thing that a thread records."""
    # current_thread() would register a thread that Python did not start, for good.
    threading = sys.modules.get("threading")
    thread = getattr(threading, "_active", {}).get(_thread.get_ident())
    if thread:
        _record.name_thread(thread.name)
    note_versions()


def current_task() -> int | None:
    """The running task's track; 0 in a callback of an event loop, and None outside any."""
    global _task_tracks
    asyncio = sys.modules.get("asyncio")
    running_loop = getattr(asyncio, "_get_running_loop", None)  # absent amid its import
    if asyncio is None or running_loop is None or running_loop() is None:
        return None
    task = asyncio.current_task()
    if task is None:
        return 0
    if _task_tracks is None:
        import weakref

        _task_tracks = weakref.WeakKeyDictionary()
    track = _task_tracks.get(task)
    if track is None:
        track = _task_tracks[task] = _record.new_track()
    return track

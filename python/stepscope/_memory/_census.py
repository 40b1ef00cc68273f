"""Gives the engine's walk its roots. Nothing here may run the program's code."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from .. import _record
from ._lines import line_of
from ._readers import reader_for

Root = tuple[str, dict[str, Any]]  # what comes before its variables' names, and those

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHONS = os.path.dirname(os.__file__) + os.sep
_MOST_FRAMES = 2000


def _is_programs(file: object) -> bool:
    return (
        type(file) is str
        and "-packages/" not in file
        and not file.startswith((_OURS, _PYTHONS, "<frozen"))
    )


def _frames() -> Iterator[FrameType]:
    """Of each thread, the outermost first."""
    for innermost in sys._current_frames().values():
        frames: list[FrameType] = []
        frame: FrameType | None = innermost
        while frame is not None and len(frames) < _MOST_FRAMES:
            frames += [frame] * (not frame.f_code.co_filename.startswith(_OURS))
            frame = frame.f_back
        yield from reversed(frames)


def _modules() -> dict[int, Root]:
    found: dict[int, Root] = {}
    for name, module in list(sys.modules.items()):
        if type(name) is str and issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # a lazy module stays unloaded
            found.setdefault(
                id(names), ("" if name in ("__main__", "__mp_main__") else name, names)
            )
    return found


def take(dataset: object) -> bool:
    """In a loader's worker it leaves the libraries alone, as reading a page would copy it."""
    frames, modules = [*_frames()], _modules()
    own_frames = [frame for frame in frames if _is_programs(frame.f_code.co_filename)]
    for frame in own_frames:
        modules.setdefault(id(frame.f_globals), ("", frame.f_globals))
    own: list[Root] = [("", {"self": dataset})] if dataset is not None else []
    own += [root for root in modules.values() if not root[0]]
    own += [("", _record.frame_variables(frame)) for frame in own_frames]
    others: list[Root] = []
    for name, names in modules.values():
        if name and not name.startswith("stepscope"):
            (own if _is_programs(dict.get(names, "__file__")) else others).append((name, names))
    others += [
        (f"{frame.f_code.co_name}.<locals>", _record.frame_variables(frame))
        for frame in frames
        if frame not in own_frames
    ]
    return _record.walk_heap(
        reader_for,
        own,
        others if dataset is None else [],
        [sys.modules, *(names for _, names in modules.values())],
        functools.partial(line_of, [frame.f_code for frame in own_frames], _is_programs),
        sys.getallocatedblocks(),
    )

"""A DataLoader's workers: has each report to its parent, and notes how they end."""

from __future__ import annotations

import json
import multiprocessing
import os
import signal
import weakref
from typing import Any

import torch

from .. import _record
from .._util._oom_kills import OomCounter
from . import _notes
from ._torch import call_after

_MOST_DEATHS = 8
_MOST_FRAMES = 6
_MANY_OBJECTS = 20_000
_MOST_DATASETS = 32

# By pid: its number in its loader, and its process.
_alive: dict[int, tuple[int, weakref.ref[Any]]] = {}
_deaths: list[dict[str, object]] = []
_oom_kills: OomCounter | None = None
_most_objects = 0


def install() -> None:
    iterator = torch.utils.data.dataloader._MultiProcessingDataLoaderIter
    call_after("torch_workers", iterator, "__init__", _note_start)
    call_after("torch_workers", iterator, "_shutdown_workers", _note_end)
    call_after("torch_workers", torch.utils.data._utils.worker.WorkerInfo, "__init__", _in_worker)
    _deaths.clear()


def _in_worker(info: Any) -> None:
    _alive.clear()
    parent = multiprocessing.parent_process()
    fields = getattr(info, "__dict__", None) or {
        name: getattr(info, name, None) for name in ("id", "num_workers", "dataset")
    }
    if parent is not None and parent.pid and type(fields.get("num_workers")) is int:
        dataset = fields.get("dataset") if fields.get("id") == 0 else None  # one stands for all
        _record.report_to_parent(parent.pid, fields["num_workers"], dataset)


def _note_start(iterator: Any) -> None:
    global _oom_kills
    if not _notes.is_on:
        return
    _oom_kills = _oom_kills or OomCounter()
    for number, process in enumerate(vars(iterator).get("_workers", ())):
        if pid := getattr(process, "pid", None):
            _alive[pid] = number, weakref.ref(process)
            if problem := _record.expect_worker(pid):
                _notes.note("unavailable.auto_torch_workers", f"no local socket: {problem}")
    _note_objects(vars(iterator).get("_dataset"))


def _note_objects(dataset: object) -> None:
    """The longest container of Python objects, whose pages a forked worker copies as it reads."""
    global _most_objects
    datasets = [dataset]
    for own in datasets:
        fields = object.__getattribute__(own, "__dict__") if type(own).__dictoffset__ else {}
        parts: list[tuple[str, Any]] = [(f".{key}", item) for key, item in fields.items()]
        parts.insert(0, ("", own))
        for name, value in parts:
            if type(value) in (list, tuple, dict) and len(value) > max(
                _most_objects, _MANY_OBJECTS
            ):
                _most_objects = len(value)
                facts = f"{'self' if name else 'dataset'}{name}\n{len(value)}\n{type(own).__name__}"
                _record.set_property("loader_objects", facts)
            if name in (".dataset", ".datasets") and len(datasets) < _MOST_DATASETS:
                datasets += value[:_MOST_DATASETS] if type(value) is list else [value]


def _note_end(iterator: Any) -> None:
    if _notes is not None and _notes.is_on:  # an iterator may outlive the modules
        for process in vars(iterator).get("_workers", ()):
            _look_at(getattr(process, "_popen", None), is_dismissed=True)


def before_stop() -> None:
    _record.stop_reporting()
    for _, process in [*_alive.values()]:
        _look_at(getattr(process(), "_popen", None), is_dismissed=False)


def _look_at(child: Any, is_dismissed: bool) -> None:
    if child is None or child.pid not in _alive:
        return
    status = child.poll()
    if status is None and not is_dismissed:
        return
    number, _ = _alive.pop(child.pid)
    frames = _record.forget_worker(child.pid)
    if status in (None, 0, -signal.SIGTERM) or len(_deaths) == _MOST_DEATHS:
        return
    folder = os.getcwd() + os.sep
    _deaths.append(
        {
            "worker": number,
            "pid": child.pid,
            "signal": -status if status < 0 else None,
            "exit_code": status if status > 0 else None,
            "out_of_memory": status == -signal.SIGKILL and bool(_oom_kills and _oom_kills.count()),
            "frames": [frame.removeprefix(folder) for frame in frames[:_MOST_FRAMES]],
        }
    )
    _record.set_property("worker_deaths", json.dumps(_deaths))

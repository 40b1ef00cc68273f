"""Records each CUDA out-of-memory error, without changing it."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from typing import Any

import torch

from .. import _record
from .._util import _patches
from .._util._signals import raised_by_handler
from . import _torch_split

_C: Any = torch._C
_MOST_SNAPSHOTS = 4  # a search for the largest batch fails many times on purpose
_PAUSE_PER_CENSUS = 4  # times its length
_LARGE_PART = 0.1  # of the device's memory
_LARGER_BATCH = 1.1

_snapshots = 0
_census_due = 0.0
# By device: the memory that was allocated at the end of an early step, and of the latest.
_levels: dict[int, list[int]] = {}


def note_level(device: int, allocated: int) -> None:
    _levels.setdefault(device, [allocated, allocated])[1] = allocated


@functools.cache
def watch() -> None:
    if hasattr(_C, "_cuda_attach_out_of_memory_observer") and _patches.is_wanted(
        "torch_out_of_memory"
    ):
        # Attaching initialises CUDA, so it waits until the program has.
        torch.cuda._lazy_call(_attach)


def _attach() -> None:
    with contextlib.suppress(RuntimeError):  # other allocators than torch's own have no observers
        _C._cuda_attach_out_of_memory_observer(_observe)


def _observe(device: int, requested: int, limit: int, free: int) -> None:
    if not _record.enabled():
        return
    facts: dict[str, Any] = {
        "device": f"cuda:{device}",
        "requested_bytes": requested,
        "free_bytes": free,
        "limit_bytes": limit,
    }
    try:  # an exception would take the place of the program's
        statistics = _C._cuda_memoryStats(device)
        for name in ("allocated_bytes", "reserved_bytes"):
            facts[name] = statistics[name]["all"]["current"]
        facts |= _explain(device, facts)
        if _snapshots < _MOST_SNAPSHOTS and _C._cuda_isHistoryEnabled():
            facts["snapshot"] = _save_snapshot()
    except Exception as error:
        if raised_by_handler(error):
            raise
        facts["snapshot_error"] = str(error)
    _record.event("out_of_memory", **facts)


def _explain(device: int, facts: dict[str, Any]) -> dict[str, object]:
    global _census_due
    name, used, reserved = facts["device"], facts["allocated_bytes"], facts["reserved_bytes"]
    first, last = _levels.get(device, (0, 0))
    found: dict[str, Any] = {"grown_bytes": max(last - first, 0)}
    if fixed := _torch_split.fixed_parts().get(name):
        found["split"] = _torch_split.split(
            name, fixed, used, reserved, used - found["grown_bytes"]
        )
    if (began := time.monotonic()) >= _census_due:
        found["holders"] = _record.largest_on_devices()
        _census_due = began + _PAUSE_PER_CENSUS * (time.monotonic() - began)
    return {**found, "cause": _cause(device, {**facts, **found})}


def _cause(device: int, facts: dict[str, Any]) -> str:
    """A program may be allowed only a part of the device, and then fails with much of it free."""
    free = min(facts["free_bytes"], max(facts["limit_bytes"] - facts["reserved_bytes"], 0))
    large = _LARGE_PART * facts["limit_bytes"]
    wanted, reserved = facts["requested_bytes"], facts["reserved_bytes"]
    usual = _torch_split.usual_activations.get(facts["device"])
    needed = wanted + facts.get("split", {}).get("activations", 0)
    lacking = wanted - free
    if facts["grown_bytes"] >= max(lacking, large / 2):
        return "growth"
    if reserved - facts["allocated_bytes"] >= max(wanted, large):
        return "fragmentation"
    if facts["limit_bytes"] - free - reserved >= max(lacking, 2 * large):
        return "others_on_device"
    if device not in _levels:
        return "too_large"
    return "large_batch" if needed > _LARGER_BATCH * (usual or large) else "unexplained"


def _save_snapshot() -> str:
    global _snapshots
    _snapshots += 1
    name = f"oom-{os.getpid()}-{os.urandom(4).hex()}.pickle"
    os.makedirs(_record.run_path(), exist_ok=True)
    torch.cuda.memory._dump_snapshot(os.path.join(_record.run_path(), name))
    return name

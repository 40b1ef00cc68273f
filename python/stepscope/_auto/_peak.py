"""Finds a step's peak of memory from readings at the edges of its phases, in the first steps."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

import torch

from .. import _record
from .._util import _patches
from ..frameworks import _torch_split
from ..frameworks._dynamo import keep_out_of
from ._notes import give_up

_MEASURED_STEPS = 2  # the second has the optimizer's state
_MOST_EDGES_IN_STEP = 9  # as accumulating gradients only repeats them
_MOST_IDLE_EDGES = 2000  # with no update; the program only infers, or updates by hand
_PHASE_BEFORE = {
    "backward": "forward",
    "after_backward": "backward",
    "after_optimizer": "optimizer",
}


class _Reading(NamedTuple):
    fixed: _torch_split.Split
    used: int
    reserved: int
    mark: int  # the allocator's own peak, which nothing here resets


def _read(device: str, fixed: _torch_split.Split) -> _Reading | None:
    if device == "cpu":
        resident, spare = _record.held_memory()
        return _Reading(fixed, resident - max(spare, 0), resident, 0) if resident > 0 else None
    if not device.startswith("cuda:"):
        return None
    core: Any = torch._C
    statistics = core._cuda_memoryStats(int(device[5:]))
    used, reserved = (statistics[f"{name}_bytes"]["all"] for name in ("allocated", "reserved"))
    return _Reading(fixed, used["current"], reserved["current"], used["peak"])


class _PeakFinder:
    def __init__(self) -> None:
        self._step = self._edges = 0
        self._last: tuple[str, str, _Reading] | None = None  # its edge and device
        self._highest, self._phase = 0, ""
        self._has_passed = False

    def on_edge(self, edge: str, subject: object) -> None:
        self._edges += 1
        try:
            if self._edges <= _MOST_EDGES_IN_STEP or edge.endswith("optimizer"):
                if subject is not None:
                    _torch_split.remember(subject)
                self._measure(edge)
        except Exception as error:
            _record.listen_to_edges(None)
            give_up("torch_peak", error)
        if edge == "after_optimizer" and self._has_passed:
            self._step, self._edges, self._has_passed = self._step + 1, 0, False
        if self._step == _MEASURED_STEPS or self._edges > _MOST_IDLE_EDGES:
            _record.listen_to_edges(None)

    def _measure(self, edge: str) -> None:
        parts = _torch_split.fixed_parts()
        device = max(parts, key=lambda own: (own != "cpu", parts[own]["parameters"]), default="")
        if (now := _read(device, parts.get(device, {}))) is None:
            return
        last, self._last = self._last, (edge, device, now)
        if not self._has_passed or last is None or last[1] != device:
            _torch_split.resting[device] = max(now.used - sum(now.fixed.values()), 0)
            # The first passes load libraries' code, and may try algorithms with any amount.
            if device == "cpu" or self._phase != "optimizer":
                self._highest = 0
            self._has_passed = not edge.endswith("optimizer")
            return
        last_edge, _, before = last
        phase = _PHASE_BEFORE.get(edge) or ("forward" if last_edge == "forward" else None)
        is_exact = now.mark > before.mark
        used = now.mark if is_exact else now.used
        if phase is None or used <= self._highest:
            return
        self._highest, self._phase = used, phase
        fixed = before.fixed if phase == "backward" and before.used > now.used else now.fixed
        in_passes = used
        if phase == "optimizer":
            in_passes = before.used - sum(before.fixed.values()) + sum(fixed.values())
        split = _torch_split.split(device, fixed, used, now.reserved, in_passes)
        _torch_split.usual_activations[device] = max(
            _torch_split.usual_activations.get(device, 0), split["activations"]
        )
        source = "host" if device == "cpu" else device
        peak = {"source": source, "phase": phase, "exact": is_exact, "bytes": sum(split.values())}
        _record.set_property("memory_peak", json.dumps({**peak, "split": split}))


def install() -> None:
    keep_out_of([_PeakFinder.on_edge])
    _record.listen_to_edges(_PeakFinder().on_edge)
    _patches.on_undo("torch_peak", lambda: _record.listen_to_edges(None))

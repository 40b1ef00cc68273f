"""The latest figures of this process, read from its capture as a report's are."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from typing import Any

from .. import _record
from .._errors import CaptureError

Json = dict[str, Any]

_STEPS = 100
_MOST_PHASES = 12
_PATIENCE = 1.0
_PATIENCE_AT_EXIT = 5.0
_RESTS = 100  # times as long as a reading took
_MEMORY = ("_allocated_bytes", "_reserved_bytes", "_memory_used_bytes")


class _Reading:
    """A thread that comes back from the engine while Python is taken apart aborts the process."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self.lock = threading.RLock()

    def end_for_good(self) -> None:
        self.lock.acquire(timeout=_PATIENCE_AT_EXIT)


reading = _Reading()


def _span_ns(recent: dict[str, float]) -> int | None:
    """Of the last steps of the name that has the most. None is the whole recording."""
    names = [key.removesuffix("/count") for key in recent if key.endswith("/count")]
    name = max(names, key=lambda own: recent[f"{own}/count"], default=None)
    if name is None or recent[f"{name}/count"] <= _STEPS:
        return None
    return int(1e9 * (1 + _STEPS / recent[f"{name}/steps_per_second"]))


def _phases(report: Json, steps: Json) -> dict[str, float]:
    rows = [row for row in report["tree"] if row["step_name"] == steps["name"] and not row["depth"]]
    thread = next((row["thread"] for row in rows if row["kind"] != "scope"), None)
    own = [row for row in rows if row["thread"] == thread and row["kind"] == "scope"]
    own.sort(key=lambda row: -row["total_ns"])
    count = max(steps["with_scopes"], 1)
    return {f"phases/{row['name']}_ms": row["total_ns"] / count / 1e6 for row in own[:_MOST_PHASES]}


def _of_report(report: Json) -> dict[str, float]:
    figures: dict[str, float | None] = {}
    ranks = max(process["world_size"] or 1 for process in report["processes"])
    for steps in report["steps"]:
        own = {f"{unit}_per_second": ranks * rate for unit, rate in steps["throughput"].items()}
        own |= {"flops": steps["flops"], "mfu": steps["mfu"], **_phases(report, steps)}
        own |= {f"{name}_ms": steps[f"{name}_ns"] / 1e6 for name in ("mean", "p50", "max")}
        own["steps_per_second"] = steps["count"] * 1e9 / max(steps["busy_ns"], 1)
        own["wall_ms"] = steps["wall_mean_ns"] and steps["wall_mean_ns"] / 1e6
        figures |= {f"{steps['name']}/{key}": value for key, value in own.items() if value}
    for counter in (own for process in report["counters"] for own in process["values"]):
        if counter["name"].endswith(_MEMORY) and not counter["name"].startswith("machine"):
            figures[counter["name"]] = counter["max"]
    return {key: float(value) for key, value in figures.items() if value is not None}


class Figures:
    """Of one recording."""

    def __init__(self, capture: str, most_ns: int | None = None) -> None:
        self._capture, self._most_ns = capture, most_ns
        self._known: dict[str, float] = {}
        self._read_of: dict[str, float] | None = None
        self._due = 0.0
        self._thread: threading.Thread | None = None

    def read(self, recent: dict[str, float]) -> dict[str, float]:
        """It waits for the disk."""
        from .._reading._run_reader import RunReader

        began = time.monotonic()
        span = min(filter(None, (_span_ns(recent), self._most_ns)), default=None)
        # The recorder has said what is wrong with the capture.
        with reading.lock, contextlib.suppress(CaptureError, OSError):
            _record.flush()
            self._known = _of_report(RunReader(self._capture)._report(last_ns=span))
        self._read_of = recent
        self._due = time.monotonic() + _RESTS * (time.monotonic() - began)
        return self._known

    def latest(self, recent: dict[str, float], is_over: bool) -> dict[str, float]:
        """For a loop that may ask in every step, and must not wait long for a disk."""
        is_due = is_over or not self._known or time.monotonic() >= self._due
        has_steps = any(key.endswith("/count") for key in recent)
        is_free = self._thread is None or not self._thread.is_alive()
        if is_due and has_steps and is_free and recent != self._read_of:
            self._thread = threading.Thread(
                target=self.read, args=(recent,), name="stepscope-figures", daemon=True
            )
            with contextlib.suppress(RuntimeError):  # none starts while Python exits
                self._thread.start()
                self._thread.join(_PATIENCE)
        return self._known

"""What only its parent knows of how a process ended."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time
from typing import Any

Json = dict[str, Any]

_SHELLS_SIGNAL_BASE = 128
_PATIENCE_SECONDS = 5


class Launch:
    """Tells this command's processes from those of others that record into the same run."""

    def __init__(self) -> None:
        self.id = os.urandom(8).hex()
        self._started_ns = time.time_ns()

    def own(self, processes: list[Json]) -> list[Json]:
        # A launcher may pass on only the variables that it has been told of.
        return [p for p in processes if p["launch"] == self.id] or [
            p for p in _local(processes) if p["start_ns"] >= self._started_ns and not p["launch"]
        ]


def _local(processes: list[Json]) -> list[Json]:
    return [process for process in processes if process["host"] == os.uname().nodename]


def wait_for_other_ranks(run: str, attempt: int) -> None:
    """Under srun or mpirun they end at about the same time as the one that prints the report."""
    from .._reading._run_reader import RunReader

    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline and any(
        process["rank"] != 0 and process["ending"]["state"] == "running"
        for process in RunReader(run, attempt).info()["processes"]
    ):
        time.sleep(0.2)


def note_ending(run: str, processes: list[Json], pid: int, status: int, oom_kills: int) -> None:
    """`status` is that of the child `pid`, which may be a shell or a launcher above the others."""
    killed = [process for process in _local(processes) if process["ending"]["state"] == "killed"]
    mains = [process for process in killed if process["role"] == "main"]
    note: Json = {}
    if own := [process for process in killed if process["pid"] == pid]:
        # After an exec, the same pid has several captures.
        process = max(own, key=lambda process: process["start_ns"])
        note = {"signal": -status} if status < 0 else {"exit_code": status}
    elif len(mains) == 1 and status - _SHELLS_SIGNAL_BASE in signal.valid_signals():
        process, note = mains[0], {"signal": status - _SHELLS_SIGNAL_BASE}
    elif len(killed) == 1 and oom_kills and status:
        process, note = killed[0], {"signal": signal.SIGKILL}
    else:
        return
    if oom_kills and note.get("signal") == signal.SIGKILL:
        note["out_of_memory"] = True
    path = os.path.join(run, process["capture"].removesuffix(".steps") + ".ending")
    with contextlib.suppress(OSError), open(path, "x") as file:
        json.dump(note, file)

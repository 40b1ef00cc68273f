"""The report's account of how each process ended, and of the other attempts."""

from __future__ import annotations

import time

from . import _units as units

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ._terminal import Terminal

    Json = dict[str, Any]

_MOST_PROCESSES = 12
_MOST_ATTEMPTS = 5
_MOST_THREADS = 4
_MOST_SCOPES = 12
_MOST_FRAMES = 4


def render_processes(report: Json, terminal: Terminal) -> Iterator[str]:
    yield ""
    yield terminal.heading("Processes")
    processes = report["processes"]
    quiet_workers = sum(1 for process in processes if _is_quiet_worker(process))
    notable = [process for process in processes if not _is_quiet_worker(process)]
    notable.sort(key=lambda process: (process["role"] == "worker", _ended_well(process)))
    for process in notable[:_MOST_PROCESSES]:
        yield from _process(process, report["attempt"] == "all", terminal)
    if len(notable) > _MOST_PROCESSES:
        states = [process["ending"]["state"] for process in notable[_MOST_PROCESSES:]]
        counts = ", ".join(f"{states.count(state):,} {state}" for state in sorted(set(states)))
        yield from terminal.paragraph(f"... and {counts}; --json lists them.")
    if quiet_workers:
        yield f"  {units.counted(quiet_workers, 'worker')} finished."
    if report["attempt"] != "all":
        yield from _other_attempts(report, terminal)


def _ended_well(process: Json) -> bool:
    return process["ending"]["state"] == "finished" and not process["ending"]["exit_code"]


def _is_quiet_worker(process: Json) -> bool:
    return process["role"] == "worker" and _ended_well(process)


def _clock(ns: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ns // 10**9))


def _process(process: Json, with_attempt: bool, terminal: Terminal) -> Iterator[str]:
    ending = process["ending"]
    if process["imported"]:
        yield terminal.line(f"  A {process['imported']} file does not say how its process ended.")
        return
    who = (
        (f"attempt {process['attempt']}, " if with_attempt else "")
        + ("worker of " if process["role"] == "worker" else "")
        + f"rank {process['rank']} (pid {process['pid'] or '?'} on {process['host'] or '?'})"
    )
    place = describe_place(ending)
    if ending["step"] is None and ending["last_finished_step"] is not None:
        after = f" after {_step(ending['last_finished_step_name'], ending['last_finished_step'])}"
        if ending["state"] == "exception":  # on its way out, it ended whatever was open
            after = " in or" + after
        place = after + ("," + place if place else "")
    yield from terminal.paragraph(f"{who}: {_state(ending)}{place}")

    notes = [ending["message"]] if ending["message"] else []
    if not _ended_well(process):
        others = ending["other_threads"]
        notes += [
            f"{other['thread']} was{describe_place(other)}" for other in others[:_MOST_THREADS]
        ]
        if len(others) > _MOST_THREADS:
            notes.append(f"... and {len(others) - _MOST_THREADS:,} more threads and tasks")
        if ending["open_spans"]:
            notes.append("open spans: " + ", ".join(_few(ending["open_spans"])))
    if ending["state"] in ("killed", "unknown"):
        how = "by a signal or _exit; " * (ending["state"] == "killed" and not ending["signal"])
        notes.append(f"{how}last seen {_clock(ending['last_seen_ns'])}")
        if ending["tail_may_be_missing"]:
            notes[-1] += "; its last moments may be missing"
    for note in notes:
        yield from terminal.paragraph(note[: 4 * terminal.width], indent=4)
    places = [
        line for line in (ending["traceback"] or "").splitlines() if line.startswith("  File")
    ]
    for place in places[-_MOST_FRAMES:]:
        yield terminal.line("    " + place)


def _state(ending: Json) -> str:
    if ending["state"] == "finished" and ending["exit_code"]:
        return f"exited with status {ending['exit_code']}"
    if ending["out_of_memory"]:
        return "killed by the kernel for lack of memory"
    if ending["state"] == "killed" and ending["signal"]:
        return f"killed by signal {ending['signal']}"
    words = {"exception": "ended by an exception", "unknown": "gone quiet"}
    return words.get(ending["state"], str(ending["state"]))


def _step(name: str, number: int) -> str:
    return f"step {number}" if name == "step" else f"step {name}:{number}"


def _few(names: list[str]) -> list[str]:
    half = _MOST_SCOPES // 2
    return names if len(names) <= _MOST_SCOPES else [*names[:half], "...", *names[-half:]]


def describe_place(activity: Json) -> str:
    parts = []
    if activity["step"] is not None:
        parts.append(f" in {_step(activity['step_name'], activity['step'])}")
    if activity["open_scopes"]:
        parts.append(" inside " + " > ".join(_few(activity["open_scopes"])))
    return ",".join(parts)


def _other_attempts(report: Json, terminal: Terminal) -> Iterator[str]:
    others = [attempt for attempt in report["attempts"] if attempt["attempt"] != report["attempt"]]
    if not others:
        return
    yield ""
    yield terminal.heading("Other attempts")
    if len(others) > _MOST_ATTEMPTS:
        yield f"  ... {len(others) - _MOST_ATTEMPTS:,} earlier; --json lists them."
    for attempt in others[-_MOST_ATTEMPTS:]:
        yield terminal.line(
            f"  {attempt['attempt']}: {_clock(attempt['start_ns'])},"
            f" {units.duration(attempt['last_seen_ns'] - attempt['start_ns'])},"
            f" {units.counted(attempt['processes'], 'process', 'processes')}"
            + (f", id {attempt['id']}" if attempt["id"] else "")
        )

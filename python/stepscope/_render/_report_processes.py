"""The report's account of how each process ended, and of the other attempts."""

from __future__ import annotations

import re
import time

from . import _units as units
from ._report_findings import say_ranks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ._terminal import Terminal

    Json = dict[str, Any]

_MOST_PROCESSES = 12
_MOST_UNGROUPED = 3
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
    groups = _group_alike(notable, report["post_mortems"])
    for group in groups[:_MOST_PROCESSES]:
        yield from _process(group, report["attempt"] == "all", terminal)
    if len(groups) > _MOST_PROCESSES:
        states = [each["ending"]["state"] for group in groups[_MOST_PROCESSES:] for each in group]
        counts = ", ".join(f"{states.count(state):,} {state}" for state in sorted(set(states)))
        yield from terminal.paragraph(f"... and {counts}; --json lists them.")
    if quiet_workers:
        yield f"  {units.counted(quiet_workers, 'worker')} finished."
    if report["attempt"] != "all":
        yield from _other_attempts(report, terminal)


def _group_alike(processes: list[Json], post_mortems: list[Json]) -> list[list[Json]]:
    """The rank that failed first leads; it is never one of a crowd that it stopped."""
    first = {(found["attempt"], rank) for found in post_mortems for rank in found["first_ranks"]}
    groups: dict[object, list[Json]] = {}
    for process in sorted(processes, key=lambda p: (p["attempt"], p["rank"]) not in first):
        ending = process["ending"]
        key = (
            (process["attempt"], process["rank"]) in first,
            *(process[name] for name in ("attempt", "role", "imported")),
            *(say_state(ending), say_place(ending), ending["tail_may_be_missing"]),
            # Addresses and ports differ from rank to rank.
            re.sub(r"\d+", "", (ending["message"] or "")[:200]),
            id(process) if len(processes) <= _MOST_UNGROUPED else None,
        )
        groups.setdefault(key, []).append(process)
    return list(groups.values())


def _ended_well(process: Json) -> bool:
    return process["ending"]["state"] == "finished" and not process["ending"]["exit_code"]


def _is_quiet_worker(process: Json) -> bool:
    return process["role"] == "worker" and _ended_well(process)


def _clock(ns: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ns // 10**9))


def say_place(ending: Json) -> str:
    if ending["cut_off"]:
        last = ending["last_finished_step_name"], ending["last_finished_step"]
        return "; its capture is cut off" + (f" after {say_step(*last)}" if last[0] else "")
    place = describe_place(ending)
    if ending["step"] is None and ending["last_finished_step"] is not None:
        after = (
            f" after {say_step(ending['last_finished_step_name'], ending['last_finished_step'])}"
        )
        if ending["state"] == "exception":  # on its way out, it ended whatever was open
            after = " in or" + after
        place = after + ("," + place if place else "")
    return place


def _who(group: list[Json]) -> str:
    first = group[0]
    if len(group) == 1:
        of = "worker of " if first["role"] == "worker" else ""
        return f"{of}rank {first['rank']} (pid {first['pid'] or '?'} on {first['host'] or '?'})"
    ranks = [process["rank"] for process in group]
    hosts = {process["host"] for process in group}
    on = units.counted(len(hosts), "host") if len(hosts) > 1 else first["host"] or "?"
    if first["role"] == "worker":
        return f"{len(group):,} workers of {say_ranks(ranks)} on {on}"
    of = f"{len(group):,} processes of " * (len(set(ranks)) < len(group))
    return f"{of}{say_ranks(ranks)} on {on}"


def _process(group: list[Json], with_attempt: bool, terminal: Terminal) -> Iterator[str]:
    process = group[0]
    ending = process["ending"]
    if process["imported"]:
        yield terminal.line(f"  A {process['imported']} file does not say how its process ended.")
        return
    attempt = f"attempt {process['attempt']}, " if with_attempt else ""
    yield from terminal.paragraph(f"{attempt}{_who(group)}: {say_state(ending)}{say_place(ending)}")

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
    if ending["state"] in ("killed", "unknown") and not ending["cut_off"]:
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


def say_state(ending: Json) -> str:
    if ending["cut_off"] and ending["state"] == "unknown":
        return "not known how it ended"
    if ending["state"] == "finished" and (ending["exit_code"] or ending["cut_off"]):
        return f"exited with status {ending['exit_code']}"
    if ending["out_of_memory"]:
        return "killed by the kernel for lack of memory"
    if ending["state"] == "killed" and ending["signal"]:
        return f"killed by signal {ending['signal']}"
    words = {"exception": "ended by an exception", "unknown": "gone quiet"}
    return words.get(ending["state"], str(ending["state"]))


def say_step(name: str, number: int) -> str:
    return f"step {number}" if name == "step" else f"step {name}:{number}"


def _few(names: list[str]) -> list[str]:
    half = _MOST_SCOPES // 2
    return names if len(names) <= _MOST_SCOPES else [*names[:half], "...", *names[-half:]]


def describe_place(activity: Json) -> str:
    parts = []
    if activity["step"] is not None:
        parts.append(f" in {say_step(activity['step_name'], activity['step'])}")
    if activity["open_scopes"]:
        parts.append(" inside " + " > ".join(_few(activity["open_scopes"])))
    return ",".join(parts)


def _asked_path(report: Json, attempt: Json) -> str:
    return str(attempt["asked_path"]).removeprefix(f"{report['processes'][0]['cwd']}/")


def say_attempts(report: Json) -> Iterator[str]:
    attempts = report["attempts"]
    if len(attempts) < 2:
        return
    shown = f"Attempt {report['attempt']} of {len(attempts)}"
    if report["attempt"] == "all":
        shown = f"All {len(attempts)} attempts"
    yield f"{shown}; RUN@N or --attempt picks one, or all."
    if report["attempt"] != "all" and len({each["asked_path"] for each in attempts} - {None}) > 1:
        own = attempts[report["attempt"] - 1]
        this = f", and this one is {_asked_path(report, own)}" if own["asked_path"] else ""
        yield (
            f"Each path that the program gave to start() is an attempt{this}. `stepscope diff RUN`"
            " compares the latest two."
        )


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
            + (f", for {_asked_path(report, attempt)}" if attempt["asked_path"] else "")
        )

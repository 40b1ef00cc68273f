"""The state of a run just now, in Prometheus's text format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..._util._text import printable
from .._selection import select
from ._job import Job

_RECENT_NS = 60 * 10**9
_STATES = ("running", "finished", "exception", "killed", "unknown")
_HELP = {
    "processes": "Processes by role and state.",
    "last_seen_timestamp_seconds": "When the rank last gave a sign of life.",
    "dropped_events": "Events that could not be recorded.",
    "step": "The highest number among recent finished steps.",
    "step_duration_seconds": "How long recent steps took.",
    "work_per_second": "Throughput of recent steps.",
    "scope_seconds_per_step": "Mean time of each outermost scope in recent steps.",
    "metric": "A metric's value in the last step.",
    "metric_recent_total": "A summed metric's total over recent steps.",
    "resident_memory_bytes": "Resident memory of the rank's processes that make steps.",
    "counter": "The last reading of a level on the host or a device.",
}

_Sample = tuple[str, dict[str, object], float]


def write_prometheus(job: Job) -> None:
    if len({process["attempt"] for process in job.processes}) > 1:
        raise ValueError("prometheus shows one attempt at a time")
    families: dict[str, dict[str, float]] = defaultdict(dict)
    for rank, progress in job.each_rank():
        for family, labels, value in _samples(job, rank):
            text = ",".join(f'{key}="{_escape(v)}"' for key, v in {"rank": rank, **labels}.items())
            families[family][text] = value
        progress(1)
    with job.file() as file:
        for family, samples in families.items():
            name = f"stepscope_{family}"
            lines = [f"# HELP {name} {_HELP[family]}", f"# TYPE {name} gauge"]
            lines += [f"{name}{{{labels}}} {_number(value)}" for labels, value in samples.items()]
            file.write("".join(line + "\n" for line in lines).encode())


def _escape(value: object) -> str:
    return printable(str(value)).replace("\\", "\\\\").replace('"', '\\"')


def _number(value: float) -> str:
    return {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}.get(repr(value), repr(value))


def _recent(job: Job, rank: int, processes: list[dict[str, Any]]) -> dict[str, Any]:
    """The steps of the last minute, or else the last one that finished."""
    if job.selection.picks_steps:
        return job.reader.summarize(job.selection.of_rank(rank))
    ending = max((p["ending"] for p in processes), key=lambda ending: ending["last_seen_ns"])
    summary = job.reader.summarize(select(None, rank, ending["last_seen_ns"] - _RECENT_NS))
    for ending in (process["ending"] for process in reversed(processes)):
        if not summary["steps"] and ending["last_finished_step"] is not None:
            last = f"{ending['last_finished_step_name']}:{ending['last_finished_step']}"
            summary = job.reader.summarize(select(last, rank))
    return summary


def _samples(job: Job, rank: int) -> Iterator[_Sample]:
    processes = [process for process in job.processes if process["rank"] == rank]
    for role in sorted({process["role"] for process in processes}):
        states = [process["ending"]["state"] for process in processes if process["role"] == role]
        for state in _STATES:
            yield "processes", {"role": role, "state": state}, states.count(state)
    last_seen = max(process["ending"]["last_seen_ns"] for process in processes)
    yield "last_seen_timestamp_seconds", {}, last_seen / 1e9
    yield "dropped_events", {}, sum(process["dropped"] for process in processes)

    summary = _recent(job, rank, processes)
    counts = {steps["name"]: steps["count"] for steps in summary["steps"]}
    for steps in summary["steps"]:
        name = {"step_name": steps["name"]}
        yield "step", name, steps["last_step"]
        for statistic in ("mean", "p50", "p99", "max"):
            seconds = steps[f"{statistic}_ns"] / 1e9
            yield "step_duration_seconds", {**name, "statistic": statistic}, seconds
        own = {work["unit"]: work["per_second"] for work in steps["work"]}
        for unit, rate in (steps["throughput"] | own).items():
            yield "work_per_second", {**name, "unit": unit}, rate
    for row in summary["tree"]:
        if row["depth"] == 0 and row["step_name"] in counts:
            labels = {"step_name": row["step_name"], "thread": row["thread"], "scope": row["name"]}
            yield "scope_seconds_per_step", labels, row["total_ns"] / counts[row["step_name"]] / 1e9
    for metric in summary["metrics"]:
        labels = {"name": metric["name"], "unit": metric["unit"] or ""}
        yield "metric", labels, metric["last"]
        if metric["total"] is not None:
            yield "metric_recent_total", labels, metric["total"]
    counters = [value for process in summary["counters"] for value in process["values"]]
    if memory := [value["last"] for value in counters if value["name"] == "rss_bytes"]:
        yield "resident_memory_bytes", {}, sum(memory)
    for process in (process for process in summary["counters"] if process["role"] == "main"):
        for value in (value for value in process["values"] if value["total"] is None):
            yield "counter", {"name": value["name"], "unit": value["unit"] or ""}, value["last"]

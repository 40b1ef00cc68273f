"""What the page says in words. The report's own renderers choose them."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator

from .._reading._follow import Json, is_live, life_of
from .._reading._thinned import describe_thinning
from .._render import _units as units
from .._render._ab_text import summarize
from .._render._report_findings import (
    ended_badly,
    say_gain,
    say_nothing_found,
    say_ranges,
    say_ranks,
)
from .._render._report_memory import render_memory, render_memory_failures
from .._render._report_operators import sort_operators
from .._render._report_processes import render_processes, say_attempts
from .._render._report_ranks import render_post_mortems, say_oddities
from .._render._report_text import render, say_headline
from .._render._report_wall import say_bound
from .._render._terminal import Terminal

_MOST_STEP_NAMES = 200
_MOST_LINES_OF_ALERT = 12
_MOST_NOTES = 8
_MOST_CENSUSES = 4
_MOST_REASONS = 4
_COUNTERS = {"host": "rss_bytes", "workers": "workers_private_bytes"}


def _terminal(width: int) -> Terminal:
    terminal = Terminal(io.TextIOWrapper(io.BytesIO(), "utf-8"))
    terminal.width = width
    return terminal


def report_as_text(report: Json) -> str:
    sort_operators(report["operators"], None)
    return "\n".join(render(report, _terminal(110)))


def _paragraphs(lines: Iterable[str]) -> list[str]:
    return [line.removeprefix("  ") for line in lines if line.startswith("  ")]


def _alert(report: Json) -> list[str]:
    failed = [process for process in report["processes"] if ended_badly(process)]
    lines = [f"Incomplete: {reason}." for reason in report["missing"][:_MOST_REASONS]]
    if not failed:
        return lines
    terminal = _terminal(400)
    lines += _paragraphs(render_post_mortems(report, terminal))
    lines += _paragraphs(render_memory_failures(report, terminal))
    lines += _paragraphs(
        render_processes({**report, "processes": failed, "attempts": []}, terminal)
    )
    return lines[:_MOST_LINES_OF_ALERT]


def _notes(report: Json) -> list[str]:
    warnings = [warning for warning in report["warnings"] if warning not in report["missing"]]
    nothing_found = say_nothing_found(report)
    notes = [*say_oddities(report), *warnings, *say_attempts(report)]
    notes += [f"{say_headline(s)}." for s in report["steps"][:1] if s["throughput"]]
    for steps in report["steps"][:1]:
        if steps["device"] and (report["findings"] or say_bound(steps) not in nothing_found):
            notes.append(f"{steps['name']}: {say_bound(steps)}")
    if thinned := describe_thinning(report["processes"]):
        notes.insert(0, f"Thinned: {thinned}.")
    return notes[:_MOST_NOTES]


def _finding(finding: Json) -> Json:
    kept = (
        "kind",
        "step_name",
        "attempt",
        "rank",
        "where",
        "summary",
        "advice",
    )
    source = finding["evidence"].get("source")
    period = "the latest steps" if finding.get("recent") else "the run"
    return {
        **{key: finding[key] for key in kept},
        "gain": say_gain(finding).replace("the run", period) if finding["gain_ns"] else "",
        "steps": say_ranges(finding["steps"]),
        "ranks": say_ranks(finding["ranks"]),
        "holder": finding["evidence"].get("holder"),
        "counter": source and _COUNTERS.get(source, f"{source}_allocated_bytes"),
        "stacks": [{**stack, "frames": stack["frames"][:12]} for stack in finding["stacks"][:4]],
    }


def _holders(report: Json) -> Iterator[list[str]]:
    """From the last census of each process that has had one."""
    counted = [process for process in report["processes"] if process["census"]]
    for process in counted[:_MOST_CENSUSES]:
        census = process["census"]
        holders = {each["holder"]: each for each in (*census["largest"], *census["growing"])}
        for each in sorted(holders.values(), key=lambda each: -each["grown_bytes"]):
            yield [
                f"rank {process['rank']}: " * (len(counted) > 1) + each["holder"],
                each["shape"] or each["type"],
                units.size(each["host_bytes"] + each["device_bytes"]),
                "+" + units.size(each["grown_bytes"]) if each["grown_bytes"] > 0 else "",
                each["where"] or "",
            ]


def _memory(report: Json) -> Json:
    holders = [*_holders(report)]
    heads = ["holder", "of", "at the last census", "since the one before", "line"]
    columns = [column for column in zip(heads, *holders, strict=True) if any(column[1:])]
    table = [list(row) for row in zip(*columns, strict=True)]
    notes = _paragraphs(render_memory(report, _terminal(400)))
    return {"title": "Memory", "notes": notes, "tables": [table] * bool(holders)}


def describe_sides(comparison: Json, sides: dict[str, Json]) -> Json:
    attempts = [
        {
            "attempt": own["attempt"],
            "side": side,
            "ranks": sorted({p["rank"] for p in own["processes"]}),
        }
        for side, own in sides.items()
    ]
    return {"attempts": attempts, "comparison": summarize(comparison)._asdict(), "notes": []}


def describe(report: Json, step_names: list[str]) -> Json:
    processes = report["processes"]
    start, end = life_of(report)
    ranks: dict[int, dict[int, None]] = {}
    for process in processes:
        ranks.setdefault(process["attempt"], {})[process["rank"]] = None
    command = processes[0]["command"]
    states = {process["ending"]["state"] for process in processes if ended_badly(process)}
    worst = next((state for state in ("exception", "killed", "unknown") if state in states), None)
    return {
        "title": os.path.basename(report["path"]),
        "command": " ".join([*map(os.path.basename, command[:1]), *command[1:]])[:300],
        "start_ms": start // 10**6,
        "duration_ns": end - start,
        "state": "running" if is_live(report) else worst or ("failed" if states else "finished"),
        "attempts": [{"attempt": number, "ranks": list(own)} for number, own in ranks.items()],
        "step_names": step_names[:_MOST_STEP_NAMES],
        "findings": [_finding(finding) for finding in report["findings"]],
        "nothing_found": say_nothing_found(report),
        "alert": _alert(report),
        "notes": _notes(report),
        "memory": _memory(report),
        "comparison": None,
    }

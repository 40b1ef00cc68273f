"""A comparison in words, made from its JSON alone."""

from __future__ import annotations

from . import _units as units
from ._summary import Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Json = dict[str, Any]

_MOST_NAMES = 5
_MOST_SCOPES = 10
_MOST_LINES = 5


def summarize(diff: Json) -> Summary:
    return Summary(_title(diff), [*_notes(diff)], [*tables(diff)])


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:+.1f}%"


def _label(line: Json, shown: list[Json]) -> str:
    """A line has a row for each function that it calls."""
    where: str = line["where"]
    if not line["calls"] or sum(other["where"] == where for other in shown) == 1:
        return where
    return f"{where.rpartition(' ')[0]} calls {line['calls'].rpartition(' ')[2]}"


def _title(diff: Json) -> str:
    steps = diff["steps"][0]
    time = steps["mean_ns"]
    return (
        f"{diff['verdict']}: {steps['name']} {percent(time['change'])}, from"
        f" {units.duration(time['a'])} to {units.duration(time['b'])} {per(steps)}"
    )


def per(steps: Json) -> str:
    return f"per unit of {steps['unit']}" if steps["unit"] else "per step"


def _notes(diff: Json) -> Iterator[str]:
    steps = diff["steps"][0]
    interval = steps["mean_ns"]["change_interval"]
    limit = f"{100 * diff['threshold']:g}%"
    if not diff["complete"]:
        yield "Part of a run is missing, so this compares only the steps that are there."
    if len({*diff["a"], *diff["b"]}) == 1:
        a, b = (", ".join(map(str, diff[f"attempts_{side}"])) for side in "ab")
        yield f"A is attempt {a} of the run, and B attempt {b}."
    if interval is None:
        yield "There are too few steps after the warm-up to tell."
    else:
        yield (
            f"The change is from {percent(interval[0])} to {percent(interval[1])}, with 95%"
            f" confidence; the limit is {limit}."
        )
    if steps["scope"] is not None:
        time = next(s["self_ns"] for s in steps["scopes"] if s["path"] == steps["scope"])
        change = units.signed(units.duration(abs(time["difference"])), time["difference"])
        yield f"{steps['scope']} accounts for it, with {change}."
    if steps["machine_differs"]:
        yield " ".join(["The machine differs.", *steps["notes"]])
    if diff["verdict"] == "inconclusive":
        needed = steps["runs_needed"]
        about = "About" if min(diff["runs_a"], diff["runs_b"]) > 1 else "At least"
        yield (
            f"{about} {needed} runs a side would tell."
            if needed
            else "More steps or more runs may tell."
        ) + " `stepscope ab` needs far fewer, as it has both programs meet the same machine."
    yield (
        f"A has {units.counted(steps['steps_a'], 'step')} in"
        f" {units.counted(diff['runs_a'], 'run')}, and B {steps['steps_b']:,}"
        f" in {diff['runs_b']:,}, without their warm-up."
        + (" One run a side cannot show how runs vary." * (diff["runs_a"] + diff["runs_b"] == 2))
    )
    for side in "ab":
        if names := diff[f"only_in_{side}"]:
            yield f"Only {side.upper()} has steps named {', '.join(names[:_MOST_NAMES])}."


def _row(name: str, change: Json, spell: Callable[[float], str]) -> list[str]:
    interval = change["difference_interval"]
    margin = "" if interval is None else f"+-{spell((interval[1] - interval[0]) / 2)}"
    difference = units.signed(spell(abs(change["difference"])), change["difference"])
    return [
        name,
        spell(change["a"]),
        spell(change["b"]),
        difference,
        margin,
        percent(change["change"]),
    ]


def tables(diff: Json) -> Iterator[list[list[str]]]:
    columns = ["A", "B", "difference", "95%", "change"]
    for steps in diff["steps"][:_MOST_NAMES]:
        rows = [[f"{steps['name']}, {per(steps)}", *columns]]
        if "mean_ns" in steps:
            rows.append(_row(f"all ({steps['verdict']})", steps["mean_ns"], units.duration))
        for scope in steps["scopes"][:_MOST_SCOPES]:
            rows.append(_row("  " + scope["path"], scope["self_ns"], units.duration))
        yield rows
        if lines := steps["lines"][:_MOST_LINES]:
            rows = [_row(_label(line, lines), line["time_ns"], units.duration) for line in lines]
            yield [["sampled lines", *columns], *rows]
    if diff["memory"]:
        peaks = [_row(peak["source"], peak["peak_bytes"], units.size) for peak in diff["memory"]]
        yield [["peak memory", *columns], *peaks]

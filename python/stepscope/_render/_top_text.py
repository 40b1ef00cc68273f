"""One screen of `stepscope top`, from a report on the latest steps."""

from __future__ import annotations

from collections.abc import Iterator

from .._reading._follow import Json, is_live, life_of
from . import _units as units
from ._report_findings import ended_badly, say_ranks
from ._report_processes import say_place, say_state
from ._report_resources import busy_cores
from ._report_wall import say_bound, wall_ns
from ._terminal import Terminal

_BAR = 20
_MOST_STEP_NAMES = 3
_SMALLEST_SHARE = 0.005


def render(report: Json, terminal: Terminal, height: int) -> list[str]:
    start, end = life_of(report)
    interval = units.duration(end - (report["since_ns"] or start))
    state = "running for" if is_live(report) else "ended after"
    head = [
        terminal.heading(f"{report['path']}: {state} {units.duration(end - start)}"),
        *(terminal.line(f"  Incomplete: {reason}.") for reason in report["missing"][:1]),
        *_rates(report, terminal, interval),
    ]
    sections = {
        "Findings": [*_findings(report, terminal)],
        "Phases, per step": [*_phases(report, terminal)],
        "Metrics": _metrics(report, terminal),
        "Memory and GPUs": [*_resources(report, terminal)],
        "Now" if is_live(report) else "At the end": [*_places(report, terminal)],
    }
    sections = {title: lines for title, lines in sections.items() if lines}
    spaced = height >= 36
    room = {title: len(lines) for title, lines in sections.items()}
    while sum(room.values()) + len(room) * (1 + spaced) > height - len(head) and any(room.values()):
        room[max(room, key=room.__getitem__)] -= 1
    for title, lines in sections.items():
        more = len(lines) - room[title]
        heading = terminal.heading(title + f" ({more:,} more do not fit)" * (more > 0))
        head += [""] * spaced + [heading, *lines[: room[title]]]
    return head[:height]


def _time_taken(report: Json, steps: Json) -> float:
    """By a rank, for these steps. Start-up is no part of it, but a step that is overdue is."""
    own = [each for each in report["warm_up"] if each["step_name"] == steps["name"]]
    taken = (steps["busy_ns"] - sum(each["total_extra_ns"] for each in own)) / steps["ranks"]
    if taken <= 0:  # steps that ran side by side have warmed up side by side
        taken = steps["busy_ns"] / steps["ranks"]
    if is_live(report):
        silence = life_of(report)[1] - max(each["last_end_ns"] for each in report["steps"])
        # A host that has run ahead is silent while its device catches up.
        usual = taken * steps["ranks"] / steps["count"] + (
            steps["max_ns"] if steps["device"] else 0
        )
        taken += max(silence - usual, 0)
    return float(max(taken, 1))


def _work(steps: Json) -> list[tuple[str, float]]:
    """The program's own units first, and tokens before samples."""
    seconds = steps["count"] / steps["ranks"] * wall_ns(steps, "mean") / 1e9
    found = [(unit, rate * seconds) for unit, rate in reversed(steps["throughput"].items())]
    return [(work["unit"], work["total"]) for work in steps["work"]] or found


def _rates(report: Json, terminal: Terminal, interval: str) -> Iterator[str]:
    if not report["steps"]:
        yield "  No step has finished" + (
            f" in the last {interval}." if report["since_ns"] else "."
        )
    for steps in report["steps"][:_MOST_STEP_NAMES]:
        seconds = _time_taken(report, steps) / 1e9
        facts = [
            f"{steps['name']} {steps['last_step']}",
            f"{units.number(steps['count'] / steps['ranks'] / seconds)} steps/s",
            *(f"{units.number(total / seconds)} {unit}/s" for unit, total in _work(steps)[:1]),
            *(f"{name} {units.duration(wall_ns(steps, name))}" for name in ("p50", "p99")),
        ]
        yield terminal.line("  " + "   ".join(facts))
    for steps in report["steps"][:1]:
        if steps["device"]:
            yield terminal.line("  " + say_bound(steps))
        label = f" last {interval}"
        trend = terminal.sparkline(steps["trend_ns"] or [0])
        yield terminal.line("  " + trend[-(terminal.width - 2 - len(label)) :] + label)


def _findings(report: Json, terminal: Terminal) -> Iterator[str]:
    several = len({process["rank"] for process in report["processes"]}) > 1
    for finding in report["findings"]:
        share = f" {units.share(finding['share'], 1)}" if finding["cost_ns"] else ""
        ranks = f", {say_ranks(finding['ranks'])}" * several
        where = f" ({finding['where']})" if finding["where"] else ""
        yield from terminal.paragraph(
            f"{finding['kind']}{share}{ranks}: {finding['summary']}{where}"
        )


def _phases(report: Json, terminal: Terminal) -> Iterator[str]:
    if not report["steps"] or not (steps := report["steps"][0])["with_scopes"]:
        return
    own = [row for row in report["tree"] if row["step_name"] == steps["name"]]
    phases = [(row["path"], row["self_ns"]) for row in own if row["thread"] == own[0]["thread"]]
    phases.append(("(between steps)", steps["gap_ns"] * steps["with_scopes"] // steps["count"]))
    if parts := (steps["device"] or {}).get("parts"):
        phases = [(part["path"], part["mean_ns"] * steps["with_scopes"]) for part in parts]
    whole = sum(time for _, time in phases)
    phases = sorted(
        (each for each in phases if each[1] > _SMALLEST_SHARE * whole), key=lambda each: -each[1]
    )
    block = "█" if terminal.safe("█") == "█" else "#"
    rows = [
        [
            path,
            units.duration(time / steps["with_scopes"]),
            units.share(time, whole),
            (block * round(_BAR * time / whole)).ljust(_BAR),
        ]
        for path, time in phases
    ]
    yield from terminal.table(rows) if rows else ()


def _metrics(report: Json, terminal: Terminal) -> list[str]:
    rows = [
        [
            metric["name"] + (f" ({metric['unit']})" if metric["unit"] else ""),
            units.number(metric["last"]),
            f"{units.number(metric['min'])} to {units.number(metric['max'])}",
        ]
        for metric in report["metrics"]
    ]
    return terminal.table(rows) if rows else []


def _resources(report: Json, terminal: Terminal) -> Iterator[str]:
    mains = [entry for entry in report["counters"] if entry["role"] == "main"]
    for entry in mains:
        last = {value["name"]: value["last"] for value in entry["values"]}
        totals = {value["name"]: value["total"] for value in entry["values"]}
        facts = [f"{units.size(last['rss_bytes'])} resident"] if "rss_bytes" in last else []
        if totals.get("counter_window_ns") and "cpu_ns" in totals:
            cores = busy_cores(report, totals["cpu_ns"], totals["counter_window_ns"])
            facts.append(f"{cores:.2f} cores")
        for name, value in last.items():
            device, _, what = name.partition("_")
            if what == "allocated_bytes":
                facts.append(f"{units.size(value)} allocated on {device}")
            elif device.startswith("gpu") and what == "utilization_percent":
                facts.append(f"{device} {value:.0f}% busy")
            elif device.startswith("gpu") and what == "memory_used_bytes":
                facts.append(f"{device} {units.size(value)} used")
        if facts:
            yield from terminal.paragraph(
                f"rank {entry['rank']}: " * (len(mains) > 1) + ", ".join(facts)
            )


def _places(report: Json, terminal: Terminal) -> Iterator[str]:
    """The rarest place first, as the rank that is elsewhere is the one to look at."""
    ranks: dict[str, list[int]] = {}
    for process in report["processes"]:
        if process["role"] == "main" or ended_badly(process):
            worker = "a worker " * (process["role"] == "worker")
            place = worker + say_state(process["ending"]) + say_place(process["ending"])
            ranks.setdefault(place, []).append(process["rank"])
    for place, own in sorted(ranks.items(), key=lambda item: len(item[1])):
        yield terminal.line(f"  {say_ranks(own)}: {place}")

"""The report as text. It is made from the JSON report alone, so the two cannot disagree."""

from __future__ import annotations

import time

from .._reading._thinned import describe_thinning
from . import _units as units
from ._report_budget import render_budget
from ._report_findings import render_findings
from ._report_memory import render_memory, render_memory_failures
from ._report_operators import render_operators, was_slowed
from ._report_processes import render_processes, say_attempts
from ._report_ranks import render_post_mortems, render_ranks, render_restarts, say_oddities
from ._report_resources import render_resources
from ._report_tree import render_tree
from ._report_wall import render_wall_parts, say_bound, wall_ns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ._terminal import Terminal

    Json = dict[str, Any]

_MOST_STEP_NAMES = 5
_MOST_METRICS = 12
_MOST_REASONS = 6
_ALIKE = 0.05


def render_markdown(report: Json, terminal: Terminal) -> Iterator[str]:
    """The first screen. In a block of code, names and paths stay as they are."""
    terminal.use_for_markdown()
    lines = [*_first_screen(report, terminal)]
    for steps in report["steps"][:1]:
        lines += ["", *_steps(report, steps, terminal)]
    fence = "```"
    while any(fence in line for line in lines):
        fence += "`"
    yield from ("### stepscope report", "", f"{fence}text", *lines, fence)


def _first_screen(report: Json, terminal: Terminal) -> Iterator[str]:
    yield from _overview(report, terminal)
    yield from _missing(report, terminal)
    yield from render_post_mortems(report, terminal)
    yield from render_memory_failures(report, terminal)
    yield from render_findings(report, terminal)
    yield from render_budget(report, terminal)


def render(report: Json, terminal: Terminal, top_operators: int = 10) -> Iterator[str]:
    yield from _first_screen(report, terminal)
    for steps in report["steps"][:_MOST_STEP_NAMES]:
        yield ""
        yield from _steps(report, steps, terminal)
        if steps["with_scopes"] < steps["count"]:
            yield ""
            yield from terminal.paragraph(
                f"Only {steps['with_scopes']:,} of these steps have scopes; shares are of those."
            )
        yield from render_tree(report["tree"], steps, terminal)
    if (more := len(report["steps"]) - _MOST_STEP_NAMES) > 0:
        yield ""
        yield f"... and {units.counted(more, 'more step name')}; --json lists them."
    if not report["steps"]:
        yield ""
        yield terminal.heading("No finished steps")
        if report["since_ns"] is None:
            yield from terminal.paragraph(
                "Mark them with steps(), step() or mark_step(), or STEPSCOPE_STEP in C++. With no"
                " edit, `stepscope run` finds PyTorch's and JAX's, and its --step-on gives any"
                " loop steps."
            )
    yield from render_tree(report["tree"], None, terminal)
    yield from render_ranks(report, terminal)
    yield from render_operators(report, terminal, top_operators)
    yield from _metrics(report["metrics"], terminal)
    yield from render_memory(report, terminal)
    yield from render_resources(report, terminal)
    yield from render_processes(report, terminal)
    yield from render_restarts(report, terminal)


def _overview(report: Json, terminal: Terminal) -> Iterator[str]:
    processes = report["processes"]
    start = min(process["start_ns"] for process in processes)
    end = max(process["ending"]["last_seen_ns"] for process in processes)
    yield terminal.heading(f"Run {report['path']}")
    if command := processes[0]["command"]:
        yield terminal.line("  " + " ".join([command[0].rpartition("/")[2], *command[1:]]))
    facts = [
        time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(start // 10**9)),
        units.duration(end - start),
        units.counted(len({process["rank"] for process in processes}), "rank"),
        units.counted(len(processes), "process", "processes"),
    ]
    if (hosts := len({process["host"] for process in processes})) > 1:
        facts.append(units.counted(hosts, "host"))
    yield from terminal.paragraph(", ".join(facts))
    for steps in report["steps"][:1]:
        yield from terminal.paragraph(say_headline(steps))
    if tags := report["tags"]:
        yield terminal.line("  " + ", ".join(f"{key}={value}" for key, value in tags.items()))
    for oddity in (*say_attempts(report), *say_oddities(report)):
        yield from terminal.paragraph(oddity)
    if report["since_ns"] is not None:
        yield f"  Only the steps begun in the last {units.duration(end - report['since_ns'])}."
    if thinned := describe_thinning(processes):
        yield from terminal.paragraph(f"Thinned: {thinned}.")
    if shortened := sum(process["shortened"] for process in processes):
        yield f"  Cut for their length: {shortened:,} of the names and args."


def _missing(report: Json, terminal: Terminal) -> Iterator[str]:
    if report["complete"]:
        return
    yield ""
    yield terminal.heading("Incomplete: part of this run is missing")
    for reason in report["missing"][:_MOST_REASONS]:
        yield from terminal.paragraph(reason.rstrip(".") + ".")
    if (more := len(report["missing"]) - _MOST_REASONS) > 0:
        yield f"  ... and {more:,} more; --json lists them."
    yield "  All that follows is of the part that is there."


def _steps(report: Json, steps: Json, terminal: Terminal) -> Iterator[str]:
    several_ranks = steps["ranks"] > 1
    yield terminal.heading(
        f"{steps['name']}: {units.counted(steps['count'], 'step')}"
        f" ({steps['first_step']}-{steps['last_step']})"
        + (f" on {steps['ranks']:,} ranks" if several_ranks else "")
        + f" in {units.duration(steps['total_ns'])}"
        + (f", and {units.duration(steps['gap_ns'])} between them" if steps["gap_ns"] else "")
    )
    names = ("mean", "p50", "p95", "p99", "max")
    rows = [["", *names], ["wall time", *(units.duration(wall_ns(steps, name)) for name in names)]]
    if abs(wall_ns(steps, "p50") - steps["p50_ns"]) > _ALIKE * wall_ns(steps, "p50"):
        rows.append(["duration", *(units.duration(steps[f"{name}_ns"]) for name in names)])
    yield from terminal.table(rows)
    if bound := say_bound(steps):
        yield from terminal.paragraph(bound)
    if rates := _rates(steps):
        yield from _wrapped(rates, terminal)
    if steps["flops"]:
        yield from terminal.paragraph(_say_flops(report, steps))
    if steps["profiled"]:
        slowed = units.counted(steps["profiled"], "step")
        yield from terminal.paragraph(f"These leave out {slowed} that an operator window slowed.")
    if len(trend := steps["trend_ns"]) > 1:
        yield "  " + terminal.sparkline(trend)
    yield ""
    rows = [["slowest steps", "time", "of which"]]
    for slow in steps["slowest"]:
        label = str(slow["step"]) + (f" on rank {slow['rank']}" if several_ranks else "")
        cause = f"{units.duration(slow['self_ns']):>7} in {slow['path']}" if slow["path"] else ""
        if was_slowed(report, steps["name"], slow):
            label += " (profiled)"
        rows.append([label, units.duration(slow["wall_ns"]), cause])
    for line, row in zip(terminal.table([row[:2] for row in rows]), rows, strict=True):
        yield terminal.line(f"{line}  {row[2]}".rstrip())
    yield from render_wall_parts(steps, terminal)


def _rates(steps: Json) -> list[str]:
    rates = {work["unit"]: work["per_second"] for work in steps["work"]} | steps["throughput"]
    return [f"{units.number(rate)} {unit}/s" for unit, rate in rates.items()]


def _say_flops(report: Json, steps: Json) -> str:
    said = f"{units.flops(steps['flops'])} a step, or {units.flops(steps['flops_per_second'])}/s"
    said += " on each rank" * (steps["ranks"] > 1)
    hardware: Json = next(filter(None, (own["flops_hardware"] for own in report["processes"])), {})
    if steps["mfu"] is not None:
        return f"{said}: {units.share(steps['mfu'], 1)} of the peak (MFU)."
    if hardware.get("device", "cpu") == "cpu":
        return f"{said}."
    return (
        f"{said}. For the MFU, set STEPSCOPE_PEAK_TFLOPS to the peak of one {hardware['device']}."
    )


def say_headline(steps: Json) -> str:
    name = "step" if steps["name"] == "step" else f"{steps['name']} step"
    count = units.counted(steps["count"] // steps["ranks"], name)
    facts = [f"{count} of {units.duration(wall_ns(steps, 'mean'))}", *_rates(steps)[-2:]]
    if steps["mfu"] is not None:
        facts.append(f"{units.share(steps['mfu'], 1)} MFU")
    return ", ".join(facts)


def _wrapped(items: list[str], terminal: Terminal) -> Iterator[str]:
    line = ""
    for item in items:
        if line and len(line) + 3 + len(item) > terminal.width:
            yield terminal.line(line)
            line = ""
        line += ("   " if line else "  ") + item
    yield terminal.line(line)


def _metrics(metrics: list[Json], terminal: Terminal) -> Iterator[str]:
    if not metrics:
        return
    yield ""
    yield terminal.heading("Metrics")
    shown = metrics[:_MOST_METRICS]
    columns = ["first", "last", "min", "max"]
    if any(metric["total"] is not None for metric in shown):
        columns.append("total")
    rows = [["", *columns]]
    for metric in shown:
        name = metric["name"] + (f" ({metric['unit']})" if metric["unit"] else "")
        rows.append([name, *(units.number(metric[column]) for column in columns)])
    yield from terminal.table(rows)
    if len(metrics) > len(shown):
        yield f"  ... and {len(metrics) - len(shown):,} more; --json lists them."
    for metric in [metric for metric in metrics if metric["nonfinite"]][:_MOST_METRICS]:
        times = units.counted(metric["nonfinite"], "time")
        yield terminal.line(f"  {metric['name']} was NaN or infinite {times}.")

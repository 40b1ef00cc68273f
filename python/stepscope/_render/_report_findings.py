"""The report's findings, and what they rest on."""

from __future__ import annotations

from . import _units as units
from ._report_budget import unnamed_share
from ._report_wall import ASK_FOR_KERNELS, is_undecided, say_bound, wall_ns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from ._terminal import Terminal

    Json = dict[str, Any]

_MOST_FINDINGS = 8
_MOST_RANGES = 6
_MOST_THREADS = 4
_MOST_FRAMES = 6
_FEWEST_STEPS = 10
_MOST_UNNAMED = 0.1
_RULES = {
    "optimizer": "a train step for each update by an optimizer",
    "parameters": "a train step for each change of the parameters, as there is no optimizer",
    "backward": "a train step for each backward pass, as no update was seen",
    "inference": "an eval step for each forward pass without gradients",
    "lightning": "Lightning's, by its global step",
    "transformers": "the Trainer's, by its global step",
    "jit": "one for each call of a jitted function that repeats",
    "marks": "the program's own marks",
}
_OTHER_STEPS = {
    "generate": "a generate step for each call of generate()",
    "rollout": "a rollout step for each stretch of acting in an environment",
}


def render_findings(report: Json, terminal: Terminal) -> Iterator[str]:
    findings = report["findings"]
    notes = [ASK_FOR_KERNELS] * any(map(is_undecided, report["steps"][:1]))
    notes += [*_warm_up(report), *_rules(report), *_probes(report), *_overhead(report)]
    if not (findings or notes or report["steps"]):
        return
    yield ""
    yield terminal.heading("Findings")
    if not findings and report["steps"]:
        yield from terminal.paragraph(say_nothing_found(report))
    several_ranks = len({process["rank"] for process in report["processes"]}) > 1
    for place, finding in enumerate(findings[:_MOST_FINDINGS], 1):
        yield from render_finding(finding, terminal, f"{place}. ", several_ranks)
        yield ""
    if len(findings) > _MOST_FINDINGS:
        yield f"  ... and {len(findings) - _MOST_FINDINGS:,} smaller; --json lists them."
    for note in notes:
        yield from terminal.paragraph(note)


def render_finding(
    finding: Json, terminal: Terminal, label: str, with_ranks: bool
) -> Iterator[str]:
    title = finding["kind"]
    if finding["cost_ns"]:
        title += f": {say_gain(finding)}"
    if with_ranks:
        title += ", on " + say_ranks(finding["ranks"])
    yield terminal.heading(f"  {label}{title}")
    indent = 2 + len(label)
    yield from terminal.paragraph(finding["summary"], indent)
    if finding["steps"]:
        name = "" if finding["step_name"] == "step" else finding["step_name"] + " "
        yield from terminal.paragraph(f"Steps: {name}{say_ranges(finding['steps'])}", indent)
    if finding["where"]:
        yield from terminal.paragraph(f"Where: {finding['where']}", indent)
    yield from terminal.paragraph(f"Try: {finding['advice']}", indent)
    if finding["kind"] in ("hang", "mismatch"):
        yield from _stacks(finding["stacks"], terminal, " " * indent)


def say_gain(finding: Json) -> str:
    gain, share = finding["gain_ns"], finding["share"]
    if finding["kind"] in ("hang", "mismatch"):
        return f"{units.duration(gain)} lost, {units.share(share, 1)} of the loop"
    low, high = (round(100 * share * finding[f"gain_{end}_ns"] / gain) for end in ("low", "high"))
    within = f" ({low}-{min(high, 100)}%)" if high - low > 1 else ""
    whole = "run" if finding["kind"] == "start_up" else "loop"
    return f"{units.duration(gain)} to gain, {units.share(share, 1)} of the {whole}{within}"


def ended_badly(process: Json) -> bool:
    ending = process["ending"]
    failed = ending["state"] not in ("finished", "running") or ending["exit_code"]
    return bool(failed) and not process["imported"]


def say_ranges(ranges: Sequence[Sequence[int]]) -> str:
    parts = [str(low) if low == high else f"{low}-{high}" for low, high in ranges[:_MOST_RANGES]]
    return ", ".join(parts + ["..."] * (len(ranges) > _MOST_RANGES))


def say_ranks(ranks: Sequence[int]) -> str:
    ranges: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if ranges and ranges[-1][1] == rank - 1:
            ranges[-1][1] = rank
        else:
            ranges.append([rank, rank])
    if len(ranges) > _MOST_RANGES:
        return f"{len(set(ranks)):,} ranks ({say_ranges(ranges)})"
    return f"rank{'s' * (len(set(ranks)) > 1)} {say_ranges(ranges)}"


def _stacks(stacks: list[Json], terminal: Terminal, indent: str) -> Iterator[str]:
    for stack in stacks[:_MOST_THREADS]:
        yield terminal.line(f"{indent}{stack['thread'] or 'A thread'}, innermost first:")
        for frame in stack["frames"][:_MOST_FRAMES]:
            yield terminal.line(f"{indent}  {frame}")
    if len(stacks) > _MOST_THREADS:
        more = units.counted(len(stacks) - _MOST_THREADS, "more thread")
        yield f"{indent}... and {more}; --json lists them."


def say_nothing_found(report: Json) -> str:
    if not report["complete"]:
        return "None in the part that is there, which says nothing of the rest."
    if report["diagnosed_steps"] < _FEWEST_STEPS:
        return "None, but so few steps say little."
    if any(map(ended_badly, report["processes"])):
        return "None in the steps, but the run did not end well."
    if any(map(is_undecided, report["steps"][:1])):
        return "None that events show. No pause, stall, slowdown or leak stands out."
    if (unnamed := unnamed_share(report)) > _MOST_UNNAMED:
        return (
            f"No pause, stall, slowdown or leak stands out. But {units.share(unnamed, 1)} of the"
            " loop has neither a scope nor a line, and may be slow in every step."
        )
    healthy = "None: the run is healthy. No pause, stall, slowdown or leak stands out."
    return " ".join([healthy, *filter(None, map(say_bound, report["steps"][:1]))])


def _warm_up(report: Json) -> Iterator[str]:
    least = max((wall_ns(steps, "p50") for steps in report["steps"][:1]), default=0)
    for warm_up in [each for each in report["warm_up"] if each["extra_ns"] > least][:2]:
        compiling = warm_up["compile_ns"] and f", {units.duration(warm_up['compile_ns'])} compiling"
        yield (
            f"Warm-up, set apart: {warm_up['step_name']} {say_ranges([warm_up['steps']])} took"
            f" {units.duration(warm_up['extra_ns'])} extra{compiling or ''}."
        )


def _rules(report: Json) -> Iterator[str]:
    is_found = any(own["step_rule"] not in (None, "", "marks") for own in report["processes"])
    rules = {
        f"one for each call of {process['step_on']}"
        if process["step_on"]
        else _RULES.get(process["step_rule"], process["step_rule"]): None
        for process in report["processes"]
        if process["step_rule"]
    }
    names = {steps["name"] for steps in report["steps"]}
    if _RULES["inference"] in rules and "generate" in names and "eval" not in names:
        del rules[_RULES["inference"]]
    rules |= {said: None for name, said in _OTHER_STEPS.items() if name in names and is_found}
    if rules:
        yield f"Steps: {'; '.join(rules)}."


def _probes(report: Json) -> Iterator[str]:
    reasons = {
        probe.removeprefix("auto_"): why
        for process in report["processes"]
        for probe, why in process["unavailable"].items()
        if probe.startswith("auto_")
    }
    for probe, why in reasons.items():
        yield f"The {probe} probe is off: {why.rstrip('.')}."


def _overhead(report: Json) -> Iterator[str]:
    if overhead := report["overhead"]:
        share = overhead["share"]
        said = "under 0.01%" if share < 0.0001 else f"about {100 * share:.2g}%"
        yield f"Recording took {said if share < 0.995 else 'most'} of the loop's time, by estimate."

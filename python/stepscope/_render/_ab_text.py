"""The result of `stepscope ab` in words, made from its JSON alone."""

from __future__ import annotations

from . import _units as units
from ._diff_text import per, percent, tables
from ._summary import Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Json = dict[str, Any]

_FEW_STEPS = 400
_STOPPED = {
    "verdict": "It stopped once the verdict was known",
    "time": "It stopped when the time was up",
    "interrupt": "It was interrupted",
}


def _interval(result: Json) -> str:
    return f"{percent(result['change_low'])} to {percent(result['change_high'])}"


def say_progress(found: Json, seconds: float) -> str:
    within = "" if found["change_low"] is None else f" ({_interval(found)})"
    return f"{seconds:4.0f} s, launch {found['launches']}: {percent(found['change'])}{within}"


def summarize(result: Json) -> Summary:
    title = (
        f"{result['verdict']}: {result['step_name']} {percent(result['change'])}, from"
        f" {units.duration(result['a_ns'])} to {units.duration(result['b_ns'])} {per(result)}"
    )
    return Summary(title, [*_notes(result)], [*tables(result)])


def _notes(result: Json) -> Iterator[str]:
    if result["change_low"] is None:
        yield "There are too few blocks to tell."
    else:
        yield (
            f"The change is from {_interval(result)}, with 95% confidence; the limit is"
            f" {100 * result['threshold']:g}%."
        )
    for side, command in zip("AB", result["commands"], strict=True):
        yield f"{side} is: {command}."
    yield (
        f"{_STOPPED[result['stopped']]}, after {units.counted(result['measured_steps'], 'step')} a"
        f" side in {units.counted(result['launches'], 'launch', 'launches')}."
    )
    if result["verdict"] == "inconclusive":
        yield "A longer --time narrows the interval."
    if result["longest_launch"] < _FEW_STEPS:
        yield f"It lacks any cost that is rarer than one in {result['longest_launch']} steps."
    for warning in result["warnings"]:
        yield f"Warning: {warning}."

"""What bounds a step, and what its wall time is made of."""

from __future__ import annotations

from . import _units as units

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ._terminal import Terminal

    Json = dict[str, Any]

BOUNDS = {
    "host": "the host",
    "device": "the device",
    "input": "the input",
    "communication": "communication",
}
WIDE_RANGE = 0.2  # of a step
ASK_FOR_KERNELS = (
    "Events cannot tell how busy the device is between them. `stepscope run --kernels` records its"
    " kernels for a few steps, which can."
)
_MOST_PARTS = 8
_SMALLEST_PART = 0.01


def wall_ns(steps: Json, figure: str) -> int:
    """Steps of very many names have no wall time, and then have their durations."""
    wall = steps[f"wall_{figure}_ns"]
    return int(steps[f"{figure}_ns"] if wall is None else wall)


def say_bound(steps: Json) -> str:
    """Empty if it is not known, or if the host has nothing to wait for."""
    if steps["bound"] is None or (steps["bound"] == "host" and not steps["device"]):
        return ""
    said = f"{BOUNDS[steps['bound']].capitalize()} is the bottleneck"
    if not (device := steps["device"]):
        return said + "."
    low, high = (round(100 * device[key]) for key in ("busy_low", "busy_high"))
    if is_undecided(steps):
        said = said.replace(" is ", " is probably ")
    busy = f"{high}%" if high - low <= 1 else f"{low} to {high}%"
    who = "it" if steps["bound"] == "device" else "the device"
    return f"{said}: {who} is busy {busy} of the time."


def is_undecided(steps: Json) -> bool:
    device = steps["device"]
    return (
        bool(device)
        and device["source"] == "events"
        and device["busy_high"] - device["busy_low"] > WIDE_RANGE
    )


def render_wall_parts(steps: Json, terminal: Terminal) -> Iterator[str]:
    parts = sorted((steps["device"] or {}).get("parts", ()), key=lambda part: -part["mean_ns"])
    whole = sum(part["mean_ns"] for part in parts)
    rows = [
        [part["path"], units.duration(part["mean_ns"]), units.share(part["mean_ns"], whole)]
        for part in parts[:_MOST_PARTS]
        if part["mean_ns"] > _SMALLEST_PART * whole
    ]
    if rows:
        yield ""
        yield from terminal.table(
            [["wall time, less what the device hides", "a step", "share"], *rows]
        )

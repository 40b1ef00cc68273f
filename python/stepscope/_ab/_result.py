"""What `stepscope ab --json` prints: the verdict of the turns, and the rest from the captures."""

from __future__ import annotations

from typing import Any

from .. import _record
from .._errors import CaptureError
from .._reading._comparison import diff
from .._reading._run_reader import SCHEMA_VERSION, RunReader
from ._trial import Plan, Trial

Json = dict[str, Any]


def describe(trial: Trial, plan: Plan, path: str, ids: dict[str, str], stopped: str) -> Json:
    """`ids` has the attempts' ids by the sides' labels."""
    found = trial.record.judge(is_last_look=stopped == "time")
    del found["decided"]
    result = {
        "schema_version": SCHEMA_VERSION,
        **found,
        "threshold": plan.threshold,
        "stopped": stopped,
        "in_turn": plan.in_turn,
        "step_name": trial.names[0],
        "pairs": len(trial.record.pairs),
        "measured_steps": sum(a.steps for a, _ in trial.record.pairs),
        "longest_launch": trial.longest_launch,
        "commands": [_record.masked(command) for command in plan.commands],
        "path": path,
        **{key: [] for key in ("attempts_a", "attempts_b", "steps", "memory", "warnings")},
    }
    if trial.names[0] != trial.names[1]:
        result["warnings"].append(f"A's steps are {trial.names[0]}, and B's are {trial.names[1]}")
    try:
        _add_captures(result, trial, ids)
    except (CaptureError, ValueError) as error:
        result["warnings"].append(f"scopes and lines are not compared: {error}")
    return result


def _add_captures(result: Json, trial: Trial, ids: dict[str, str]) -> None:
    path, unit = result["path"], trial.record.unit()
    a, b = ([RunReader(path, ids[own]) for own in trial.labels if own[0] == side] for side in "AB")
    work = (trial.names[0], result["unit"], trial.record.in_a_step(unit)) if unit else None
    found = diff(a, b, result["threshold"], work=work)
    result |= {key: found[key] for key in ("attempts_a", "attempts_b", "memory")}
    result["warnings"] += found["warnings"]
    kept = ("name", "unit", "scopes", "lines", "loss")
    for steps in sorted(found["steps"], key=lambda steps: steps["name"] != trial.names[0]):
        result["steps"].append({key: steps[key] for key in kept})
        if (loss := steps["loss"]) and loss["parts"]:
            result["warnings"].append(
                f"the loss curves part: {loss['name']} ends near {loss['a']:.4g} in A and"
                f" {loss['b']:.4g} in B"
            )

"""What `stepscope run` costs a loop, by `stepscope ab`: the same program, recorded and not."""

from __future__ import annotations

import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from command_rows import seconds_to_run
from harness import Places, Result, require_complete, side_by_side
from torch_loop import STEADY_HEAP, Loop, rows_for_5_ms, under_stepscope

_PROGRAM = str(Path(__file__).with_name("overhead_loop.py"))


def _overhead(places: Places, kind: str, size: int, seconds: int) -> tuple[str, float]:
    run, program = places.scratch / f"ab-{kind}-{size}", [sys.executable, _PROGRAM, kind, str(size)]
    sides = [shlex.join(["env", "STEPSCOPE_RECORD=", *program, "marked"]), shlex.join(program)]
    # With no threshold, it takes all of its time or is sure of the sign.
    options = ["--json", "--fail-above=0%", f"--time={seconds}s", f"-o{run}"]
    done = subprocess.run(
        [sys.executable, "-m", "stepscope", "ab", *options, *sides],
        env=os.environ | STEADY_HEAP,
        capture_output=True,
        check=False,
    )
    if not done.stdout:
        raise RuntimeError(done.stderr.decode())
    require_complete(run)
    found = json.loads(done.stdout)
    interval = f"{100 * found['change_low']:.1f} to {100 * found['change_high']:.1f}%"
    return f"{found['a_ns'] / 1e6:.1f} ms a step; {interval}", 100 * found["change"]


def auto_step(places: Places) -> Iterator[Result]:
    yield Result(
        "stepscope run, PyTorch step", *_overhead(places, "wide", 192, 120), "% slower", "<=", 0.5
    )


def auto_hooks(places: Places) -> Iterator[Result]:
    """Without the costs of a run's first steps, and those of `ab` itself."""
    script = Path(__file__).with_name("hook_cost.py")
    for what, rows in (("PyTorch step", 192), ("a short step", 8)):
        command = [sys.executable, str(script), str(rows), str(places.scratch / f"hooks-{rows}")]
        step, added = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        measured = f"{added / 1e3:.1f} us in a step of {step / 1e6:.1f} ms"
        yield Result(f"Hooks in turns, {what}", measured, 100 * added / step, "% slower")


def other_steps(places: Places) -> Iterator[Result]:
    for what, kind, size in (
        ("a short step", "wide", 8),
        ("JAX", "jax", 256),
        ("1,000 modules", "deep", 8),
    ):
        yield Result(f"stepscope run, {what}", *_overhead(places, kind, size, 60), "% slower")


def watchdog(places: Places) -> Iterator[Result]:
    script, run = places.scratch / "loop.py", places.scratch / "watched"
    rows = rows_for_5_ms(script)
    plain, recorded = Loop(script, rows), Loop(script, rows, under_stepscope(run))
    for loop in (plain, recorded) * 3:
        loop.block()
    watched, began = recorded.watchdog_seconds(), os.times().elapsed
    step = statistics.median([loop.block() for loop in (plain, recorded) * 60])
    share = 100 * (recorded.watchdog_seconds() - watched) / (os.times().elapsed - began)
    plain.close()
    recorded.close()
    require_complete(run)
    yield Result("Stall watchdog", f"steps of {step * 1e3:.1f} ms", share, "% of a core", "<=", 0.5)
    yield Result(
        "Losses, bit for bit", "693 steps", plain.losses != recorded.losses, "runs differ", "<=", 0
    )


def start_up(places: Places) -> Iterator[Result]:
    for what, source, rounds in (("an empty script", "", 9), ("`import torch`", "import torch", 5)):
        script = places.scratch / "starts.py"
        script.write_text(source)
        recorded = seconds_to_run(*under_stepscope(places.scratch / "starts"), str(script))
        seconds = side_by_side(
            {"off": seconds_to_run(sys.executable, str(script)), "on": recorded}, rounds
        )
        added = 1e3 * (seconds["on"] - seconds["off"])
        yield Result(
            f"stepscope run, on {what}", f"{seconds['off']:.2f} s without", added, "ms more"
        )

"""One loop on `neuralqx.profile` and on the layer, each in a process of its own."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import DroppedError, Places, Result, side_by_side

STEPS = 10_000
SECTIONS = 7  # in each
IMPORTS = {
    "original": "import neuralqx_original; nqx = neuralqx_original.load()",
    "ours": "from stepscope.compat import neuralqx as nqx",
}

# Imports and the first call are left out, as the original's take seconds. Writing files counts.
PROGRAM = f"""
import time
import jax  # as every program of the original's does

estimate = nqx.wrap_callable(lambda: 1.0, name="estimate")

@nqx.profile(cat="vmc")
def iteration():
    with nqx.section("sampling", cat="vmc", args={{"chains": 16}}):
        pass
    with nqx.section("expectation", cat="vmc") as section:
        section.sync(estimate())
    with nqx.section("gradient", cat="vmc", flops=1e6, bytes=1e5):
        pass
    with nqx.section("update", cat="vmc"):
        pass

def loop(count):
    for number in range(count):
        with nqx.step(number, name="VMC"):
            iteration()

loop(1)
start = time.process_time_ns()
loop({STEPS})
nqx.flush()
print(time.process_time_ns() - start)
"""


def ns_per_section(places: Places, side: str, settings: dict[str, str]) -> float:
    """CPU time, so that the recorder's writer counts too."""
    path = [places.build.parent / "peers" / "neuralqx", Path(__file__).parents[1] / "tests/peers"]
    environment = os.environ | settings | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    with tempfile.TemporaryDirectory(dir=places.scratch) as folder:
        command = [sys.executable, "-c", IMPORTS[side] + PROGRAM]
        ns = int(subprocess.check_output(command, cwd=folder, env=environment))
        if settings:
            (summary,) = Path(folder).rglob("summary_rank000000.json")
            if dropped := json.loads(summary.read_text()).get("dropped"):
                raise DroppedError(dropped)
    return ns / (STEPS * SECTIONS)


def neuralqx_layer(places: Places) -> Iterator[Result]:
    cases = {
        "": {"NQX_PROFILE": "1"},
        ", with a trace": {"NQX_PROFILE": "1", "NQX_PROFILE_TRACE": "1"},
        ", off": {},
    }
    for case, settings in cases.items():
        ns = side_by_side(
            {side: functools.partial(ns_per_section, places, side, settings) for side in IMPORTS}, 5
        )
        figures = f"{ns['ours']:,.0f} ns a section; neuraLQX {ns['original']:,.0f} ns"
        ratio = ns["original"] / ns["ours"]
        yield Result(
            f"neuralqx layer{case}", figures, ratio, "x faster", ">=", 10 if settings else 1
        )

"""The stormlog layer beside its original. Without a GPU, that has only its CPU profiler."""

from __future__ import annotations

import json
import mmap
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import stepscope as ss
from harness import Places, Result, require_complete, side_by_side
from python_rows import ROUNDS, timer

STATEMENTS = {
    "CPUMemoryProfiler": 'with profiler.profile_context("x"): touch()',
    "profile_context": 'with module.profile_context("x"): touch()',
    "@profile_function": "decorated()",
}


def stormlog_layer(places: Places) -> Iterator[Result]:
    # In a process of its own, as this one may have imported another release of the original.
    peer = places.build.parent / "peers" / "stormlog"
    if not peer.is_dir():
        raise FileNotFoundError(f"{peer} is missing; `make test-peers` installs it")
    path = os.pathsep.join(filter(None, [str(peer), os.environ.get("PYTHONPATH")]))
    # By way of a shell's fork. A direct child inherits this process's resident peak, behind which
    # its own is about 10 us dearer to read.
    shell = ["sh", "-c", '"$@" || exit', "sh"]
    command = [*shell, sys.executable, __file__, str(places.scratch / "stormlog")]
    us = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))
    require_complete(places.scratch / "stormlog")
    for name in STATEMENTS:
        ours, theirs = us[f"ours {name}"], us[f"theirs {name}"]
        figures = f"{ours:.1f} us, recording too; the original {theirs:.0f} us"
        yield Result(f"stormlog layer: {name}", figures, theirs / ours, "x faster", ">=", 10)
    # The original refuses to run this without a GPU.
    ours, theirs = us["GPUMemoryProfiler"], us["theirs CPUMemoryProfiler"]
    figures = f"{ours:.1f} us; the original's CPU profiler {theirs:.0f} us"
    yield Result("stormlog layer: GPUMemoryProfiler", figures, theirs / ours, "x faster")


def touch() -> None:  # a page fault, which makes the high-water mark worth reading
    with mmap.mmap(-1, mmap.PAGESIZE) as page:
        page[0] = 1


def measure(run: str) -> dict[str, float]:
    from stormlog import context_profiler, cpu_profiler

    from stepscope.compat import stormlog

    sides: dict[str, tuple[Any, Any]] = {
        "ours": (stormlog, stormlog.CPUMemoryProfiler()),
        "theirs": (context_profiler, cpu_profiler.CPUMemoryProfiler()),
    }
    measures = {"bare": timer("touch()", 200, touch=touch)}
    for side, (module, profiler) in sides.items():
        module.set_global_profiler(profiler)
        names = {"module": module, "profiler": profiler, "touch": touch}
        for name, statement in STATEMENTS.items():
            decorated = module.profile_function(touch)
            measures[f"{side} {name}"] = timer(statement, 100, decorated=decorated, **names)
    measures["GPUMemoryProfiler"] = timer(
        STATEMENTS["CPUMemoryProfiler"], 100, profiler=stormlog.GPUMemoryProfiler(), touch=touch
    )
    with ss.start(run):
        ns = side_by_side(measures, ROUNDS)
    return {name: (value - ns["bare"]) / 1e3 for name, value in ns.items()}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))

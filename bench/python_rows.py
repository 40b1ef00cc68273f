"""The recorder as Python sees it, beside floors and peers."""

from __future__ import annotations

import os
import random
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import stepscope as ss
from harness import Places, Result, require_complete, side_by_side
from torch_loop import under_stepscope

ROUNDS = 31
SCOPES = [f"scope_{index}" for index in range(10)]
METRICS = [f"metric_{index}" for index in range(5)]


def timer(statement: str, count: int = 50_000, **names: Any) -> Callable[[], float]:
    """Nanoseconds each, the loop included."""
    timed = timeit.Timer(statement, globals=names)
    return lambda: timed.timeit(count) * 1e9 / count


def under_torch_profiler(measure: Callable[[], float]) -> Callable[[], float]:
    import torch

    def profiled() -> float:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
            return measure()

    return profiled


def python_scope(places: Places) -> Iterator[Result]:
    sys.path.append(str(places.build / "bench"))
    import empty_context
    import torch

    ours = timer('with ss.scope("x"): pass', ss=ss)
    empty = timer("with empty: pass", empty=empty_context.Empty())
    fast = timer('with fast("x"): pass', 5000, fast=torch._C._profiler._RecordFunctionFast)
    off = side_by_side({"ours": ours, "empty": empty}, ROUNDS)
    with ss.start(places.scratch / "scope") as recording:
        ns = side_by_side(
            {"ours": ours, "empty": empty, "torch": under_torch_profiler(fast)}, ROUNDS
        )
    require_complete(recording.path)

    figures = f"{ns['ours']:.0f} ns; empty C context manager {ns['empty']:.0f} ns"
    yield Result("with scope", figures, ns["ours"] / ns["empty"], "x", "<=", 2)
    figures = f"_RecordFunctionFast {ns['torch']:.0f} ns"
    yield Result("with scope", figures, ns["torch"] / ns["ours"], "x faster", ">=", 4)
    figures = f"{off['ours']:.0f} ns; empty {off['empty']:.0f} ns"
    yield Result("with scope, off", figures, off["ours"] / off["empty"], "x")


def decorator(places: Places) -> Iterator[Result]:
    os.environ.update(VOR_RECORD=str(places.scratch / "peer.vor"), VOR_RECORD_FLAME="1")
    import viztracer
    import vor

    def bare(x: int) -> int:
        return x

    def pass_through(*args: Any, **kwargs: Any) -> Any:
        return bare(*args, **kwargs)

    viztracer.VizTracer(log_sparse=True, verbose=0, output_file=str(places.scratch / "peer.json"))
    vor.enable()
    functions = {
        "bare": bare,
        "wrapper": pass_through,
        "ours": ss.profile(bare),
        "VizTracer": viztracer.log_sparse(bare),
        "vor": vor.profile(bare),
    }
    measures = {name: timer("f(1)", 20_000, f=function) for name, function in functions.items()}
    with ss.start(places.scratch / "decorator") as recording:
        ns = side_by_side({**measures, "frame": timer("mark()", 1, mark=vor.frame_mark)}, ROUNDS)
    require_complete(recording.path)

    adds = {name: value - ns["bare"] for name, value in ns.items()}
    figures = f"adds {adds['ours']:.0f} ns; a pass-through wrapper {adds['wrapper']:.0f} ns"
    yield Result("Decorated call", figures, adds["ours"] / adds["wrapper"], "x", "<=", 3)
    for peer in ("VizTracer", "vor"):
        figures = f"{peer} adds {adds[peer]:.0f} ns"
        yield Result("Decorated call", figures, adds["ours"] / adds[peer], "x", "<", 1)


def whole_step(places: Places) -> Iterator[Result]:
    import torch

    def step_cpu_ns(count: int = 10_000) -> float:
        start = time.process_time_ns()  # of all threads
        for number in range(count):
            with ss.step():
                for name in SCOPES:
                    with ss.scope(name):
                        pass
                for name in METRICS:
                    ss.metric(name, number / 7)
        ss.flush()
        return (time.process_time_ns() - start) / count

    peer = timer('with record("x"): pass', 2000, record=torch.profiler.record_function)
    with ss.start(places.scratch / "step") as recording:
        ns = side_by_side({"ours": step_cpu_ns, "torch": under_torch_profiler(peer)}, ROUNDS)
    require_complete(recording.path)
    figures = f"{ns['ours'] / 1e3:.1f} us of CPU; one record_function {ns['torch'] / 1e3:.1f} us"
    yield Result("Step, 10 scopes, 5 metrics", figures, ns["ours"] / ns["torch"], "x", "<=", 2)


_LONG_STEPS = f"""
import pathlib, random, sys, time, stepscope as ss
ss.start(sys.argv[1])
sizes = []
for _ in range(35):
    with ss.step():
        for name in {SCOPES}:
            with ss.scope(name):
                time.sleep(random.uniform(0.05, 0.15))
        for name in {METRICS}:
            ss.metric(name, random.random())
    sizes.append(sum(path.stat().st_size for path in pathlib.Path(sys.argv[1]).iterdir()))
print((sizes[-1] - sizes[4]) / 30)
"""


def disk_of_long_steps(places: Places) -> Iterator[Result]:
    script, marked, auto = (places.scratch / name for name in ("long.py", "marked", "auto"))
    script.write_text(_LONG_STEPS)
    commands: dict[str, list[str | Path]] = {
        "marked": [sys.executable, script, marked],
        "under stepscope run": [*under_stepscope(auto), script, auto],
    }
    started = {
        how: subprocess.Popen(line, stdout=subprocess.PIPE) for how, line in commands.items()
    }
    for (how, process), most in zip(started.items(), (300, 500), strict=True):
        each = float(process.communicate()[0])
        yield Result("Disk, a step of 1 s", f"{how}, with the samples", each, "bytes", "<=", most)


def disk_of_long_names(places: Places) -> Iterator[Result]:
    """As kernels have them. A flush stands for each second's append."""
    steps, names = 400, [f"{number:0>300}" for number in range(3000)]
    with ss.start(places.scratch / "long-names") as recording:
        time.sleep(2.1)  # from then on, chunks have sequels
        for _ in range(steps):
            with ss.step():
                for name in names:
                    with ss.scope(name):
                        pass
            ss.flush()
    require_complete(recording.path)
    size = sum(path.stat().st_size for path in recording.path.iterdir())
    each = size / steps / len(names)
    yield Result("Disk, each scope with a long name", "3,000 names of 300 bytes", each, "bytes")


def disk(places: Places) -> Iterator[Result]:
    steps = 1000

    def busy(mean_ns: float) -> None:
        end = time.perf_counter_ns() + mean_ns * random.uniform(0.5, 1.5)
        while time.perf_counter_ns() < end:
            pass

    def bytes_per_step(scopes: list[str]) -> float:
        with ss.start(places.scratch / f"disk-{len(scopes)}") as recording:
            for _ in range(steps):
                with ss.step():
                    for name in scopes:
                        busy(50_000)  # time between scopes costs bytes too
                        with ss.scope(name):
                            busy(450_000)
                    busy(5e6 - 500_000 * len(scopes))
                    for name in METRICS:
                        ss.metric(name, random.random())
        require_complete(recording.path)
        return sum(path.stat().st_size for path in recording.path.iterdir()) / steps

    without, whole = bytes_per_step([]), bytes_per_step(SCOPES)
    each = (whole - without) / len(SCOPES)
    yield Result("Disk, each added scope", "5 ms steps", each, "bytes", "<=", 6)
    yield Result("Disk, whole step", "10 scopes, 5 metrics", whole, "bytes", "<=", 200)

    # A step's counters are read in the gap after it.
    table = ss.open(places.scratch / f"disk-{len(SCOPES)}").steps().to_pydict()
    gaps = zip(table["gap_ns"][1:], table["counter_steps"], strict=False)
    costs = [gap for gap, steps_read in gaps if steps_read]
    figures = f"{len(costs)} readings of {sum(costs) / len(costs) / 1e3:.0f} us in {steps} steps"
    yield Result(
        "Host counters", figures, 100 * sum(costs) / sum(table["duration_ns"]), "%", "<", 0.1
    )

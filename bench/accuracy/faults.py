"""Faults in a program's code. Each draws its size, place and timing at random."""

from __future__ import annotations

import ctypes
import gc
import math
import os
import statistics
import threading
import time
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np
import torch

import stepscope as ss

from .plan import Plan, Truth

Fault = Callable[[Plan, Random], None]
_PLACES = ("top", "compute", "bottom")


def spin(seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sum(range(50))


def hold_the_gil(seconds: float) -> None:
    ctypes.PyDLL(None).usleep(round(seconds * 1e6))


def _share(random: Random) -> float:
    """Of the run, from 2.5% to 25%."""
    return 0.025 * 10 ** random.random()


def _some_steps(plan: Plan, random: Random, count: int) -> set[int]:
    count = max(1, min(count, plan.steps // 10))
    if count > 2 and random.random() < 0.6:
        period = (plan.steps - 10) // count
        return set(range(random.randrange(8, 8 + period), plan.steps - 1, period))
    return set(random.sample(range(8, plan.steps - 1), count))


def _stretch(plan: Plan, random: Random) -> range:
    length = round(plan.steps * random.uniform(0.12, 0.4))
    first = random.randrange(plan.steps // 10, plan.steps - length - 5)
    return range(first, first + length)


def _timed(truth: Truth, step: int, action: Callable[..., object], *args: Any) -> object:
    began = time.perf_counter()
    result = action(*args)
    truth.add(step, time.perf_counter() - began)
    return result


def input_wait(plan: Plan, random: Random) -> None:
    pattern = random.choice(("steady", "episode", "now and then"))
    delay = random.choice((time.sleep, spin))
    steps: range | set[int]
    if pattern == "steady":
        steps, each = range(plan.steps), plan.step_time * random.uniform(0.3, 1)
    elif pattern == "episode":
        steps = _stretch(plan, random)
        each = _share(random) * plan.duration / len(steps)
    else:
        steps = _some_steps(plan, random, random.randint(2, 10))
        each = _share(random) * plan.duration / len(steps)
    truth = plan.expect("input_wait", f"{pattern}, {delay.__name__} {each * 1e3:.1f} ms")
    if plan.program != "cnn":
        plan.on("data", lambda step: step in steps and _timed(truth, step, delay, each))
        return

    # The worker runs ahead, so only what the loop is left to wait for is lost.
    hidden = plan.step_time * (2 if pattern == "now and then" else 1.3)
    plan.on("data", lambda step: time.sleep(hidden + each) if step in steps else None)

    def measure() -> None:
        others = [wait for step, wait in enumerate(plan.waits) if step not in steps]
        usual = statistics.median(others) if others else 0
        for step in sorted(steps):
            truth.add(step, plan.waits[step] - usual if step > 0 else 0)

    plan.at_end.append(measure)


def watch_collections(plan: Plan, planted: bool) -> None:
    truth = plan.expect("gc", "full collections", planted)
    began = 0.0

    def note(phase: str, info: dict[str, int]) -> None:
        nonlocal began
        if phase == "start":
            began = time.perf_counter()
        elif info["generation"] == 2 and 0 < plan.step < plan.steps:
            truth.add(plan.step, time.perf_counter() - began)

    gc.callbacks.append(note)


def garbage(plan: Plan, random: Random) -> None:
    """Full collections, asked for or set off by what the program allocates."""
    kept = [[index] for index in range(random.randrange(20_000, 400_000))]
    steps = _some_steps(plan, random, random.randint(1, 6))
    if random.random() < 0.5:
        gc.freeze()
        kept += [[index] for index in range(random.randrange(600_000, 1_000_000))]
    plan.at_end.append(kept.clear)
    plan.on(random.choice(_PLACES[1:]), lambda step: step in steps and gc.collect())


def recompile(plan: Plan, random: Random) -> None:
    function: Callable[[Any], Any]
    if plan.program in ("jax_mlp", "simulation"):
        import jax

        function = jax.jit(lambda x: jax.numpy.sort(jax.nn.softmax(x @ x.T)).sum())
        make: Callable[[Any], Any] = np.ones
    else:
        function = torch.compile(
            lambda x: (x @ x.T).softmax(0).sum(), backend="aot_eager", dynamic=False
        )
        make = torch.ones
    steps = sorted(_some_steps(plan, random, random.randint(2, 6)))[:6]
    truth = plan.expect("compile", f"{len(steps)} new shapes")
    function(make((2, 8)))

    def call(step: int) -> None:
        if step in steps:
            _timed(truth, step, function, make((3 + steps.index(step), 8)))

    plan.on(random.choice(_PLACES[:2]), call)


def checkpoint(plan: Plan, random: Random) -> None:
    steps = _some_steps(plan, random, random.randint(3, 10))
    extra = torch.ones(round(_share(random) * plan.duration / len(steps) * 2e8))
    truth = plan.expect("checkpoint", f"{extra.nbytes / 1e6:.0f} MB")

    def save(step: int) -> None:
        path = plan.folder / f"{step}.checkpoint"
        if plan.state:
            torch.save({"model": plan.state, "extra": extra}, path)
        else:
            with ss.scope("save", "checkpoint"):
                extra.numpy().tofile(path)

    plan.on("bottom", lambda step: step in steps and _timed(truth, step, save, step))
    plan.at_end.append(lambda: list(map(os.unlink, plan.folder.glob("*.checkpoint"))))


def stall(plan: Plan, random: Random) -> None:
    cost = _share(random) * plan.duration
    steps = _some_steps(plan, random, random.randint(1, min(math.ceil(cost / 0.02), 12)))
    place, delay = random.choice(_PLACES), random.choice((time.sleep, spin, hold_the_gil))
    each = cost / len(steps)
    truth = plan.expect("stall", f"{len(steps)} x {delay.__name__} {each * 1e3:.0f} ms at {place}")
    plan.on(
        place, lambda n: n in steps and _timed(truth, n, delay, each * random.uniform(0.8, 1.2))
    )


def slowdown(plan: Plan, random: Random) -> None:
    first = round(plan.steps * random.uniform(0.2, 0.75))
    drifts = random.random() < 0.35
    place, delay = random.choice(_PLACES), random.choice((time.sleep, spin))
    each = _share(random) * plan.duration / (plan.steps - first)
    pattern = "drift" if drifts else "shift"
    truth = plan.expect("slowdown", f"{pattern}, {delay.__name__} {each * 1e3:.2f} ms at {place}")

    def slow(step: int) -> None:
        if step >= first:
            _timed(truth, step, delay, each * (2 * (step - first) / (plan.steps - first)) ** drifts)

    plan.on(place, slow)


def leak(plan: Plan, random: Random) -> None:
    first = random.choice((0, round(plan.steps * random.uniform(0.1, 0.5))))
    size = round(30e6 * 10 ** random.random() / (plan.steps - first))
    make = random.choice((lambda: b"x" * size, lambda: torch.ones(size // 4)))
    truth = plan.expect("memory_growth", f"{size / 1e3:.0f} kB a step from {first}")
    truth.steps, truth.cost = list(range(first, plan.steps)), size
    kept: list[object] = []
    # Touching new pages takes time, and saying so is no mistake.
    touching = plan.expect("slowdown", "the leak's page faults", planted=False)
    plan.on("bottom", lambda n: n >= first and _timed(touching, n, lambda: kept.append(make())))


def cache(plan: Plan, random: Random) -> None:
    """No fault: it levels off."""
    entries = round(plan.steps * random.uniform(0.1, 0.5))
    size = round(random.uniform(10e6, 40e6) / entries)
    kept: dict[int, bytes] = {}
    plan.on("bottom", lambda step: step < entries and kept.setdefault(step, b"x" * size))


def hang(plan: Plan, random: Random) -> None:
    when = random.randrange(plan.steps // 10, plan.steps // 3)
    place = random.choice(_PLACES + ("data",) * (plan.program != "gpt"))
    wait = random.choice((threading.Event().wait, spin, hold_the_gil))
    truth = plan.expect("hang", f"{wait.__name__} at {place}")

    def stick(step: int) -> None:
        if step == when:
            truth.add(step, time.time())
            plan.save()
            wait(60)

    plan.on(place, stick)


def nonfinite(plan: Plan, random: Random) -> None:
    plan.first_nan = first = random.randrange(1, plan.steps)
    plan.expect("nonfinite_metric", "NaN").steps = [first]


def regression(plan: Plan, random: Random) -> None:
    """Each step takes a tenth longer than it would have."""
    spent = [0.0]

    def slow(step: int) -> None:
        began = time.perf_counter()
        spin(0.1 * (plan.walls[-1] - spent[0]) if step > 3 else 0)
        spent[0] = time.perf_counter() - began

    plan.on("compute", slow)

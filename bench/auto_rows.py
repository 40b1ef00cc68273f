"""What `stepscope run` costs a PyTorch loop.

Its hooks stay once installed, so the plain side is a process that never imports stepscope. The two
take turns on one core, a block of steps each.
"""

from __future__ import annotations

import math
import os
import statistics
from collections.abc import Iterator

import stepscope as ss
from harness import Places, Result, require_complete
from torch_loop import Loop, rows_for_5_ms, under_stepscope

_PAIRS = 16  # of processes: each has its own layout in memory, and with it its own speed
_BLOCKS = 100
_T_QUANTILE = 2.13  # 97.5%, with 15 degrees of freedom


def auto_step(places: Places) -> Iterator[Result]:
    script = places.scratch / "loop.py"
    rows = rows_for_5_ms(script)
    slowdowns, plain_times, watchdog_shares, estimates, differing = [], [], [], [], 0
    for pair in range(_PAIRS):
        run = places.scratch / f"auto-{pair}"
        plain, recorded = Loop(script, rows), Loop(script, rows, under_stepscope(run))
        for loop in (plain, recorded) * 3:
            loop.block()
        watched, began = recorded.watchdog_seconds(), os.times().elapsed
        times = [(plain.block(), recorded.block()) for _ in range(_BLOCKS)]
        elapsed = os.times().elapsed - began
        watchdog_shares.append(100 * (recorded.watchdog_seconds() - watched) / elapsed)
        slowdowns.append(100 * (statistics.median(on / off for off, on in times) - 1))
        plain_times += [off for off, _ in times]
        differing += plain.losses != recorded.losses
        plain.close()
        recorded.close()
        require_complete(run)
        estimates.append(ss.open(run)._report()["overhead"]["estimate_ns"] / (_BLOCKS + 3) / 11)

    mean = statistics.mean(slowdowns)
    margin = _T_QUANTILE * statistics.stdev(slowdowns) / math.sqrt(_PAIRS)
    step = statistics.median(plain_times)
    figures = (
        f"{step * 1e3:.1f} ms a step; 95% interval {mean - margin:.2f} to {mean + margin:.2f}%;"
        f" the report estimates {statistics.mean(estimates) / step / 1e7:.2f}%"
    )
    yield Result("stepscope run, PyTorch step", figures, mean, "% slower", "<=", 0.5)
    share = statistics.median(watchdog_shares)
    yield Result("Stall watchdog", "in that loop", share, "% of a core", "<=", 0.5)
    yield Result("Losses, bit for bit", f"{_PAIRS} pairs of runs", differing, "differ", "<=", 0)

"""What `stepscope run` costs a PyTorch loop.

Its hooks stay once installed, so the plain side is a process that never imports stepscope. The two
take turns on one core, a block of steps each.
"""

from __future__ import annotations

import math
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import stepscope as ss
from harness import Places, Result, require_complete

_PAIRS = 16  # of processes: each has its own layout in memory, and with it its own speed
_BLOCKS = 100
_T_QUANTILE = 2.13  # 97.5%, with 15 degrees of freedom
_LOOP = """
import hashlib, os, sys, time, torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
rows, core = map(int, sys.argv[1:])
layers = [nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)]
model = nn.Sequential(*layers)
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
batches = [(torch.randn(rows, 256), torch.randint(10, (rows,))) for _ in range(8)]
loader = iter(torch.utils.data.DataLoader(batches * 10_000, batch_size=None))
losses = hashlib.sha256()

def step():
    inputs, labels = next(loader)
    loss = nn.functional.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.update(loss.item().hex().encode())

os.sched_setaffinity(0, {core})
for line in sys.stdin:
    step()  # the other process has had the caches
    start = time.perf_counter()
    for _ in range(10):
        step()
    print((time.perf_counter() - start) / 10, losses.hexdigest(), os.getpid(), flush=True)
"""


class _Loop:
    def __init__(self, script: Path, rows: int, run: Path | None = None) -> None:
        recorder = ["-m", "stepscope", "run", "-q", "-o", str(run)] if run else []
        core = max(os.sched_getaffinity(0))
        # Whether the allocator gives pages back in each step is otherwise a matter of luck.
        allocator = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
        self._process = subprocess.Popen(
            [sys.executable, *recorder, script, str(rows), str(core)],
            env=os.environ | allocator,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def block(self) -> float:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        print(file=self._process.stdin, flush=True)
        seconds, self.losses, self._pid = self._process.stdout.readline().split()
        return float(seconds)

    def watchdog_seconds(self) -> float:
        for thread in Path("/proc", self._pid, "task").iterdir():
            if (thread / "comm").read_text().strip() == "stepscope-watch":
                return int((thread / "schedstat").read_text().split()[0]) / 1e9
        raise RuntimeError("there is no watchdog")

    def close(self) -> None:
        self._process.communicate()


def _rows_for_5_ms(script: Path) -> int:
    rows = 128
    for _ in range(2):
        loop = _Loop(script, rows)
        rows = round(rows * 0.005 / statistics.median(loop.block() for _ in range(20)) / 8) * 8
        loop.close()
    return rows


def auto_step(places: Places) -> Iterator[Result]:
    script = places.scratch / "loop.py"
    script.write_text(_LOOP)
    rows = _rows_for_5_ms(script)
    slowdowns, plain_times, watchdog_shares, estimates, differing = [], [], [], [], 0
    for pair in range(_PAIRS):
        run = places.scratch / f"auto-{pair}"
        plain, recorded = _Loop(script, rows), _Loop(script, rows, run)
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

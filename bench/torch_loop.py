"""A PyTorch loop in a process of its own, which makes a block of steps when it is asked to."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

# Whether the allocator gives pages back in each step is otherwise a matter of luck. A recorded
# process is luckier, which would hide what recording costs.
STEADY_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}

LOOP = """
import hashlib, os, sys, time, torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
rows, core = int(os.environ["ROWS"]), int(os.environ["CORE"])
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

if "TRACEML_SESSION_ID" in os.environ:  # it needs the steps marked
    import traceml_ai
    traceml_ai.init(mode="auto")
    def step(unmarked=step):
        with traceml_ai.trace_step(model):
            unmarked()

if "PROFILE" in os.environ:
    profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
    profiler.start()

os.sched_setaffinity(0, {core})
for line in sys.stdin:
    step()  # the other process has had the caches
    start = time.perf_counter()
    for _ in range(10):
        step()
    print("block", (time.perf_counter() - start) / 10, losses.hexdigest(), os.getpid(), flush=True)
if "PROFILE" in os.environ:
    os._exit(0)
"""


class Loop:
    def __init__(
        self, script: Path, rows: int, launcher: Sequence[str] = (sys.executable,)
    ) -> None:
        settings = {"ROWS": str(rows), "CORE": str(max(os.sched_getaffinity(0)))}
        self._process = subprocess.Popen(
            [*launcher, script],
            cwd=script.parent,
            env=os.environ | settings | STEADY_HEAP,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def block(self) -> float:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        print(file=self._process.stdin, flush=True)
        line = next(line for line in self._process.stdout if line.startswith("block "))
        _, seconds, self.losses, self._pid = line.split()
        return float(seconds)

    def watchdog_seconds(self) -> float:
        for thread in Path("/proc", self._pid, "task").iterdir():
            if (thread / "comm").read_text().strip() == "stepscope-watch":
                return int((thread / "schedstat").read_text().split()[0]) / 1e9
        raise RuntimeError("there is no watchdog")

    def close(self) -> None:
        self._process.communicate()


def under_stepscope(run: Path) -> list[str]:
    return [sys.executable, "-m", "stepscope", "run", "-q", "-o", str(run)]


def rows_for_5_ms(script: Path) -> int:
    script.write_text(LOOP)
    rows = 128
    for _ in range(2):
        loop = Loop(script, rows)
        rows = round(rows * 0.005 / statistics.median(loop.block() for _ in range(20)) / 8) * 8
        loop.close()
    return rows

"""Faults of the machine: other processes on the loop's core, and a cgroup's quota."""

from __future__ import annotations

import os
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from random import Random

from .plan import Plan

_PERIOD_US = 100_000


def contention(plan: Plan, random: Random) -> None:
    length = round(plan.steps * random.uniform(0.05, 0.35))
    first = random.randrange(plan.steps // 10, plan.steps - length - 5)
    core = {max(os.sched_getaffinity(0))}
    spin = "import os, signal\nos.kill(os.getpid(), signal.SIGSTOP)\nwhile True: pass"
    rivals = [subprocess.Popen([sys.executable, "-Sc", spin]) for _ in range(random.randint(1, 3))]
    for rival in rivals:
        os.waitpid(rival.pid, os.WUNTRACED)
        os.sched_setaffinity(rival.pid, core)
    truth = plan.expect("contention", f"{len(rivals)} rivals for {length} steps")

    def switch(step: int) -> None:
        if step == 1:
            os.sched_setaffinity(0, core)
        for rival in rivals if step in (first, first + length) else ():
            rival.send_signal(signal.SIGCONT if step == first else signal.SIGKILL)

    def measure() -> None:
        usual = statistics.median(plan.off_core[:first])
        for step in range(first, first + length):
            truth.add(step, plan.off_core[step] - usual)

    plan.on("top", switch)
    plan.at_end.append(measure)


def quota_group(folder: Path) -> Path | None:
    """Where a trial's cgroup would be, below this process's own; None if none may be made."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        parent = Path("/sys/fs/cgroup", controllers, own.lstrip("/"))
        shared = parent / "cgroup.subtree_control"
        listed = shared.read_text().split() if shared.exists() else controllers.split(",")
        if "cpu" in listed and os.access(parent, os.W_OK):
            return parent / f"stepscope-accuracy-{folder.name}"
    return None


def throttling(plan: Plan, random: Random) -> None:
    group = quota_group(plan.folder)
    assert group is not None
    cores = random.uniform(0.4, 0.85)
    group.mkdir()
    if (group / "cpu.max").exists():
        (group / "cpu.max").write_text(f"{cores * _PERIOD_US:.0f} {_PERIOD_US}")
    else:
        (group / "cpu.cfs_quota_us").write_text(f"{cores * _PERIOD_US:.0f}")
    (group / "cgroup.procs").write_text(str(os.getpid()))
    truth = plan.expect("throttling", f"{cores:.2f} cores")

    def measure() -> None:
        usual = statistics.quantiles(plan.off_core, n=10)[0]
        for step, off in enumerate(plan.off_core):
            if step > 0 and off - usual > plan.step_time / 2:
                truth.add(step, off - usual)

    plan.at_end.append(measure)

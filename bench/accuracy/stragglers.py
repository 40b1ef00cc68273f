"""Jobs of two ranks over Gloo, of which one may be slowed."""

from __future__ import annotations

import gc
import os
import statistics
import sys
import time
from pathlib import Path
from random import Random
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

import stepscope as ss

from .faults import spin
from .plan import Plan
from .programs import Batches, Visit
from .trials import CONTEXT

CAUSES = ("data", "compute", "gc")
_RANKS = 2
_STEPS = 200
_USUAL_STEPS = 10


def _slow_down(plan: Plan, cause: str, random: Random) -> None:
    """By a share of what its latest steps would have taken without that."""
    share = 0.1 * 4 ** random.random() ** 2
    delay = random.choice((time.sleep, spin)) if cause == "data" else spin
    added: dict[int, float] = {}
    owed = 0.0
    if cause == "gc":
        gc.freeze()
        plan.at_end.append([[index] for index in range(random.randrange(50_000, 500_000))].clear)

    def slow(step: int) -> None:
        nonlocal owed
        if step < 3:
            return
        latest = range(max(step - _USUAL_STEPS, 1), step)
        owed += share * statistics.median(plan.walls[n] - added.get(n, 0) for n in latest)
        began = time.perf_counter()
        if owed > 0:
            gc.collect() if cause == "gc" else delay(owed)
        added[step] = time.perf_counter() - began
        owed -= added[step]

    plan.on({"gc": random.choice(("compute", "bottom"))}.get(cause, cause), slow)


def _rank(folder: Path, rank: int, style: str, cause: str | None, seed: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=_RANKS)
    plan = Plan(style, _STEPS, 0, folder)
    if cause:
        _slow_down(plan, cause, Random(seed))
    layers = [nn.Linear(128, 256), nn.ReLU(), Visit(plan), nn.Linear(256, 256), nn.ReLU()]
    model: Any = nn.Sequential(*layers, nn.Linear(256, 10))
    if style == "ddp":
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    with ss.start(folder / "run", auto=True):
        for inputs, labels in plan.loop(DataLoader(Batches(plan, 1024, 128), batch_size=None)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()
            if style == "all_reduce":
                dist.all_reduce(torch.cat([each.grad.flatten() for each in model.parameters()]))
            optimizer.step()
            plan.at("bottom")
    dist.destroy_process_group()


def trial(parent: Path, cause: str | None, index: int, seed: str) -> bool:
    """Whether just the slowed rank is named, with its cause; without one, whether any is."""
    style, slowed = ("ddp", "all_reduce")[index // _RANKS % 2], index % _RANKS
    folder = parent.resolve() / f"ranks-{cause or 'even'}-{index}-{style}"
    if not folder.exists():
        folder.mkdir(parents=True)
        processes = [
            CONTEXT.Process(
                target=_rank,
                args=(
                    folder,
                    rank,
                    style,
                    cause if rank == slowed else None,
                    f"{seed}{cause}{index}",
                ),
            )
            for rank in range(_RANKS)
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
            if process.exitcode != 0:
                raise RuntimeError(f"the trial in {folder} failed")
    found = [each for each in ss.open(folder / "run").findings() if each["kind"] == "straggler"]
    blamed = [(each["ranks"], each["evidence"]["cause"]) for each in found]
    named = blamed[:1] == [([slowed], cause)] and all(ranks == [slowed] for ranks, _ in blamed)
    if not named if cause else found:
        print(f"{folder.name}: {[each['summary'] for each in found]}", file=sys.stderr, flush=True)
    return named if cause else bool(found)

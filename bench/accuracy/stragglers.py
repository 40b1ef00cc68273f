"""Jobs of several ranks, over Gloo or on the CUDA double, of which one may be slowed or fail."""

from __future__ import annotations

import gc
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import stepscope as ss

from . import rank_double
from .faults import spin
from .plan import Plan
from .programs import Batches
from .rank_jobs import JOBS
from .trials import CONTEXT

# By transport.
CAUSES = {"gloo": ("data", "compute", "gc"), "double": ("data", "slow_gpu")}
FAILURES = {"gloo": ("raise", "kill", "hang", "branch"), "double": ("raise", "kill", "hang")}
_HOW = {"raise": "failed", "kill": "failed", "hang": "hung", "branch": "mismatch"}
_ROOT = Path(__file__).resolve().parents[2]
_STEPS = 120
_USUAL_STEPS = 10
_HANG_SECONDS = 4.5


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


def _plant_failure(plan: Plan, failure: str, random: Random) -> None:
    side = dist.new_group()
    when = random.randrange(15, 30)

    def fail(step: int) -> None:
        if step != when:
            return
        (plan.folder / "failed").touch()
        if failure == "raise":
            raise ValueError("a bad sample")
        if failure == "kill":
            os.kill(os.getpid(), 9)
        dist.barrier(side) if failure == "branch" else time.sleep(60)

    if failure:
        plan.on(random.choice(("data", "compute", "bottom")), fail)


def _rank(folder: Path, rank: int, style: str, fault: str, seed: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    os.dup2(os.open(folder / "errors", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    torch.set_num_threads(1)
    make, ranks = JOBS[style]
    with ss.start(folder / "run", auto=True):
        dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
        plan = Plan(style, _STEPS, 0, folder)
        _plant_failure(plan, fault * (fault in _HOW), Random(seed))
        if fault in CAUSES["gloo"]:
            _slow_down(plan, fault, Random(seed))
        model, find_gradients = make(plan)
        optimizer = torch.optim.SGD(model.parameters(), 1e-3)
        for inputs, labels in plan.loop(DataLoader(Batches(plan, 1024, 128), batch_size=None)):
            optimizer.zero_grad()
            find_gradients(inputs, labels)
            optimizer.step()
            plan.at("bottom")
    dist.destroy_process_group()


def _run_over_gloo(folder: Path, style: str, fault: str, culprit: int, seed: str) -> None:
    processes = [
        CONTEXT.Process(target=_rank, args=(folder, rank, style, fault * (rank == culprit), seed))
        for rank in range(JOBS[style][1])
    ]
    for process in processes:
        process.start()
    while any(process.is_alive() for process in processes):
        time.sleep(0.1)
        failed = folder / "failed"
        if failed.exists() and time.time() - failed.stat().st_mtime > _HANG_SECONDS:
            for process in processes:
                process.kill()
    if fault not in _HOW and any(process.exitcode for process in processes):
        raise RuntimeError(f"the trial in {folder} failed")


def _run_on_double(folder: Path, style: str, fault: str, culprit: int, seed: str) -> None:
    share = 0.15 * 4 ** Random(seed).random() ** 2
    command = [sys.executable, rank_double.__file__, str(folder / "run"), style, fault]
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(_ROOT / "build" / "dev" / "tests" / "doubles"),
        "PYTHONPATH": str(_ROOT / "tests" / "doubles"),
        "WORLD_SIZE": str(rank_double.RANKS),
    }
    processes = [
        subprocess.Popen(
            [*command, str(culprit), str(share)],
            env=environment | {"RANK": str(rank)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if fault == "raise" else None,
        )
        for rank in range(rank_double.RANKS)
    ]
    for process in processes:
        assert process.stdout is not None
        process.stdout.readline()
    start = f"{time.monotonic() + 0.05}\n".encode()
    for process in processes:
        assert process.stdin is not None
        os.write(process.stdin.fileno(), start)
    for process in processes:
        process.communicate()


def helps(parent: Path, transport: str, fault: str, index: int) -> bool:
    """Whether the job is faster without its straggler's cause. Both trials must have been run."""
    style = list(JOBS)[index % len(JOBS)]
    folders = (parent / f"ranks-{transport}-{own}-{index}-{style}" for own in (fault, "even"))
    slow, even = (ss.open(own / "run")._report()["steps"][0]["wall_mean_ns"] for own in folders)
    return bool(even < slow)


def trial(parent: Path, transport: str, fault: str, index: int, seed: str) -> bool:
    """Whether just the culprit is named, with its cause; without a fault, whether any rank is."""
    style = list(JOBS)[index % len(JOBS)]
    seed = f"{seed}{fault}{index}"
    culprit = Random(seed + "rank").randrange(
        JOBS[style][1] if transport == "gloo" else rank_double.RANKS
    )
    folder = parent.resolve() / f"ranks-{transport}-{fault or 'even'}-{index}-{style}"
    if not folder.exists():
        folder.mkdir(parents=True)
        run = _run_over_gloo if transport == "gloo" else _run_on_double
        run(folder, style, fault, culprit, seed)
    command = [sys.executable, "-m", "stepscope", "report", "--json", str(folder / "run")]
    report = json.loads(subprocess.check_output(command))
    if fault in _HOW:
        said = [
            (own["first_ranks"], own["first"] and own["first"]["how"])
            for own in report["post_mortems"]
        ]
        right = said == [([culprit], _HOW[fault])]
    else:
        said = [
            (own["ranks"], own["cause"]) for own in report["findings"] if own["kind"] == "straggler"
        ]
        alone = all(ranks == [culprit] for ranks, _ in said)
        right = said[:1] == [([culprit], fault)] and alone if fault else not said
    if not right:
        print(f"{folder.name}: of rank {culprit}, it says {said}", file=sys.stderr, flush=True)
    return right == bool(fault)

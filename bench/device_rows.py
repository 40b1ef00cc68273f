"""The sampler, memory scopes and, where there is a GPU, device scopes."""

from __future__ import annotations

import mmap
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import stepscope as ss
from harness import Places, Result, require_complete, side_by_side
from python_rows import ROUNDS, timer


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def cpu_ns_of_thread(name: str) -> int:
    tasks = Path("/proc/self/task").iterdir()
    (task,) = (task for task in tasks if (task / "comm").read_text().strip() == name)
    return int((task / "schedstat").read_text().split()[0])


def sampling(places: Places) -> Iterator[Result]:
    seconds = 60
    what = "host"
    if has_gpu():
        import torch

        torch.ones(1, device="cuda")
        what = "host and GPU"
    with ss.start(places.scratch / "sampling"):
        time.sleep(2.5)  # past opening files and NVML
        before = [cpu_ns_of_thread(name) for name in ("stepscope-probe", "stepscope")]
        time.sleep(seconds)
        after = [cpu_ns_of_thread(name) for name in ("stepscope-probe", "stepscope")]
    sampler, writer = ((end - start) / seconds for start, end in zip(before, after, strict=True))
    figures = f"{what}: {sampler / 1e3:.0f} us a second; the idle writer {writer / 1e3:.0f} us"
    yield Result("Default sampling", figures, sampler / 1e7, "% of a core", "<=", 0.1)


def memory_scope(places: Places) -> Iterator[Result]:
    from stormlog.cpu_profiler import CPUMemoryProfiler

    def touch() -> None:  # a page fault, which makes the high-water mark worth reading
        with mmap.mmap(-1, mmap.PAGESIZE) as page:
            page[0] = 1

    def peer() -> float:
        return timer(
            'with p.profile_context("x"): touch()', 200, p=CPUMemoryProfiler(), touch=touch
        )()

    measures = {
        "ours": timer('with ss.scope("x", memory=True): touch()', 2000, ss=ss, touch=touch),
        "peak": timer('with ss.scope("x", memory="peak"): touch()', 2000, ss=ss, touch=touch),
        "stormlog": peer,
        "bare": timer("touch()", 2000, touch=touch),
    }
    with ss.start(places.scratch / "memory-scope") as recording:
        ns = side_by_side(measures, ROUNDS)
    require_complete(recording.path)
    us = {name: (value - ns["bare"]) / 1e3 for name, value in ns.items()}
    figures = f"{us['ours']:.1f} us; stormlog's profile_context {us['stormlog']:.0f} us"
    yield Result("memory=True", figures, us["stormlog"] / us["ours"], "x faster", ">=", 10)
    yield Result('memory="peak"', f"{us['peak']:.1f} us", us["stormlog"] / us["peak"], "x faster")


def device_scope(places: Places) -> Iterator[Result]:
    if not has_gpu():
        return
    import torch

    def drained(measure: Callable[[], float]) -> Callable[[], float]:
        def run() -> float:
            torch.cuda.synchronize()
            ss.flush()
            return measure()

        return run

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    names = {"ss": ss, "start": start, "end": end, "loss": torch.ones((), device="cuda")}
    statements = {
        "ours": 'with ss.scope("x", device=True): pass',
        "torch": "start.record(); end.record()",
        "metric": 'ss.metric("x", loss)',
        "item": "loss.item()",
        "memory": 'with ss.scope("x", memory=True): pass',
        "peak": 'with ss.scope("x", memory="peak"): loss.new_empty(1)',
    }
    measures = {name: drained(timer(code, 300, **names)) for name, code in statements.items()}
    with ss.start(places.scratch / "device-scope") as recording:
        us = {name: ns / 1e3 for name, ns in side_by_side(measures, ROUNDS).items()}
    require_complete(recording.path)
    figures = f"{us['ours']:.1f} us; two torch.cuda.Event records {us['torch']:.1f} us"
    yield Result("device=True", figures, us["ours"] / us["torch"], "x", "<=", 1)
    figures = f"{us['metric']:.1f} us; item() on an idle GPU {us['item']:.1f} us"
    yield Result("metric of a GPU tensor", figures, us["metric"] / us["item"], "x")
    yield Result("memory=True, with CUDA", "host and allocator", us["memory"], "us")
    yield Result('memory="peak", with CUDA', "with an allocation", us["peak"], "us")


def gpu_training(places: Places) -> Iterator[Result]:
    if not has_gpu():
        return
    import torch

    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batch = torch.randn(32, 512, 1024, device="cuda", dtype=torch.bfloat16)

    def train(steps: int = 40) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in ss.steps(range(steps)):
            with ss.scope("forward", device=True, memory=True):
                loss = model(batch).square().mean()
            with ss.scope("backward", device=True, memory=True):
                loss.backward()
            with ss.scope("optimizer", device=True):
                optimizer.step()
                optimizer.zero_grad()
            ss.metric("loss", loss)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    def recorded() -> float:
        with ss.start(places.scratch / "training"):
            return train()

    train()
    seconds = side_by_side({"off": train, "on": recorded}, 9)
    require_complete(places.scratch / "training")
    figures = f"{seconds['on'] * 1e3:.2f} ms a step; not recording {seconds['off'] * 1e3:.2f} ms"
    yield Result("Transformer training", figures, seconds["on"] / seconds["off"], "x")

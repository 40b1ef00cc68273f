"""Exports, as whole commands."""

from __future__ import annotations

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

import stepscope as ss
from command_rows import LAUNCHER, plain_python, seconds_to_run
from harness import Places, Result, require_complete, side_by_side
from stepscope._reading._export import FORMATS

# Not ru_maxrss, which a child inherits from the process that forked it.
PRINT_PEAK = (
    "from stepscope.cli import main; assert main() == 0;"
    " print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
)


def chrome_export(places: Places) -> Iterator[Result]:
    import torch

    names = [f"scope_{index}" for index in range(10)]
    target = places.scratch / "exported.json"
    with ss.start(places.scratch / "million") as recording:
        for _ in range(100_000):
            with ss.step():
                for name in names:
                    with ss.scope(name):
                        pass
    require_complete(recording.path)

    def theirs() -> float:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
            for name in names * 100_000:
                with torch.profiler.record_function(name):
                    pass
        target.unlink(missing_ok=True)
        start = time.perf_counter()
        profiler.export_chrome_trace(str(target))
        return time.perf_counter() - start

    def ours() -> float:
        target.unlink(missing_ok=True)
        command = ("-c", LAUNCHER, "export", str(recording.path), "-o", str(target))
        return seconds_to_run(python, *command)()

    python = plain_python(places)
    seconds = side_by_side({"ours": ours, "torch": theirs}, 7)
    figures = f"{seconds['ours']:.2f} s; export_chrome_trace {seconds['torch']:.1f} s"
    ratio = seconds["torch"] / seconds["ours"]
    yield Result("Chrome export, 1 M scopes", figures, ratio, "x faster", ">=", 10)


def export_memory(places: Places) -> Iterator[Result]:
    run = places.recorded("long-run-metrics")
    folder = places.scratch / "exports"
    megabytes = {}
    for format in FORMATS:
        folder.mkdir()
        arguments = ["export", run, "--format", format, "-o", str(folder / "out")]
        kibibytes = subprocess.check_output([sys.executable, "-c", PRINT_PEAK, *arguments])
        megabytes[format] = int(kibibytes) * 1024 / 1e6
        shutil.rmtree(folder)
    figures = ", ".join(f"{format} {size:.0f}" for format, size in megabytes.items())
    yield Result("Export's memory, 10 M scopes", figures, max(megabytes.values()), "MB", "<", 200)


def export_few_steps(places: Places) -> Iterator[Result]:
    run = ss.open(places.recorded("long-run"))

    def seconds_for(steps: str | None) -> float:
        start = time.perf_counter()
        run.export("/dev/null", "chrome", steps=steps)
        return time.perf_counter() - start

    seconds = side_by_side(
        {"few": lambda: seconds_for("500000-500009"), "all": lambda: seconds_for(None)}, 3
    )
    figures = f"{seconds['few'] * 1e3:.1f} ms; all of them {seconds['all']:.1f} s"
    yield Result("Export of 10 steps in 1 M", figures, seconds["all"] / seconds["few"], "x faster")

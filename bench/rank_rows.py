"""The report on many ranks. The captures are generated, not recorded."""

from __future__ import annotations

import os
import resource
import subprocess
import time
from collections.abc import Callable, Iterator

from command_rows import LAUNCHER, plain_python
from harness import Places, Result, side_by_side

_SIZES = (100, 1000, 10_000)
_OPEN_FILES = 64
# The peak that the kernel gives a parent includes the parent's own.
_SAY_PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"


def many_ranks(places: Places) -> Iterator[Result]:
    cores = sorted(os.sched_getaffinity(0))
    peaks = []

    def seconds_to_report(ranks: int, core_count: int) -> Callable[[], float]:
        run = places.scratch / f"ranks-{ranks}"
        if not run.exists():
            subprocess.run([places.build / "bench" / "many_ranks", str(ranks), run], check=True)
        command = [plain_python(places), "-c", _SAY_PEAK + LAUNCHER, "report", str(run)]

        def confine() -> None:
            os.sched_setaffinity(0, cores[:core_count])
            resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, _OPEN_FILES))

        def measure() -> float:
            start = time.perf_counter()
            text = subprocess.check_output(command, text=True, preexec_fn=confine)
            seconds = time.perf_counter() - start
            if f"on {ranks:,} ranks" not in text or "Rank 7 on node0 holds" not in text:
                raise RuntimeError(f"the report is wrong:\n{text}")
            peaks.append(int(text.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)
            return seconds

        return measure

    measures = {str(ranks): seconds_to_report(ranks, 2) for ranks in _SIZES}
    seconds = side_by_side({**measures, "one core": seconds_to_report(_SIZES[-1], 1)}, rounds=1)
    figures = ", ".join(f"{ranks:,}: {seconds[str(ranks)]:.2f} s" for ranks in _SIZES)
    growth = seconds["10000"] / seconds["1000"]
    yield Result("report, 10,000 generated ranks against 1,000", figures, growth, "x", "<=", 11)
    figures = f"one core {seconds['one core']:.2f} s"
    speed = seconds["one core"] / seconds["10000"]
    yield Result("report, 10,000 ranks on two cores", figures, speed, "x faster", ">=", 1.6)
    figures = f"at most {_OPEN_FILES} open files"
    yield Result("report's memory, 10,000 ranks", figures, max(peaks), "MB", "<", 1000)

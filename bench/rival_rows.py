"""Other profilers beside stepscope. Those that open sockets see no network but loopback."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Places, Result, require_complete
from torch_loop import Loop, rows_for_5_ms, under_stepscope

_ROOT = Path(__file__).resolve().parent.parent
_RIVALS = _ROOT / "build" / "rivals"
_ON_LOOPBACK = str(_ROOT / "tools" / "on-loopback")
_ROUNDS = 2  # of processes
_BLOCKS = 40


def tracy(places: Places) -> Iterator[Result]:
    program = places.scratch / "beside_tracy"
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O3", "-DTRACY_ENABLE", f"-o{program}"]
    command += [str(_ROOT / "bench" / "beside_tracy.cpp"), f"-I{_ROOT}/include"]
    command += [f"-I{_RIVALS}/tracy/include/tracy", "-lTracyClient", "-lstepscope"]
    for folder in (_RIVALS / "tracy" / "lib", places.build):
        command += [f"-L{folder}", f"-Wl,-rpath,{folder}"]
    subprocess.run(command, check=True)
    run = places.scratch / "tracy"
    found = json.loads(subprocess.check_output([_ON_LOOPBACK, program, run]))
    require_complete(run)
    figures = (
        f"{found['scope']:.1f} ns; Tracy's zone {found['zone']:.1f} ns,"
        f" and {found['bytes']:.0f} bytes of memory that it keeps"
    )
    yield Result("C++ scope, against Tracy", figures, found["scope"] / found["zone"], "x")


def profilers(places: Places) -> Iterator[Result]:
    script = places.scratch / "loop.py"
    rows = rows_for_5_ms(script)
    theirs = [_ON_LOOPBACK, "env", f"PYTHONPATH={_RIVALS / 'python'}", sys.executable]
    theirs += [str(_RIVALS / "python" / "bin" / "traceml"), "run", "--no-save-training-output"]
    spy = [
        str(_RIVALS / "python" / "bin" / "py-spy"),
        "record",
        "-o/dev/null",
        "-fraw",
        "--",
        sys.executable,
    ]
    rivals = {
        "TraceML": theirs,
        "py-spy": spy,
        "torch.profiler": ["env", "PROFILE=1", sys.executable],
    }
    times = []
    for number in range(_ROUNDS):
        run = places.scratch / f"beside-traceml-{number}"
        launchers = ([sys.executable], under_stepscope(run), *rivals.values())
        loops = [Loop(script, rows, launcher) for launcher in launchers]
        times += [[loop.block() for loop in loops] for _ in range(3 + _BLOCKS)][3:]
        for loop in loops:
            loop.close()
        require_complete(run)
    ours, *others = (
        100 * (statistics.median(t[n] / t[0] for t in times) - 1) for n in range(1, len(launchers))
    )
    for name, rival in zip(rivals, others, strict=True):
        figures = f"{ours:.1f}% slower; {name} {rival:.1f}%"
        yield Result(f"stepscope run, against {name}", figures, ours / rival, "x", "<", 1)

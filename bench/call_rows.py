"""Call tracing, beside the profilers that see every call."""

from __future__ import annotations

import cProfile
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

import stepscope as ss
from harness import Places, Result, require_complete, side_by_side
from python_rows import ROUNDS, timer

_PRINT_PEAK = """
import sys, stepscope as ss
def call(): pass
with ss.start(sys.argv[1]), ss.trace_calls():
    for _ in range(int(sys.argv[2])): call()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def call_tracing(places: Places) -> Iterator[Result]:
    import viztracer

    def call() -> None:
        pass

    bare = timer("call()", 100_000, call=call)

    def inside(block: Callable[[], AbstractContextManager[object]]) -> Callable[[], float]:
        def measure() -> float:
            with block():
                return bare()

        return measure

    tracer = viztracer.VizTracer(verbose=0)

    def under_viztracer() -> float:
        tracer.start()
        ns = bare()
        tracer.stop()
        tracer.clear()
        return ns

    measures = {
        "bare": inside(nullcontext),
        "ours": inside(ss.trace_calls),
        "cProfile": inside(cProfile.Profile),
        "VizTracer": under_viztracer,
    }
    with ss.start(places.scratch / "calls") as recording:
        ns = side_by_side(measures, ROUNDS)
    require_complete(recording.path)
    added = {name: value - ns["bare"] for name, value in ns.items()}
    for peer, relation in (("cProfile", "<="), ("VizTracer", "<")):
        figures = f"adds {added['ours']:.0f} ns a call; {peer} {added[peer]:.0f} ns"
        yield Result("trace_calls", figures, added["ours"] / added[peer], "x", relation, 1)

    megabytes = []
    for calls in (10**6, 10**7):
        run = places.scratch / f"calls-{calls}"
        peak = subprocess.check_output([sys.executable, "-c", _PRINT_PEAK, run, str(calls)])
        require_complete(run)
        megabytes.append(int(peak) * 1024 / 1e6)
    figures = f"{megabytes[1]:.1f} MB after 10 M calls; {megabytes[0]:.1f} MB after 1 M"
    yield Result("trace_calls, process's memory", figures, megabytes[1] / megabytes[0], "x")

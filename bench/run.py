"""Measures every figure of docs/performance.md, and prints them as its table."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

import auto_rows
import call_rows
import command_rows
import cpp_rows
import device_rows
import export_rows
import long_rows
import neuralqx_rows
import nvalchemi_rows
import python_rows
import rank_rows
import rival_rows
import stormlog_rows
import viewer_rows
import vor_rows
from harness import DroppedError, Places

BENCHMARKS = [
    cpp_rows.cpp_scope,
    python_rows.python_scope,
    python_rows.decorator,
    python_rows.whole_step,
    cpp_rows.sustained,
    cpp_rows.burst,
    cpp_rows.worst_scope,
    python_rows.disk,
    python_rows.disk_of_long_steps,
    python_rows.disk_of_long_names,
    cpp_rows.memory,
    auto_rows.auto_step,
    auto_rows.auto_hooks,
    auto_rows.other_steps,
    auto_rows.watchdog,
    auto_rows.start_up,
    rival_rows.tracy,
    rival_rows.profilers,
    command_rows.report,
    rank_rows.many_ranks,
    long_rows.long_reports,
    long_rows.long_views,
    long_rows.long_exports,
    viewer_rows.viewer,
    viewer_rows.following,
    command_rows.import_time,
    export_rows.chrome_export,
    export_rows.export_memory,
    export_rows.export_few_steps,
    device_rows.memory_scope,
    device_rows.sampling,
    device_rows.device_scope,
    device_rows.gpu_training,
    call_rows.call_tracing,
    vor_rows.vor_layer,
    neuralqx_rows.neuralqx_layer,
    stormlog_rows.stormlog_layer,
    nvalchemi_rows.nvalchemi_layer,
]


def main() -> int:
    names = [benchmark.__name__ for benchmark in BENCHMARKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build directory")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")

    failed = False
    print("| What | Measured | Result | Target |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        places = Places(options.build.resolve(), Path(scratch))
        for benchmark in (b for b in BENCHMARKS if b.__name__ in options.only):
            try:
                for result in benchmark(places):
                    target = f"{result.relation} {result.target:g}" if result.relation else "none"
                    print(
                        f"| {result.what} | {result.figures} | {result.value:.3g} {result.unit}"
                        f" | {target}{', MISSED' if result.missed else ''} |",
                        flush=True,
                    )
                    failed |= result.missed
            except DroppedError as error:
                print(f"| {benchmark.__name__} | {error} | no result | MISSED |")
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

"""`hook_cost.py ROWS RUN`: prints a step's time with idle hooks, and what recording adds to it."""

import json
import random
import statistics
import sys
import time
from collections.abc import Callable

import stepscope
from overhead_loop import with_torch
from stepscope import _record

_TURNS = 1000
_SETTLING_STEPS = 2
_TIMED_STEPS = 6


def _turn(step: Callable[[], object], recorded: bool) -> float:
    _record.set_auto(recorded)
    for _ in range(_SETTLING_STEPS):
        step()
    began = time.perf_counter_ns()
    for _ in range(_TIMED_STEPS):
        step()
    return (time.perf_counter_ns() - began) / _TIMED_STEPS


def main() -> None:
    step = with_torch(2, 384, int(sys.argv[1]))
    with stepscope.start(sys.argv[2], auto=True):
        pairs = [
            {recorded: _turn(step, recorded) for recorded in random.sample([False, True], 2)}
            for _ in range(_TURNS)
        ]
    idle = statistics.median(pair[False] for pair in pairs)
    print(json.dumps([idle, statistics.median(pair[True] - pair[False] for pair in pairs)]))


if __name__ == "__main__":
    main()

"""The vor layer beside vor-profile."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from collections.abc import Iterator

from harness import Places, Result, require_complete, side_by_side

_ROUNDS = 5
_FRAMES = 20_000
_IMPORTS = {"ours": "from stepscope.compat import vor", "vor": "import vor"}

# Each prints the CPU time of all its threads for a frame, once everything is written.
_RECORD = f"""
import time

@vor.profile
def layer():
    pass

vor.enable()
start = time.process_time_ns()
for number in range({_FRAMES}):
    with vor.profile_scope("forward"):
        for _ in range(9):
            layer()
    vor.record_metric("loss", 1 / (number + 1))
    vor.record_metric("tokens", 4096)
    vor.frame_mark()
vor.flush()
print((time.process_time_ns() - start) / {_FRAMES})
"""
_READ = """
import os, time

start = time.process_time_ns()
frames = [(f.system[0], f.user["loss"]) for f in vor.Reader(os.environ["FILE"])]
print((time.process_time_ns() - start) / len(frames))
"""


def vor_layer(places: Places) -> Iterator[Result]:
    peer = places.build.parent / "peers" / "vor"

    def time_ns(side: str, program: str, settings: dict[str, str]) -> float:
        environment = os.environ | {name: text.format(side) for name, text in settings.items()}
        if side == "vor":
            environment["PYTHONPATH"] = str(peer)
        command = [sys.executable, "-c", _IMPORTS[side] + program]
        places.scratch.mkdir(parents=True, exist_ok=True)
        return float(subprocess.check_output(command, env=environment, cwd=places.scratch))

    for what, program, settings in (
        ("10 scopes, off", _RECORD, {"VOR_RECORD_FLAME": "0"}),
        ("10 scopes, no flames", _RECORD, {"VOR_RECORD": "{}.vor"}),
        ("10 scopes, flames", _RECORD, {"VOR_RECORD": "{}.vor", "VOR_RECORD_FLAME": "1"}),
        ("Reader", _READ, {"FILE": "vor.vor"}),
    ):
        measures = {side: functools.partial(time_ns, side, program, settings) for side in _IMPORTS}
        ns = side_by_side(measures, _ROUNDS)
        figures = f"{ns['ours'] / 1e3:.2f} us of CPU a frame; vor {ns['vor'] / 1e3:.2f} us"
        yield Result(f"vor layer: {what}", figures, ns["vor"] / ns["ours"], "x faster", ">=", 1)
    require_complete(places.scratch / "ours.vor.stepscope")

"""The nvalchemi layer beside the original, called by the original's engine."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator

from harness import Places, Result, require_complete

# The engine's own dispatch of a step's eight stages, with no physics between them.
PROGRAM = """
import json, statistics, time, torch
import stepscope as ss
from nvalchemi.data import AtomicData, Batch
from nvalchemi.dynamics.base import DynamicsStage
from nvalchemi.dynamics.demo import DemoDynamics
from nvalchemi.dynamics.hooks import ProfilerHook
from nvalchemi.models.demo import DemoModel, DemoModelWrapper
from stepscope.compat import nvalchemi

data = AtomicData(atomic_numbers=torch.tensor([1]), positions=torch.zeros(1, 3))
batch, model = Batch.from_data_list([data]), DemoModelWrapper(DemoModel())
stages, steps = list(DynamicsStage)[:8], 1000

def microseconds(kind, **options):
    hook = kind(**options)
    engine = DemoDynamics(model=model, n_steps=1, dt=1, hooks=[hook])
    start = time.perf_counter()
    for engine.step_count in range(steps):
        for stage in stages:
            engine._call_hooks(stage, batch)
    hook.close()
    assert all(times["n_samples"] == steps for times in hook.summary().values())
    return (time.perf_counter() - start) / steps * 1e6

def compare(**options):
    kinds = nvalchemi.ProfilerHook, ProfilerHook
    rounds = [[microseconds(kind, **options) for kind in kinds] for _ in range(9)]
    return [statistics.median(times) for times in zip(*rounds)]

results = {"": compare(), ", with CSV": compare(log_path="stages.csv")}
with ss.start("nvalchemi"):
    results[", recording"] = compare()
print(json.dumps(results))
"""


def nvalchemi_layer(places: Places) -> Iterator[Result]:
    peer = places.build.parent / "peers" / "nvalchemi"
    settings = {"PYTHONPATH": str(peer), "WARP_CACHE_PATH": str(places.scratch / "warp")}
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=places.scratch, env=os.environ | settings
    )
    require_complete(places.scratch / "nvalchemi")
    for case, (ours, theirs) in json.loads(output.splitlines()[-1]).items():
        figures = f"{ours:.0f} us a step of 8 stages; the original {theirs:.0f} us"
        yield Result(f"nvalchemi layer{case}", figures, theirs / ours, "x faster", ">=", 1)

"""ProfilerHook and the original, on nvalchemi's own engines."""

import json
import re

import pytest

import stepscope as ss
from support import ROOT, Programs, rows

PROGRAM = """
import enum, inspect, json, pathlib, types
from stepscope.compat import nvalchemi as layer
early = layer.ProfilerHook()

import torch
from loguru import logger
from nvalchemi.data import AtomicData, Batch
from nvalchemi.dynamics import hooks
from nvalchemi.dynamics.base import DynamicsStage
from nvalchemi.dynamics.demo import DemoDynamics
from nvalchemi.hooks import Hook, HookContext
from nvalchemi.models.demo import DemoModel, DemoModelWrapper

def new_batch():
    data = AtomicData(atomic_numbers=torch.tensor([1, 6, 8]), positions=torch.randn(3, 3))
    batch = Batch.from_data_list([data])
    batch["forces"], batch["velocities"] = torch.zeros(3, 3), torch.zeros(3, 3)
    batch["energy"], batch["status"] = torch.zeros(1, 1), torch.zeros(1, 1, dtype=torch.long)
    return batch

def new_engine(*hooks):
    model = DemoModelWrapper(DemoModel())
    model.register_forward_hook(lambda *_: time.sleep(0.02))
    return DemoDynamics(model=model, n_steps=6, dt=0.5, hooks=list(hooks))

def plain(hook):
    new_engine(hook).run(new_batch())

def fused(hook):
    engine = new_engine() + new_engine()
    engine.register_hook(hook)
    engine.run(new_batch(), n_steps=4)

Phase = enum.Enum("Phase", {"LOAD": 5, "SOLVE": 6, "SAVE": 9})
def custom(hook):
    for number in range(3):
        for stage in Phase:
            hook(HookContext(batch=new_batch(), step_count=number), stage)
    hook.close()

CASES = {
    "all": (plain, "all", {}),
    "step": (plain, "step", {"frequency": 2, "console_frequency": 2, "enable_nvtx": False}),
    "detailed": (plain, "detailed", {"timer_backend": "perf_counter"}),
    "some": (plain, {DynamicsStage.AFTER_COMPUTE, DynamicsStage.BEFORE_COMPUTE}, {}),
    "custom": (custom, set(Phase), {}),
    "fused": (fused, "all", {}),
}
results = {}
for side, kind in (("theirs", hooks.ProfilerHook), ("ours", layer.ProfilerHook)):
    parameters = inspect.signature(kind).parameters.values()
    results[side] = {"signature": [(p.name, p.kind, str(p.default)) for p in parameters]}
    for case, (drive, stages, options) in CASES.items():
        logger.remove()
        logger.add((console := []).append, format="{level} {message}")
        hook = kind(stages, log_path=f"{side}-{case}.csv", show_console=True, **options)
        assert isinstance(hook, Hook)
        drive(hook)
        results[side][case] = {
            "summary": hook.summary(),
            "timings": {repr(stage): len(times) for stage, times in hook.timings.items()},
            "csv": hook.log_path.read_bytes().decode(),
            "console": "".join(console),
        }
with ss.start("run"):
    plain(early)
assert len(early.timings[DynamicsStage.AFTER_STEP]) == 6
pathlib.Path("results.json").write_text(json.dumps(results))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvalchemi")
    peer = ROOT / "build" / "peers" / "nvalchemi"
    Programs(folder).run(PROGRAM, PYTHONPATH=peer, WARP_CACHE_PATH=folder)
    return folder


def both(folder, case):
    results = json.loads((folder / "results.json").read_text())
    return results["ours"][case], results["theirs"][case]


def without_times(text):
    return re.sub(r"\d+\.\d+", "T", text)


def test_the_signature_is_the_same(folder):
    ours, theirs = both(folder, "signature")
    assert ours == theirs


@pytest.mark.parametrize("case", ["all", "step", "detailed", "some", "custom", "fused"])
def test_samples_file_and_console_are_the_same(folder, case):
    ours, theirs = both(folder, case)
    assert ours["timings"] == theirs["timings"]
    for output in ("csv", "console"):
        assert without_times(ours[output]) == without_times(theirs[output]) != ""


@pytest.mark.parametrize("case", ["all", "step", "detailed", "some", "custom"])
def test_summaries_have_the_same_keys_and_counts(folder, case):
    ours, theirs = (
        [(label, list(values), values["n_samples"]) for label, values in side["summary"].items()]
        for side in both(folder, case)
    )
    assert ours == theirs


def test_both_find_the_models_time(folder):
    for side in both(folder, "all"):
        lowest = {label: values["min_s"] for label, values in side["summary"].items()}
        assert lowest.pop("BEFORE_COMPUTE->AFTER_COMPUTE") >= 0.02 > max(lowest.values())


def test_only_ours_names_skipped_stages_as_its_file_does(folder):
    ours, theirs = both(folder, "fused")
    in_file = {line.split(",")[2] for line in theirs["csv"].splitlines()[1:]}
    assert set(ours["summary"]) == in_file != set(theirs["summary"])


def test_a_hook_made_before_the_engine_was_imported_records_it(folder):
    steps = rows(ss.open(folder / "run").steps(), "step_name", "step")
    assert steps == [("dynamics", number) for number in range(6)]

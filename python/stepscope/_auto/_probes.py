"""Installs each probe once its framework is imported. One that fails is left out, with a note."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module

from .. import _record
from .._util import _import_hook, _patches
from . import _notes
from ._notes import give_up, imported_earlier

# By the module that they wait for: each one's name among the patches, and its installer.
_PROBES = {
    "torch": {
        "torch_forward": "_torch.install_forward",
        "torch_backward": "_torch.install_backward",
        "torch_optimizer": "_torch.install_optimizer",
        "torch_scaler": "_torch.install_scaler",
        "torch_data": "_torch.install_data",
        "torch_workers": "_workers.install",
        "torch_peak": "_peak.install",
        "torch_work": "_flops.install",
        "torch_graphs": "_torch.install_graphs",
        "torch_checkpoint": "_torch.install_checkpoint",
        "torch_collectives": "_torch.install_collectives",
        "torch_native_collectives": "_collectives.install_native",
        "torch_gradient_wait": "_gradients.install",
        "torch_flight_recorder": "_flight_recorder.install",
        "torch_group_counts": "_group_counts.install",
    },
    "torch._dynamo": {
        "torch_compile": "_compiles.install_dynamo",
        "torch_compiled_functions": "_compiles.install_compiled_functions",
    },
    "torch.distributed.checkpoint": {"torch_sharded_checkpoint": "_torch.install_sharded_save"},
    "torch.distributed._functional_collectives": {
        "torch_functional_collectives": "_collectives.install_functional"
    },
    "torch.distributed.pipelining.stage": {"torch_pipelining": "_collectives.install_pipelines"},
    "safetensors.torch": {"safetensors_checkpoint": "_torch.install_safetensors"},
    "jax": {"jax_compile": "_compiles.install_jax", "jax_work": "_jax_work.install"},
    "lightning.pytorch": {"lightning": "_lightning.install"},
    "pytorch_lightning": {"pytorch_lightning": "_lightning.install_under_old_name"},
    "transformers.trainer": {"transformers": "_transformers.install"},
    "transformers.generation.utils": {"transformers_generate": "_generate.install"},
}
# What the engine needs of a framework, once.
_PREPARATIONS = {
    "torch": ("torch_steps", "_torch.prepare"),
    "torch._dynamo": ("torch_dynamo", "_compiles.prepare_dynamo"),
}

_prepared: set[str] = set()


def install() -> None:
    imported_earlier.update(_PROBES.keys() & sys.modules.keys())
    if is_due("gc"):
        gc.callbacks.append(_record.on_collection)
        _patches.on_undo("gc", _leave_collector)
    _import_hook.when_imported(list(_PROBES), _install_for)
    if os.environ.get("STEPSCOPE_STEP_ON") and "step_on" not in _prepared and is_due("step_on"):
        from . import _step_on

        _prepared.add("step_on")
        _step_on.install(os.environ["STEPSCOPE_STEP_ON"].split(","))


def is_due(patch: str) -> bool:
    """The report says which were left out."""
    if not _patches.is_wanted(patch):
        _notes.note(f"unavailable.auto_{patch}", f"{_patches.VARIABLE} leaves it out")
        return False
    if _patches.is_applied(patch):
        return False
    if f"unavailable.auto_{patch}" in _notes.known:
        _notes.note(f"unavailable.auto_{patch}", "")
    return True


def _leave_collector() -> None:
    gc.callbacks[:] = [each for each in gc.callbacks if each is not _record.on_collection]


def _install_for(framework: str) -> None:
    if not _notes.is_on:  # the next start finds it imported
        return
    if framework in _PREPARATIONS and framework not in _prepared:
        _prepared.add(framework)
        _run(*_PREPARATIONS[framework])
    for probe, path in _PROBES[framework].items():
        if is_due(probe):
            _run(probe, path)


def _run(probe: str, path: str) -> None:
    module, _, function = path.partition(".")
    try:
        getattr(import_module(f".{module}", __package__), function)()
    except Exception as error:
        _patches.undo(probe)
        give_up(probe, error)

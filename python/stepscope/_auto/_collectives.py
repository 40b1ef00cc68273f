"""Scopes for collectives that go round `torch.distributed`'s own functions."""

from __future__ import annotations

import sys
from typing import Any

import torch

from .. import _record
from .._util import _patches
from . import _batches, _torch


def _hook(patch: str, places: list[tuple[Any, str, str]]) -> None:
    """Each place is an owner, its attribute and the scope's name."""
    originals = [(owner, name, vars(owner)[name], scope) for owner, name, scope in places]

    def hook_all(device: bool) -> None:
        for owner, name, original, scope in originals:
            _patches.replace(patch, owner, name, original)
            its_scope = _record.scope(scope, "collective", device=device)
            _torch.replace(patch, owner, name, "collective", its_scope)

    hook_all(device=False)
    torch.cuda._lazy_call(lambda: hook_all(device=True) if _patches.is_applied(patch) else None)


def install_native() -> None:
    if torch.distributed.is_available():
        package: Any = torch.distributed
        places = [(package.Work, "wait", "wait"), (package, "_broadcast_coalesced", "broadcast")]
        places += [(package.ProcessGroup, name, f"i{name}") for name in ("send", "recv")]
        _hook("torch_native_collectives", places)


def install_functional() -> None:
    """Their results are waited for on first use. torch.compile traces neither method."""
    result = sys.modules["torch.distributed._functional_collectives"].AsyncCollectiveTensor
    _hook("torch_functional_collectives", [(result, n, "wait") for n in ("trigger_wait", "wait")])


def _note_stage(stage: Any) -> None:
    if type(index := vars(stage).get("stage_index")) is int:
        _record.set_property("pipeline_stage", str(index))
        if (module := vars(stage).get("submod")) is not None:
            _batches.stages[module] = index


def install_pipelines() -> None:
    stage = sys.modules["torch.distributed.pipelining.stage"]._PipelineStageBase
    _torch.call_after("torch_pipelining", stage, "__init__", _note_stage)

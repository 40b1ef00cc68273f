"""What the shape of a model's input says of its samples and tokens. No value is read."""

from __future__ import annotations

import sys
import weakref
from typing import Any

import torch

from .._util._ranks import find_rank
from ._model_state import modules_of
from ._notes import give_up

_TENSOR_PARALLEL = ("tp", "tensor", "tensor_parallel", "model", "mp")
_DATA_PARALLEL = ("DistributedDataParallel", "FullyShardedDataParallel", "FSDPModule")
# In a larger job, a count for a rare size on one rank would hold up all the others.
_MOST_RANKS_THAT_COUNT_AT_ONCE = 8
_PATIENCE = 8

stages: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # of pipelines, by module


def _is_data_parallel(modules: list[Any]) -> bool:
    return any(kind.__name__ in _DATA_PARALLEL for own in modules for kind in type(own).__mro__)


def _megatron() -> Any:
    state = sys.modules.get("megatron.core.parallel_state")
    return state if state is not None and state.model_parallel_is_initialized() else None


def _ranks_with_this_batch(modules: list[Any]) -> int:
    if state := _megatron():
        return int(state.get_tensor_model_parallel_world_size())
    most = int(vars(modules[0]).get("mp_world_size") or 1)  # DeepSpeed's engine
    is_sharded = _is_data_parallel(modules)
    for parameter in (each for own in modules for each in own._parameters.values()):
        if (mesh := getattr(parameter, "device_mesh", None)) is None:
            continue
        names = mesh.mesh_dim_names or ()
        sizes = [mesh.size(axis) for axis, name in enumerate(names) if name in _TENSOR_PARALLEL]
        most = max(most, *sizes, 1 if is_sharded or sizes else mesh.size())
    return most


def _stage_of(modules: list[Any], batch: Any) -> int | None:
    """Only a pipeline's first stage has the batch."""
    if modules[0] in stages:
        return stages[modules[0]]
    if (state := _megatron()) and state.get_pipeline_model_parallel_world_size() > 1:
        return int(state.get_pipeline_model_parallel_rank())
    was_received = batch.requires_grad and batch.is_leaf and find_rank()[1] > 1
    return 1 if was_received and not _is_data_parallel(modules) else None


def _describe(
    model: Any, batch: Any, are_ids: bool, in_list: bool
) -> tuple[float, float, bool, bool]:
    is_whole = batch.dtype in (torch.int32, torch.int64)
    if not isinstance(model, torch.nn.Module):  # a compiled function
        return batch.dim() > 1, are_ids or (is_whole and batch.dim() == 2), False, True
    modules = [module for _, module in modules_of(model)]
    stage = _stage_of(modules, batch)
    share = 0 if stage else 1 / _ranks_with_this_batch(modules)
    embeds = any(isinstance(module, torch.nn.Embedding) for module in modules)
    has_tokens = are_ids or (is_whole and batch.dim() == 2 and embeds)
    # The first dimension may then be the sequence.
    is_unsure = any(vars(module).get("batch_first") is False for module in modules) and (
        batch.dim() == 3 or (has_tokens and not are_ids)
    )
    # Detectors take a list of single images.
    if in_list and batch.dim() == 3:
        is_unsure = is_unsure or any(isinstance(module, torch.nn.Conv2d) for module in modules)
    has_rows = batch.dim() > 1 or (is_whole and not are_ids)
    # Their passes and backward passes do not take turns, or run on other threads.
    is_spread = isinstance(model, torch.nn.DataParallel) and len(model.device_ids) > 1
    has_flops = stage is None and not is_spread
    return share * (has_rows and not is_unsure), share * has_tokens, stage is not None, has_flops


def describe(
    model: Any, batch: Any, are_ids: bool, in_list: bool
) -> tuple[float, float, bool, bool, int]:
    """This rank's samples in a row and tokens in an element; whether each pass has a batch of its
    own; whether FLOPs can be counted, and how often a new size must come for that."""
    patience = 1 if find_rank()[1] <= _MOST_RANKS_THAT_COUNT_AT_ONCE else _PATIENCE
    try:
        with torch._C.DisableTorchFunction():
            return *_describe(model, batch, are_ids, in_list), patience
    except Exception as error:
        give_up("torch_work", error)
        return 0, 0, False, False, patience

"""Undoes what a few batches do to a model, an optimizer and the random generators."""

from __future__ import annotations

import contextlib
import copy
import random
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch.nn.parameter import is_lazy


def keep_generators(undo: contextlib.ExitStack, device: torch.device) -> None:
    undo.callback(random.setstate, random.getstate())
    undo.callback(torch.set_rng_state, torch.get_rng_state())
    if numpy := sys.modules.get("numpy"):
        undo.callback(numpy.random.set_state, numpy.random.get_state())
    if torch.cuda.is_initialized():
        undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
    if device.type == "mps":
        undo.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())


def keep_model(undo: contextlib.ExitStack, model: torch.nn.Module, optimizer: Any) -> None:
    groups = optimizer.param_groups if optimizer is not None else ()
    weights = dict.fromkeys([*model.parameters(), *(p for g in groups for p in g["params"])])
    _keep_values(undo, [*weights, *model.buffers(), *(weight.grad for weight in weights)])
    if optimizer is not None:
        _keep_values(undo, (v for state in optimizer.state.values() for v in state.values()))
    for weight in weights:
        undo.callback(setattr, weight, "grad", weight.grad)
    for module in model.modules():
        undo.callback(setattr, module, "training", module.training)
        if isinstance(module._buffers, dict):  # a forward pass may put new ones in their places
            undo.callback(module._buffers.update, dict(module._buffers))


def _keep_values(undo: contextlib.ExitStack, values: Iterable[object]) -> None:
    for value in values:
        if isinstance(value, torch.Tensor) and not is_lazy(value) and not value.is_meta:
            # On the host, so that the device's memory is as in training.
            undo.callback(_put_back, value, _shard(value).to("cpu", copy=True))


def _shard(tensor: torch.Tensor) -> torch.Tensor:
    plain = tensor.detach()
    return plain.to_local() if hasattr(plain, "to_local") else plain


def _put_back(tensor: torch.Tensor, saved: torch.Tensor) -> None:
    now = _shard(tensor)
    if now.is_cpu and now.layout is torch.strided and torch.equal(now, saved):
        return  # it may be a file's read-only mapping
    if now.shape == saved.shape:
        with contextlib.suppress(RuntimeError):  # one that was made by `expand` takes no copy
            now.copy_(saved)
            return
    tensor.data = saved.to(tensor.device)


def stand_in_optimizer(optimizer: Any) -> Any:
    """One without hooks or a scheduler, which shares only tensors with it.

    None for any but PyTorch's own, as there is no knowing where another keeps its state.
    """
    kind = type(optimizer)
    if not kind.__module__.startswith("torch.optim.") or kind is torch.optim.LBFGS:
        return None
    if any(is_lazy(weight) for group in optimizer.param_groups for weight in group["params"]):
        return None
    twin = copy.copy(optimizer)
    twin.param_groups = [dict(group) for group in optimizer.param_groups]
    twin.state = defaultdict(dict, {weight: dict(s) for weight, s in optimizer.state.items()})
    return twin

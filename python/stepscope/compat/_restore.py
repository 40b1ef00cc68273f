"""Undoes what a few batches do to a model and to the random generators.

Each function gives `undo` what puts things back as they are now.
"""

from __future__ import annotations

import contextlib
import itertools
import random
import sys
from collections.abc import Iterable

import torch
from torch.nn.parameter import is_lazy


def keep_generators(undo: contextlib.ExitStack, devices: Iterable[torch.device]) -> None:
    undo.callback(random.setstate, random.getstate())
    undo.callback(torch.set_rng_state, torch.get_rng_state())
    if numpy_random := sys.modules.get("numpy.random"):
        undo.callback(numpy_random.set_state, numpy_random.get_state(legacy=False))
    if torch.cuda.is_initialized():
        undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
    for device in set(devices):
        if device.type not in ("cpu", "meta", "cuda"):
            backend = getattr(torch, device.type, None)
            if backend is not None and hasattr(backend, "get_rng_state"):
                undo.callback(backend.set_rng_state, backend.get_rng_state(device), device)


def devices_of(model: torch.nn.Module) -> list[torch.device]:
    return [tensor.device for tensor in itertools.chain(model.parameters(), model.buffers())]


def set_gradients_aside(undo: contextlib.ExitStack, weights: Iterable[torch.Tensor]) -> None:
    for weight in weights:
        undo.callback(setattr, weight, "grad", weight.grad)
        weight.grad = None
        # These may step an optimizer during the backward pass.
        if hooks := getattr(weight, "_post_accumulate_grad_hooks", None):
            undo.callback(hooks.update, hooks.copy())
            hooks.clear()


def keep_buffers_and_modes(undo: contextlib.ExitStack, model: torch.nn.Module) -> None:
    keep_values(undo, model.buffers())
    for module in model.modules():
        undo.callback(setattr, module, "training", module.training)
        if isinstance(module._buffers, dict) and module._buffers:
            numbers = {k: v for k, v in vars(module).items() if isinstance(v, (int, float))}
            undo.callback(_put_back_replaced, module, dict(module._buffers), numbers)


def _put_back_replaced(
    module: torch.nn.Module, buffers: dict[str, torch.Tensor | None], numbers: dict[str, float]
) -> None:
    # Otherwise plain attributes stay, as they may guard work that cannot be undone.
    if any(module._buffers.get(name) is not buffer for name, buffer in buffers.items()):
        module._buffers.update(buffers)
        vars(module).update(numbers)  # such as the length of a cached table


def keep_values(undo: contextlib.ExitStack, values: Iterable[object]) -> None:
    for value in values:
        if isinstance(value, torch.Tensor) and not is_lazy(value) and not value.is_meta:
            # On the host, so that the device's memory is as in training.
            undo.callback(_put_back, value, _shard(value).to("cpu", copy=True))


def _shard(tensor: torch.Tensor) -> torch.Tensor:
    plain = tensor.detach()
    return plain.to_local() if hasattr(plain, "to_local") else plain


def _put_back(tensor: torch.Tensor, saved: torch.Tensor) -> None:
    now = _shard(tensor)
    if (now.shape, now.dtype) == (saved.shape, saved.dtype):
        if now.layout is torch.strided:
            if torch.equal(now.cpu(), saved):
                return  # it may be a file's read-only mapping
            now = now.data  # so that a graph which has saved it stays valid
        with contextlib.suppress(RuntimeError):  # one that was made by `expand` takes no copy
            now.copy_(saved)
            return
    tensor.data = saved.to(tensor.device)

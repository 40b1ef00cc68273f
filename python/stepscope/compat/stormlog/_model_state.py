"""Puts back what forward and backward passes change."""

from __future__ import annotations

import contextlib
import itertools
import random
import sys
from collections.abc import Iterator

import torch
from torch.nn.parameter import is_lazy


@contextlib.contextmanager
def preserved(model: torch.nn.Module) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        _save_generators(model, undo)
        for parameter in model.parameters():
            undo.callback(setattr, parameter, "grad", parameter.grad)
            parameter.grad = None
            # These may step an optimizer during the backward pass.
            if hooks := getattr(parameter, "_post_accumulate_grad_hooks", None):
                undo.callback(hooks.update, hooks.copy())
                hooks.clear()
        for buffer in model.buffers():
            if not is_lazy(buffer) and not buffer.is_meta and buffer.layout is torch.strided:
                # On the host, so that the copies are no part of the GPU's peak.
                undo.callback(_restore_values, buffer, buffer.detach().to("cpu", copy=True))
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
            if isinstance(module._buffers, dict) and module._buffers:
                numbers = {k: v for k, v in vars(module).items() if isinstance(v, (int, float))}
                undo.callback(_restore_replaced, module, dict(module._buffers), numbers)
        yield


def _save_generators(model: torch.nn.Module, undo: contextlib.ExitStack) -> None:
    tensors = itertools.chain(model.parameters(), model.buffers())
    for device in {tensor.device for tensor in tensors if not (tensor.is_cpu or tensor.is_meta)}:
        backend = torch.get_device_module(device)
        undo.callback(backend.set_rng_state, backend.get_rng_state(device), device)
    undo.callback(torch.set_rng_state, torch.get_rng_state())
    undo.callback(random.setstate, random.getstate())
    if numpy_random := sys.modules.get("numpy.random"):
        undo.callback(numpy_random.set_state, numpy_random.get_state(legacy=False))


def _restore_values(buffer: torch.Tensor, saved: torch.Tensor) -> None:
    saved = saved.to(buffer.device)
    if (buffer.shape, buffer.dtype) != (saved.shape, saved.dtype):
        buffer.data = saved
    elif not torch.equal(buffer, saved):  # an expanded one cannot be written to
        buffer.data.copy_(saved)


def _restore_replaced(
    module: torch.nn.Module, buffers: dict[str, torch.Tensor | None], numbers: dict[str, float]
) -> None:
    if any(module._buffers.get(name) is not buffer for name, buffer in buffers.items()):
        module._buffers.update(buffers)
        vars(module).update(numbers)  # such as the length of a cached table

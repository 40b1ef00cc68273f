"""The parts of a training step, done as the trainer would do them."""

from __future__ import annotations

import contextlib
import copy
from collections import defaultdict
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from ... import _record
from .. import _restore
from ._batches import to_device


class Training:
    """`undo` is given all that puts the trainer back as it was."""

    def __init__(self, trainer: Any, undo: contextlib.ExitStack, backward: bool) -> None:
        self._model = model = trainer.model
        self.device = _device_of(trainer)
        self._amp = bool(getattr(trainer.cfg, "enable_amp", False))
        self._amp_dtype = getattr(torch, getattr(trainer.cfg, "amp_dtype", None) or "float16")
        self._most_norm = getattr(trainer.cfg, "clip_grad", None)
        scaler = getattr(trainer, "scaler", None) if self._amp else None
        self._scaler: Any = copy.deepcopy(scaler) or torch.GradScaler("cpu", enabled=False)
        optimizer = getattr(trainer, "optimizer", None) if backward else None
        self._optimizer = _stand_in_optimizer(optimizer)
        if optimizer is not None and self._optimizer is None:
            name = type(optimizer).__name__
            trainer.logger.info(f"The profile leaves out {name}'s step, which it cannot undo.")

        _restore.keep_generators(undo, [self.device])
        self._weights = []
        if isinstance(model, torch.nn.Module):
            _keep_model(undo, model, self._optimizer)
            self._weights = list(model.parameters())
            model.train()

    def _scope(self, name: str) -> _record.Scope:
        return _record.scope(name, device=self.device.type == "cuda", memory=True)

    def move(self, batch: Any) -> Any:
        with self._scope("to_device"):
            return to_device(batch, self.device)

    def forward(self, batch: Any) -> Any:
        for weight in self._weights:
            weight.grad = None
        autocast = torch.autocast(self.device.type, self._amp_dtype) if self._amp else None
        with self._scope("forward"), autocast or contextlib.nullcontext():
            return self._model(batch)

    def backward(self, output: Any) -> None:
        with self._scope("backward"):
            self._scaler.scale(output["loss"]).backward()
        if self._optimizer is None or not self._weights:
            return
        with self._scope("optimizer"):
            self._scaler.unscale_(self._optimizer)
            if self._most_norm is not None:
                torch.nn.utils.clip_grad_norm_(self._weights, self._most_norm)
            self._scaler.step(self._optimizer)
            self._scaler.update()


def _device_of(trainer: Any) -> torch.device:
    if device := getattr(getattr(trainer, "parallel_context", None), "device", None):
        return torch.device(device)
    model = trainer.model
    tensors = [*model.parameters(), *model.buffers()] if isinstance(model, torch.nn.Module) else []
    return next((tensor.device for tensor in tensors if not tensor.is_cpu), torch.device("cpu"))


def _keep_model(undo: contextlib.ExitStack, model: torch.nn.Module, optimizer: Any) -> None:
    groups = optimizer.param_groups if optimizer is not None else ()
    weights = dict.fromkeys([*model.parameters(), *(p for g in groups for p in g["params"])])
    # A gradient may be a view of the bucket into which the next ones are reduced.
    _restore.keep_values(undo, [*weights, *(weight.grad for weight in weights)])
    if optimizer is not None:
        _restore.keep_values(undo, (v for s in optimizer.state.values() for v in s.values()))
    _restore.set_gradients_aside(undo, weights)
    _restore.keep_buffers_and_modes(undo, model)


def _stand_in_optimizer(optimizer: Any) -> Any:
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

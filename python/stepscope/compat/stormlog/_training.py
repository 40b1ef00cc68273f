"""Runs a model's forward and backward passes for `profile_model_training`."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ...frameworks._adapter import leaves
from .. import _restore
from ._module import ProfiledModule

Forward = Callable[[torch.nn.Module, Any], Any]

_BATCHES_PER_EPOCH = 11  # as the original has it
_WRAPPERS = (ProfiledModule, torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)


def profile(
    profiler: Any,
    model: torch.nn.Module,
    loader: Iterable[Any],
    epochs: int,
    forward: Forward | None,
) -> dict[str, Any]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if operator.index(epochs) < 0:
        raise ValueError(f"epochs must not be negative, but is {epochs}")
    found: dict[str, Any] = {"total_epochs": epochs, "batch_results": [], "epoch_summaries": []}
    with contextlib.ExitStack() as undo, torch.enable_grad():
        # Nothing steps the weights, and copies of them would count in the host's peaks.
        _restore.keep_generators(undo, _restore.devices_of(model))
        _restore.set_gradients_aside(undo, model.parameters())
        _restore.keep_buffers_and_modes(undo, model)
        with profiler.profile_context("training_setup"):
            model.train()
        for epoch in range(epochs):
            batches = []
            with profiler.profile_context(f"epoch_{epoch}"):
                for number, batch in enumerate(itertools.islice(loader, _BATCHES_PER_EPOCH)):
                    with profiler.profile_context(name := f"batch_{epoch}_{number}"):
                        _step(model, batch, forward or _guess_forward)
                    batches += _last_result(profiler, name)
            found["batch_results"] += batches
            found["epoch_summaries"].append(_summarize(epoch, batches))
    return {**found, "overall_summary": profiler.get_summary()}


def _last_result(profiler: Any, name: str) -> list[dict[str, Any]]:
    for result in reversed(profiler.results):  # another thread's may have come since
        if name in (getattr(result, "function_name", None), getattr(result, "name", None)):
            return [result.to_dict()]
    return []


def _summarize(epoch: int, batches: list[dict[str, Any]]) -> dict[str, Any]:
    """Of either profiler's results."""
    seconds = sum(batch.get("execution_time", batch.get("duration", 0)) for batch in batches)
    grown = [batch.get("memory_allocated", batch.get("memory_diff", 0)) for batch in batches]
    return {
        "epoch": epoch,
        "batches_profiled": len(batches),
        "total_memory_allocated": sum(max(size, 0) for size in grown),
        "average_batch_time": seconds / max(len(batches), 1),
    }


def _step(model: torch.nn.Module, batch: Any, forward: Forward) -> None:
    for parameter in model.parameters():
        parameter.grad = None
    state = itertools.chain(model.parameters(), model.buffers())
    device = next((tensor.device for tensor in state if not tensor.is_meta), None)
    output = forward(model, _moved(batch, device))
    loss = output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", None)
    tensors = [
        leaf
        for leaf in leaves(output if loss is None else loss)
        if isinstance(leaf, torch.Tensor) and leaf.requires_grad
    ]
    if tensors:
        torch.autograd.backward([tensor.mean().real for tensor in tensors])


def _moved(batch: Any, device: torch.device | None) -> Any:
    """Detached too, so that no gradient reaches the program's data."""

    def move(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return leaf.detach().to(device).requires_grad_(leaf.requires_grad)
        # Such as a tokenizer's or a graph library's batch.
        return leaf.to(device) if device is not None and hasattr(leaf, "to") else leaf

    return tree_map_only(object, move, batch)


def _guess_forward(model: torch.nn.Module, batch: Any) -> Any:
    parameters = _parameters(model)
    if isinstance(batch, Mapping):
        named = {key: value for key, value in batch.items() if key in parameters}
        if named:
            takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
            return model(**(batch if takes_all else named))
    elif isinstance(batch, (list, tuple)):  # what is left over is taken for targets
        required = sum(
            p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
            for p in parameters.values()
        )
        return model(*batch[: max(required, 1)])
    return model(batch)


def _parameters(model: torch.nn.Module) -> Mapping[str, inspect.Parameter]:
    while True:
        inner = getattr(model, "module" if isinstance(model, _WRAPPERS) else "_orig_mod", None)
        if inner is None:
            break
        model = inner
    try:
        return inspect.signature(model.forward).parameters
    except (TypeError, ValueError):  # TorchScript's has none
        return {}

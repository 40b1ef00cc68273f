"""Splits a device's memory by what it is for. It keeps no model alive, and reads no values."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch

PARTS = ("parameters", "gradients", "optimizer_state")
Split = dict[str, int]

_MOST_KNOWN = 16
_MOST_MODULES = 100_000

_known: dict[int, weakref.ref[Any]] = {}
# By device: what was in use before a step's first pass, beside the three parts; and the most that
# a step's activations were seen to take.
resting: dict[str, int] = {}
usual_activations: dict[str, int] = {}


def remember(model_or_optimizer: object) -> None:
    if len(_known) < _MOST_KNOWN and type(model_or_optimizer).__weakrefoffset__:
        _known[id(model_or_optimizer)] = weakref.ref(model_or_optimizer)


def _parameters_of(owner: Any) -> Iterator[Any]:
    if issubclass(type(owner), torch.optim.Optimizer):
        for group in vars(owner).get("param_groups", ()):
            yield from group["params"]
    modules = [owner] if issubclass(type(owner), torch.nn.Module) else []
    for module in modules:
        fields = vars(module)
        yield from (*fields["_parameters"].values(), *fields["_buffers"].values())
        if len(modules) < _MOST_MODULES:
            modules += [child for child in fields["_modules"].values() if child is not None]


def _state_of(owner: Any) -> Iterator[Any]:
    if issubclass(type(owner), torch.optim.Optimizer):
        for state in [*vars(owner).get("state", {}).values()]:
            for value in state.values() if type(state) is dict else ():
                yield from value if type(value) is list else (value,)


def _add(sizes: dict[str, Split], part: str, tensors: Iterable[Any]) -> None:
    for tensor in {id(tensor): tensor for tensor in tensors}.values():
        local = getattr(tensor, "_local_tensor", tensor)
        if type(local) in (torch.Tensor, torch.nn.Parameter) and local.layout is torch.strided:
            sizes.setdefault(str(local.device), dict.fromkeys(PARTS, 0))[part] += local.nbytes


def fixed_parts() -> dict[str, Split]:
    """By device."""
    owners = [owner for reference in _known.values() if (owner := reference()) is not None]
    sizes: dict[str, Split] = {}
    with torch._C.DisableTorchFunction():
        tensors = [each for owner in owners for each in _parameters_of(owner) if each is not None]
        _add(sizes, "parameters", tensors)
        _add(sizes, "gradients", (tensor.grad for tensor in tensors if tensor.is_leaf))
        _add(sizes, "optimizer_state", (each for owner in owners for each in _state_of(owner)))
    return sizes


def split(device: str, fixed: Split, used: int, reserved: int, in_passes: int) -> Split:
    """`in_passes` is what was in use when the passes ended, or all of `used` while they run."""
    others = max(used - sum(fixed.values()), 0)
    activations = min(max(in_passes - sum(fixed.values()) - resting.get(device, 0), 0), others)
    cached = max(reserved - used, 0)
    return {**fixed, "activations": activations, "cached": cached, "rest": others - activations}

"""Notes a model's shape, and what piles up on it. The diagnosis decides whether that costs."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Iterator
from typing import Any

import torch

from .. import _record
from .._util._ranks import find_group
from ._notes import give_up
from ._settings import GROWING_STATE

_MOST_MODULES = 4096
_MANY_MODULES = 256  # take about 2 ms to look at
_PASSES_PER_ENTRY = 16  # what grows more slowly is taken for a cache
_CONTAINERS = (list, dict, type(torch.nn.Module()._forward_hooks))

_counted: dict[int, tuple[dict[str, int], set[str]]] = {}  # by model: sizes, and which had grown
_trained: dict[int, int] = {}  # by model: how many parameters are not frozen


def _sizes_on(module: Any) -> Iterator[tuple[str, int]]:
    """Of PyTorch's own tables, and of what `forward` uses. No code of the program's runs."""
    fields = vars(module)
    used = getattr(getattr(type(module).forward, "__code__", None), "co_names", ())
    for name, value in (*fields.items(), *fields["_buffers"].items()):
        is_table = name in ("_modules", "_parameters") or name.endswith("_hooks")
        if type(value) in _CONTAINERS and (is_table or name in used):
            yield name, len(value)
        elif type(value) is torch.Tensor and name in used:
            yield name, value.numel()
    for name, parameter in fields["_parameters"].items():
        if type(parameter) is torch.nn.Parameter and parameter._backward_hooks:
            yield f"{name}._backward_hooks", len(parameter._backward_hooks)


def modules_of(model: Any, most: int = _MOST_MODULES) -> list[tuple[str, Any]]:
    modules = [(type(model).__name__, model)]
    for path, module in modules:
        for name, child in vars(module)["_modules"].items():
            if child is not None and len(modules) < most:
                modules.append((f"{path}.{name}", child))
    return modules


def _note_shape(modules: list[tuple[str, Any]]) -> None:
    """Ranks that hold the same part of a pipeline agree on it."""
    shapes = [
        [type(module).__name__, *(p.numel() for p in module._parameters.values() if p is not None)]
        for _, module in modules
    ]
    _record.set_property("model_shape", f"{zlib.crc32(repr(shapes).encode()):x}")


def note_trained(model: Any, weights: list[Any]) -> None:
    """Its FLOPs change if layers are frozen or thawed."""
    trained = sum(each is not None and each.requires_grad for each in weights)
    if _trained.get(id(model), trained) != trained:
        _record.recount_flops()
    if len(_trained) < _MOST_MODULES:
        _trained[id(model)] = trained


def count(model: Any, passes: int) -> None:
    """At each doubling of its passes. What grew over the last two is noted."""
    try:
        if len(modules_of(model, _MANY_MODULES)) < _MANY_MODULES:
            _count(model, passes)
        else:  # it would be a stall at the program's line
            _record.call_in_own_time(functools.partial(_count, model, passes))
    except Exception as error:
        give_up("model_state", error)


def _count(model: Any, passes: int) -> None:
    with torch._C.DisableTorchFunction():
        modules = modules_of(model)
        sizes = {f"{at}.{name}": n for at, own in modules for name, n in _sizes_on(own) if n}
        note_trained(model, [each for _, own in modules for each in own._parameters.values()])
        if not _counted and find_group():
            _note_shape(modules)
    before, had_grown = _counted.get(id(model), (sizes, set()))
    least = passes / 2 / _PASSES_PER_ENTRY
    grown = {name for name, size in sizes.items() if size - before.get(name, 0) >= least}
    _counted[id(model)] = sizes, grown
    if growing := grown & had_grown:
        name = max(sorted(growing), key=sizes.__getitem__)
        _record.set_property(GROWING_STATE, f"{name}\n{sizes[name]}\n{passes}")


HOOKS = (count, _count, modules_of, _note_shape, _sizes_on, find_group)

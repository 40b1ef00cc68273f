"""A scope for each submodule's forward and backward pass."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch

from .. import _record
from ._torch_backward import Call, watch_backward
from ._torch_hooks import add_hooks

_CONTAINERS = (torch.nn.ModuleList, torch.nn.ModuleDict)
_NO_FORWARD = (*_CONTAINERS, torch.nn.ParameterList, torch.nn.ParameterDict)


def profile_modules(
    model: torch.nn.Module,
    depth: int | None = 1,
    *,
    device: bool = True,
    memory: bool | Literal["peak"] = True,
    backward: bool = True,
) -> ProfiledModules:
    """Make a scope of each call of `model` and of its submodules, `depth` levels down.

    None is any depth. A ModuleList or ModuleDict is no level. `device` and `memory` are as for
    `scope`. Nothing is recorded while stepscope is off, or inside compiled code.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ValueError(f"depth must be None or a whole number from 0, not {depth!r}")
    _record.scope("", device=device, memory=memory)  # checks both

    def make_scope(name: str, cat: str) -> _record.Scope:
        on_device = device and torch.cuda.is_initialized()
        return _record.scope(name, cat, device=on_device, memory=memory)

    calls = _Calls(make_scope, backward)
    return ProfiledModules(
        [
            add_hooks(module, name or type(model).__name__, calls.enter, calls.leave)
            for name, module in _select(model, "", depth, set())
        ]
    )


class ProfiledModules:
    """What `profile_modules` returns. As a context manager, it removes the hooks at the end."""

    __module__ = "stepscope.frameworks.torch"

    def __init__(self, removers: list[Callable[[], None]]) -> None:
        self._removers = removers

    def remove(self) -> None:
        while self._removers:
            self._removers.pop()()

    def __enter__(self) -> ProfiledModules:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _select(
    module: torch.nn.Module, name: str, depth: int | None, seen: set[int]
) -> Iterator[tuple[str, torch.nn.Module]]:
    if id(module) in seen or isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
        return
    seen.add(id(module))
    if not isinstance(module, _NO_FORWARD):
        yield name, module
    if depth == 0:
        return
    for part, child in module.named_children():
        below = depth if depth is None or isinstance(child, _CONTAINERS) else depth - 1
        yield from _select(child, f"{name}.{part}" if name else part, below, seen)


class _Calls(threading.local):
    """The forward calls that are open on a thread."""

    def __init__(self, make_scope: Callable[[str, str], _record.Scope], backward: bool) -> None:
        self._make_scope = make_scope
        self._backward = backward
        self._open: list[tuple[Call, _record.Scope]] = []

    def enter(self, name: str, module: torch.nn.Module) -> None:
        if not _record.enabled():
            return
        if self._is_open(name) and not _is_recursing(module):
            self._close(name)  # Ctrl-C skips even the hooks that are always called
        call = Call(name, self._open[-1][0] if self._open else None, self._make_scope)
        self._open.append((call, self._make_scope(name, "forward").__enter__()))

    def leave(self, name: str, module: torch.nn.Module, output: object) -> None:
        if self._is_open(name):
            call = self._close(name)
            if self._backward and torch.is_grad_enabled():
                watch_backward(call, output)

    def _is_open(self, name: str) -> bool:
        return any(call.name == name for call, _ in self._open)

    def _close(self, name: str) -> Call:
        while True:
            call, scope = self._open.pop()
            scope.__exit__(None, None, None)
            if call.name == name:
                return call


def _is_recursing(module: torch.nn.Module) -> bool:
    calls = 0
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        calls += frame.f_code.co_name == "_call_impl" and frame.f_locals.get("self") is module
    return calls > 1

"""Forward hooks that stay out of compiled code, and out of a module's copies and pickles."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import torch

_TABLES = ("_forward_pre_hooks", "_forward_hooks", "_forward_hooks_always_called")


def add_hooks(
    module: torch.nn.Module, name: str, before: Callable[..., None], after: Callable[..., None]
) -> Callable[[], None]:
    """Each is given the name and the module, `after` the output too. Returns what removes them."""
    handles = [
        module.register_forward_pre_hook(_Hook(before, name), prepend=True),
        module.register_forward_hook(_Hook(after, name), always_call=True),
    ]
    vars(module).setdefault("__getstate__", _StateWithoutHooks(module))
    reference = weakref.ref(module)

    def remove() -> None:
        for handle in handles:
            handle.remove()
        state = getattr(reference(), "__dict__", {})
        if isinstance(state.get("__getstate__"), _StateWithoutHooks) and not _own_keys(state):
            del state["__getstate__"]

    return remove


class _Hook:
    def __init__(self, action: Callable[..., None], name: str) -> None:
        self._action = action
        self._name = name

    def __call__(self, module: torch.nn.Module, inputs: object, *output: object) -> None:
        if not torch.compiler.is_dynamo_compiling():
            self._action(self._name, module, *output)

    def __reduce__(self) -> tuple[Any, ...]:
        # A module that copies itself in a way of its own gets a hook that does nothing.
        return getattr, (contextlib.nullcontext(), "__exit__")


def _own_keys(state: dict[str, Any]) -> set[int]:
    hooks = [item for table in _TABLES for item in state.get(table, {}).items()]
    return {key for key, hook in hooks if isinstance(hook, _Hook)}


class _StateWithoutHooks:
    """Replaces one module's `__getstate__`, which copy and pickle ask the instance for."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = weakref.ref(module)  # a cycle would keep its tensors until a collection

    def __call__(self) -> object:
        module: Any = self._module()
        kind: Any = type(module)
        state = kind.__getstate__(module)
        if not isinstance(state, dict):
            return state
        state = {key: value for key, value in state.items() if value is not self}
        own = _own_keys(state)
        for name in (name for name in _TABLES if name in state):
            state[name] = type(state[name])(
                item for item in state[name].items() if item[0] not in own
            )
        return state

    def __deepcopy__(self, copies: dict[int, Any]) -> _StateWithoutHooks:
        return _StateWithoutHooks(copies[id(self._module())])

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._module(), "__getstate__")

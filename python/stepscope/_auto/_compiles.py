"""Scopes for the compilations of torch.compile and of JAX."""

from __future__ import annotations

import contextlib
import functools
import gc
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

from .. import _record
from .._util import _patches

_JAX_EVENTS = "/jax/core/compile/"

listeners: dict[str, Callable[[], None]] = {}  # called as any compilation begins


class _Compilation(threading.local):
    """Only the outermost has a scope. What it runs to trace the program is no pass of the loop."""

    depth = 0
    scope: _record.Scope | None = None

    def begin(self, **args: object) -> None:
        self.depth += 1
        for listener in listeners.values():
            listener()
        if self.depth == 1 and _record.is_auto():
            self.scope = _record.scope("compile", "compile", args=args).__enter__()
            _record.note_compile_call()
            _record.hide_phases(True)

    def end(self) -> None:
        self.depth = max(self.depth - 1, 0)
        if self.depth == 0 and self.scope is not None:
            scope, self.scope = self.scope, None
            _record.hide_phases(False)
            scope.__exit__(None, None, None)


_compilation = _Compilation()


def is_compiling() -> bool:
    return _compilation.depth > 0


def _on_dynamo_start(*given: Any) -> None:
    details = given[0] if given else None
    trigger = getattr(getattr(details, "callback_trigger", None), "name", "")
    _compilation.begin(id=str(getattr(details, "compile_id", "")), trigger=trigger.lower())


def _on_dynamo_end(*given: Any) -> None:
    _compilation.end()


def _no_hook(*args: Any, **kwargs: Any) -> None:
    pass


def prepare_dynamo() -> None:
    import torch

    from ..frameworks._dynamo import keep_out_of
    from . import _stacks, _torch

    keep_out_of((*_torch.HOOKS, _stacks.describe_loops, _on_dynamo_start, _on_dynamo_end))
    for hook in (_record.before_update, _record.after_update):
        torch.compiler.substitute_in_graph(hook, skip_signature_check=True)(_no_hook)


def install_dynamo() -> None:
    import torch

    from . import _torch

    def register(handler: Any) -> None:
        handler.register_start_callback(_on_dynamo_start)
        handler.register_end_callback(_on_dynamo_end)

    def unregister() -> None:
        with contextlib.suppress(ValueError):  # the program may have emptied the lists
            handler.remove_start_callback(_on_dynamo_start)
            handler.remove_end_callback(_on_dynamo_end)

    handler = torch._dynamo.callback.callback_handler
    register(handler)
    _patches.on_undo("torch_compile", unregister)
    # torch._dynamo.reset() clears them.
    _torch.call_after("torch_compile", type(handler), "clear", register)


def _hook_compiled(function: Any) -> None:
    """The function stays the same object, for all who have imported it or know it by identity.

    Its hook stays for good, as a list for undoing would keep each compiled function alive.
    """
    cell = function.__closure__[function.__code__.co_freevars.index("fn")]
    if type(cell.cell_contents).__module__ != _record.__name__:
        cell.cell_contents = _record.hook(cell.cell_contents, "compiled")


def install_compiled_functions() -> None:
    """A compiled function calls no module that could be seen, so the call itself is the pass."""
    import torch

    from ..frameworks._dynamo import keep_out_of
    from . import _notes

    context: Any = torch._dynamo.eval_frame.OptimizeContext
    optimize = context.__call__

    @functools.wraps(optimize)
    def optimize_and_hook(self: object, function: Any) -> Any:
        result = optimize(self, function)
        if hasattr(result, "__closure__") and not isinstance(result, torch.nn.Module):
            try:
                _hook_compiled(result)
            except Exception as error:
                _notes.give_up("torch_compiled_functions", error)
        return result

    keep_out_of([optimize_and_hook])
    _patches.replace("torch_compiled_functions", context, "__call__", optimize_and_hook)
    if "torch._dynamo" in _notes.imported_earlier:
        for function in _compiled_earlier():
            _hook_compiled(function)


def _compiled_earlier() -> list[FunctionType]:
    """They all share their code, which is a constant of the function that makes them."""
    import torch

    maker = torch._dynamo.eval_frame._TorchDynamoContext.__call__.__code__
    codes = [each for each in maker.co_consts if "fn" in getattr(each, "co_freevars", ())]
    return [
        function
        for function in gc.get_referrers(*codes)
        if type(function) is FunctionType and "_torchdynamo_orig_callable" in vars(function)
    ]


def install_jax() -> None:
    from jax import monitoring

    def on_start(event: str, value: float, **details: Any) -> None:
        if event.startswith(_JAX_EVENTS):
            stage = event.removeprefix(_JAX_EVENTS).removesuffix("_duration")
            _compilation.begin(function=str(details.get("fun_name", "")), stage=stage)

    def on_end(event: str, duration_secs: float, **details: Any) -> None:
        if event.startswith(_JAX_EVENTS):
            _compilation.end()

    monitoring.register_scalar_listener(on_start)
    monitoring.register_event_duration_secs_listener(on_end)

    def unregister() -> None:
        # Older releases cannot, and the program may have cleared them.
        with contextlib.suppress(AttributeError, AssertionError, ValueError):
            monitoring.unregister_scalar_listener(on_start)
            monitoring.unregister_event_duration_listener(on_end)

    _patches.on_undo("jax_compile", unregister)

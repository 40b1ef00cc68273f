"""What the recorder asks about devices, put to each framework that is imported.

An adapter that fails is warned of once and not asked that question again.
"""

from __future__ import annotations

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

from .. import _record
from .._util import _patches
from .._util._signals import raised_by_handler
from . import _host_peak, _pending
from ._adapter import Adapter, Profiler, Stream, leaves

# As the host's counters do, the allocators' take under a thousandth of the time.
_PAUSE_PER_COST = 1250
_PAUSE_PER_COST_WITHOUT_DEVICE = 10_000  # it then only looks whether one has started
_LONGEST_PAUSE = 1.0

_adapters: list[Adapter] = []
_failed: set[tuple[Adapter, str]] = set()
_jax: Any = None
_profiler: Profiler | None = None  # an operator window's
_counters_due = 0.0


def _warn(framework: str, question: str, error: Exception) -> None:
    reason = f"{type(error).__name__}: {error}".splitlines()[0]
    _record.set_property(f"unavailable.{framework}_{question}", reason)
    print(
        f"stepscope: cannot use {framework} for {question.replace('_', ' ')} ({reason})."
        " The program goes on without it.",
        file=sys.stderr,
    )


def _ask(adapter: Adapter, question: str, *arguments: object) -> Any:
    if _failed and (adapter, question) in _failed:
        return None
    try:
        return getattr(adapter, question)(*arguments)
    except Exception as error:
        if raised_by_handler(error):
            raise
        _failed.add((adapter, question))
        if question == "note_memory":
            adapter.give_up_memory()
        _warn(adapter.name, question, error)
        return None


def adopt(name: str) -> None:
    global _jax
    try:
        adapter = importlib.import_module(f"._{name}", __package__).ADAPTER
    except Exception as error:
        if raised_by_handler(error):
            raise
        _warn(name, "devices", error)
        return
    _adapters.append(adapter)
    _adapters.sort(key=lambda adapter: adapter.name != "torch")  # whose stream wins
    if name == "jax":
        _jax = adapter
    annotate_for(_profiler)
    if _record.enabled():
        _ask(adapter, "prepare")


def annotate_for(profiler: Profiler | None) -> None:
    """Scopes go to this profiler, and to JAX's whenever that is tracing."""
    global _profiler
    _profiler = profiler
    # A built-in, as torch.compile would try a function of Python's.
    is_tracing = True.__bool__ if profiler else _jax and _jax.is_tracing
    _record.watch_frameworks(bool(_adapters), is_tracing)


def framework_in_use() -> str | None:
    """A JAX program may import PyTorch just for its loader."""
    for adapter in _adapters:
        if adapter.name != "cupy" and _ask(adapter, "async_device"):
            return adapter.name
    return "torch" if "torch" in sys.modules else None


def after_start() -> None:
    global _counters_due
    _counters_due = 0.0
    annotate_for(_profiler)  # the engine then asks for the counters again
    for adapter in _adapters:
        _ask(adapter, "prepare")
    _watch_cuda_once_running()


def _watch_cuda_once_running() -> None:
    if (
        not _patches.is_applied("cuda_edges")
        and _patches.is_wanted("cuda_edges")
        and edge_stream()
        and _record.cuda_running()
    ):
        _record.watch_cuda(True)
        _patches.on_undo("cuda_edges", lambda: _record.watch_cuda(False))


def before_stop() -> None:
    for adapter in _adapters:
        _ask(adapter, "finish")
    _pending.finish()
    _note_async_device()


def _note_async_device() -> bool:
    for adapter in _adapters:
        if device := _ask(adapter, "async_device"):
            _record.set_property("async_device", device)
            return True
    return False


def edge_stream() -> Stream | None:
    for adapter in _adapters:
        if stream := _ask(adapter, "current_stream"):
            return stream  # type: ignore[no-any-return]
        if (adapter, "current_stream") in _failed:
            break  # any other stream would be the wrong one
    return None


def current_stream() -> Stream | None:
    if (stream := edge_stream()) or any(question == "current_stream" for _, question in _failed):
        return stream
    if _jax is not None and _ask(_jax, "async_device"):
        _record.set_property("unavailable.device_time", "JAX hides its streams; use sync=True")
        return None
    return 0, -1, None


def note_memory(reset: bool) -> None:
    if reset:
        _host_peak.protect()
    for adapter in _adapters:
        _ask(adapter, "note_memory", reset)


def wait(value: object) -> bool:
    """Whether all was waited for. A device's error is the program's own, and so is raised."""
    found = leaves(value)
    waited = [adapter.wait(found) for adapter in _adapters]
    return all(waited)


def drain() -> bool | None:
    """As `wait` for all that is queued, or None if there is no device."""
    waited = wait(None)
    return waited if _record.cuda_running() or _note_async_device() else None


def defer_value(value: object, name: str, unit: str | None, kind: int) -> bool:
    """Whether it will be recorded later, or never."""
    for adapter in _adapters:
        if isinstance(value, adapter.array_types):
            return bool(_ask(adapter, "defer_value", value, (name, unit or "", kind)))
    return False


def collect_values() -> None:
    _pending.collect()


def before_step_end(name: str | None, recorded: bool) -> int:
    """Returns for how many nanoseconds no counters are due."""
    global _counters_due
    if _jax is not None:
        _jax.end_step(name or "step")
        _pending.collect()
    if not recorded or (now := time.monotonic()) < _counters_due:
        return 0
    _pending.collect()
    pause_per_cost = _PAUSE_PER_COST if _note_async_device() else _PAUSE_PER_COST_WITHOUT_DEVICE
    _watch_cuda_once_running()
    for adapter in _adapters:
        _ask(adapter, "read_counters")
    pause = min((time.monotonic() - now) * pause_per_cost, _LONGEST_PAUSE)
    _counters_due = now + pause
    return int(pause * 1e9)


def watch_result(result: object, track: int, time_ns: int, just_launched: bool) -> None:
    _ask(_jax, "watch_result", result, track, time_ns, just_launched)


def count_results(name: str, arguments: object, result: object) -> object:
    return _ask(_jax, "count_results", name, arguments, result)


def annotate(name: str) -> object:
    ours = _profiler.annotate(name) if _profiler else None
    return ours, _ask(_jax, "annotate", name) if _jax_is_tracing() else None


def _jax_is_tracing() -> bool:
    return _jax is not None and _jax.is_tracing()


def end_annotation(annotations: tuple[Any, ...]) -> None:
    for annotation in annotations:
        if annotation is not None:
            annotation.__exit__(None, None, None)


def annotate_step(name: str | None, number: int | None) -> None:
    if _jax_is_tracing():
        _ask(_jax, "annotate_step", name or "step", number)


# What the engine calls, in the order of its enum Hook.
HOOKS: tuple[Callable[..., object], ...] = (
    annotate,
    annotate_step,
    before_step_end,
    collect_values,
    count_results,
    current_stream,
    defer_value,
    drain,
    edge_stream,
    end_annotation,
    note_memory,
    wait,
    watch_result,
)

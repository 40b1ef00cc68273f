"""`--step-on module:function`: each call of that function is a step."""

from __future__ import annotations

import dis
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import _import_hook, _record, _wrappers
from .._attributes import Replacement
from . import _probes, note

_Tracer = Callable[..., Any] | None


class _Target:
    def __init__(self, text: str) -> None:
        self.text = text
        self.module, _, self.path = text.partition(":")
        self.first_name = self.path.partition(".")[0]
        self._note(f"{self.module} was never imported, or never got as far as {self.first_name}")

    def _note(self, problem: str) -> None:
        note(f"unavailable.auto_step_on {self.text}", problem)

    def hook(self, module_name: str) -> None:
        name = self.path.rpartition(".")[2]

        def one_step(described: object) -> object:
            return _record.step(None, name) if _record.is_auto() else _wrappers.NoScope()

        def wrap(function: Any) -> Any:
            return _wrappers.wrap(function, lambda default, waits: None, False, one_step)

        try:
            Replacement(sys.modules[module_name], self.path, wrap)
        except Exception as error:
            _probes.give_up(f"step_on {self.text}", error)
        else:
            self._note("")
            note("step_on", self.text)


def _is_spawned() -> bool:
    """Such a process runs its parent's script again, under another name."""
    return sys.argv[:1] == ["-c"] and "from multiprocessing." in " ".join(sys.orig_argv)


def _names_of(spec: Any, path: str) -> set[str]:
    return {"__main__", spec.name if spec else os.path.splitext(os.path.basename(path))[0]}


def _main_names() -> set[str]:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # the module has not been found yet
        return {"__main__", sys.orig_argv[-len(sys.argv)].removeprefix("-m")}
    return _names_of(getattr(sys.modules.get("__main__"), "__spec__", None), program)


class _Script:
    """The script defines its function and calls it in one go, so its lines are followed until the
    name has its last value, as after `step = jax.jit(step)`. That is slow, and ends when it can.
    """

    def __init__(self, targets: list[_Target], name: str) -> None:
        self._targets = targets
        self._name = name
        self._last_store: dict[str, int] = {}

    def follow(self) -> None:
        if sys.gettrace() is not None:
            _probes.give_up("step_on", RuntimeError("a debugger or coverage tool is tracing"))
            return
        sys.settrace(self._on_call)
        frame: FrameType | None = sys._getframe()
        while frame is not None:  # the script itself may have started the recording
            if self._on_call(frame, "call", None):
                frame.f_trace = self._on_line
            frame = frame.f_back

    def _leave(self) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> _Tracer:
        code, names = frame.f_code, frame.f_globals
        if code.co_name == "_bootstrap" and names.get("__name__") == "multiprocessing.process":
            self._leave()  # its parent has no script
        if code.co_name != "<module>" or names.get("__name__") != self._name:
            return None
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("STORE_NAME", "STORE_GLOBAL"):
                self._last_store[instruction.argval] = instruction.offset
        own = _names_of(names.get("__spec__"), names.get("__file__", ""))
        self._targets = [
            target
            for target in self._targets
            if target.module in own
            and (target.first_name in self._last_store or ("*",) in code.co_consts)
        ]
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, argument: object) -> _Tracer:
        for target in self._targets[:]:
            bound = target.first_name in frame.f_globals
            last_store = self._last_store.get(target.first_name, -1)
            if bound and frame.f_lasti > last_store:
                self._targets.remove(target)
                target.hook(self._name)
        if self._targets and event != "return":
            return self._on_line
        self._leave()
        frame.f_trace = None
        return None


def install(texts: list[str]) -> None:
    targets = [_Target(text.strip()) for text in texts]
    if _is_spawned():
        _Script(targets, "__mp_main__").follow()
    elif any(target.module in _main_names() for target in targets):
        _Script(targets, "__main__").follow()
    for target in targets:
        if target.module != "__main__":
            _import_hook.when_imported([target.module], target.hook)

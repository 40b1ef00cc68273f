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


def _main_names() -> set[str]:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # the module has not been found yet
        return {"__main__", sys.orig_argv[-len(sys.argv)].removeprefix("-m")}
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    return {"__main__", spec.name if spec else os.path.splitext(os.path.basename(program))[0]}


def _hook_in_main(targets: list[_Target]) -> None:
    """The script defines its function and calls it in one go, so its lines are followed until the
    name has its last value, as after `step = jax.jit(step)`.
    """
    last_store: dict[str, int] = {}

    def on_line(frame: FrameType, event: str, argument: object) -> Callable[..., Any] | None:
        for target in targets[:]:
            bound = target.first_name in frame.f_globals
            if bound and frame.f_lasti > last_store.get(target.first_name, -1):
                targets.remove(target)
                target.hook("__main__")
        if targets and event != "return":
            return on_line
        if sys.gettrace() is on_call:
            sys.settrace(None)
        frame.f_trace = None
        return None

    def on_call(frame: FrameType, event: str, argument: object) -> Callable[..., Any] | None:
        if frame.f_code.co_name != "<module>" or frame.f_globals.get("__name__") != "__main__":
            return None
        for instruction in dis.get_instructions(frame.f_code):
            if instruction.opname in ("STORE_NAME", "STORE_GLOBAL"):
                last_store[instruction.argval] = instruction.offset
        return on_line

    if sys.gettrace() is not None:
        _probes.give_up("step_on", RuntimeError("a debugger or coverage tool is tracing"))
        return
    sys.settrace(on_call)
    frame: FrameType | None = sys._getframe()
    while frame is not None:  # the script itself may have started the recording
        if on_call(frame, "call", None):
            frame.f_trace = on_line
        frame = frame.f_back


def install(texts: list[str]) -> None:
    targets = [_Target(text.strip()) for text in texts]
    if in_main := [target for target in targets if target.module in _main_names()]:
        _hook_in_main(in_main)
    for target in targets:
        if target.module != "__main__":
            _import_hook.when_imported([target.module], target.hook)

"""Lets torch.compile trace through stepscope's calls, which it cannot do with C functions.

Compiled code gets stand-ins that do nothing, whether or not anything is recording, so there is no
graph break and nothing to recompile for.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import torch

from .. import _record

_warned = False


class _NoSpan:
    def end(self) -> None:
        pass


def _warn_once() -> None:
    global _warned
    if not _warned:
        _warned = True
        print(
            "stepscope: steps, metrics and events inside torch.compile are not recorded."
            " Move those calls outside the compiled function.",
            file=sys.stderr,
        )


def _stand_in(result: Callable[[], Any], loses_data: bool = False) -> Callable[..., Any]:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if loses_data:
            _warn_once()
        return result()

    return stand_in


def _nothing() -> None:
    return None


def register_stand_ins() -> None:
    stand_ins: dict[Callable[..., Any], Callable[..., Any]] = {
        _record.scope: _stand_in(contextlib.nullcontext),
        _record.enter: _stand_in(_nothing),
        _record.leave: _stand_in(_nothing),
        _record.begin: _stand_in(_NoSpan),
        _record.enabled: _stand_in(bool),
        _record.step: _stand_in(contextlib.nullcontext, loses_data=True),
    }
    for call in (_record.metric, _record.work, _record.event, _record.mark_step, _record.set_step):
        stand_ins[call] = _stand_in(_nothing, loses_data=True)
    try:
        # Such a function runs once, while tracing, and leaves nothing in the graph.
        torch.compiler.assume_constant_result(_warn_once)  # type: ignore[no-untyped-call]
        for call, stand_in in stand_ins.items():
            torch.compiler.substitute_in_graph(call, skip_signature_check=True)(stand_in)
    except Exception as error:
        print(
            f"stepscope: scopes will break torch.compile's graphs in this PyTorch ({error})."
            " Keep them outside compiled code, or upgrade PyTorch.",
            file=sys.stderr,
        )

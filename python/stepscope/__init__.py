"""A flight recorder and profiler for training, inference and simulation loops."""

# Every worker process pays for this import, so the modules named here load nothing that an empty
# interpreter has not loaded already: not even `typing`.
from __future__ import annotations

from . import _lifecycle
from ._errors import CaptureError, CaptureWarning
from ._profile import profile
from ._record import (
    Scope,
    Span,
    Step,
    begin,
    enabled,
    event,
    flush,
    mark_step,
    metric,
    scope,
    set_step,
    step,
    work,
)
from ._record import version as __version__
from ._recording import Recording, start, stop
from ._steps import Steps, steps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._calls import trace_calls
    from ._operators import trace_operators
    from ._patch import Patch, patch
    from ._run import Run, open
    from ._stages import StageTimer
else:
    _LATE = {
        "Patch": "_patch",
        "Run": "_run",
        "StageTimer": "_stages",
        "open": "_run",
        "patch": "_patch",
        "trace_calls": "_calls",
        "trace_operators": "_operators",
    }

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module 'stepscope' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(_LATE[name], globals(), level=1), name)
        return value

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "CaptureError",
    "CaptureWarning",
    "Patch",
    "Recording",
    "Run",
    "Scope",
    "Span",
    "StageTimer",
    "Step",
    "Steps",
    "__version__",
    "begin",
    "enabled",
    "event",
    "flush",
    "mark_step",
    "metric",
    "open",
    "patch",
    "profile",
    "scope",
    "set_step",
    "start",
    "step",
    "steps",
    "stop",
    "trace_calls",
    "trace_operators",
    "work",
]

_lifecycle.on_import()

"""A flight recorder and profiler for training, inference and simulation loops."""

# Every worker process pays for this import, so the modules named here load nothing that an empty
# interpreter has not loaded already: not even `typing`.
from __future__ import annotations

from ._errors import CaptureError, CaptureWarning
from ._instrument._profile import profile
from ._instrument._steps import Steps, steps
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
from ._recording import _lifecycle
from ._recording._session import Recording, start, stop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._instrument._calls import trace_calls
    from ._instrument._patch import Patch, patch
    from ._open import Run, open
    from ._operators._requests import trace_operators
    from ._stages import StageTimer
else:
    _LATE = {
        "Patch": "_instrument._patch",
        "Run": "_open",
        "StageTimer": "_stages",
        "load_ipython_extension": "_magic",
        "open": "_open",
        "patch": "_instrument._patch",
        "trace_calls": "_instrument._calls",
        "trace_operators": "_operators._requests",
    }

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module 'stepscope' has no attribute {name!r}")
        module = __import__(_LATE[name], globals(), fromlist=[name], level=1)
        value = globals()[name] = getattr(module, name)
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

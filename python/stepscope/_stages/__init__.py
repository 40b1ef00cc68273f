"""Times an engine that fires hooks at named stages; see docs/instrumenting.md."""

from ._timer import StageTimer

__all__ = ["StageTimer"]

"""Times an engine that fires hooks at named stages; see docs/stages.md."""

from ._timer import StageTimer

__all__ = ["StageTimer"]

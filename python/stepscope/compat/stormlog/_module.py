from __future__ import annotations

from typing import Any

import torch

from . import _global


class ProfiledModule(torch.nn.Module):
    """Profiles each forward pass of `module` as `NAME_forward`, and passes on its attributes."""

    def __init__(
        self,
        module: torch.nn.Module,
        name: str | None = None,
        device: _global._Device = None,
        profiler: _global._AnyProfiler = None,
    ) -> None:
        super().__init__()
        self.module = module
        self.profile_name = name or type(module).__name__
        self.profiler = profiler or _global.get_global_profiler(device)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with self.profiler.profile_context(f"{self.profile_name}_forward"):
            return self.module(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            # The module's own __deepcopy__ would give a copy without its wrapper.
            if name == "module" or name.startswith("__"):
                raise
        return getattr(self.module, name)

"""Tools for PyTorch."""

from ._torch_modules import ProfiledModules, profile_modules

__all__ = ["ProfiledModules", "profile_modules"]

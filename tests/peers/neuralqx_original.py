"""Loads the real `neuralqx.profile` and its settings, without the rest of the package.

Importing `neuralqx` itself needs NetKet, Dash and an older JAX, none of which its profiler uses.
"""

import importlib
import importlib.util
import sys


def load():
    for name in ("neuralqx", "neuralqx.utils"):
        sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))
    sys.modules["neuralqx"].cfg = importlib.import_module("neuralqx.configs").cfg
    for name in ("summary", "aggregate"):
        importlib.import_module(f"neuralqx.profile.{name}")
    return sys.modules["neuralqx.profile"]

"""The collector is off for speed, and each step leaves a cycle."""

import gc
import types

from training import FIXED, train, truth

truth("uncollected_cycles", None, 64 * 1000 * 4)
gc.disable()
for _ in range(400):
    result = types.SimpleNamespace(logits=train()[0].detach())
    result.parent = None if FIXED else result

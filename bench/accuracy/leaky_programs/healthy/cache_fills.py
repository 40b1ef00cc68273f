"""A cache of decoded samples fills in the first epoch."""

import numpy as np
from training import train

cache = {}
for step in range(600):
    cache.setdefault(step % 200, np.ones(50_000, np.float32))
    train()

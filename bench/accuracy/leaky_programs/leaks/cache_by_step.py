"""A cache's key has the step in it, so it never hits."""

import functools

import torch
from training import FIXED, train, truth

truth("unbounded_cache", "mask_for", 256 * 256 * 4)


@functools.lru_cache(maxsize=4 if FIXED else None)  # CAUSE
def mask_for(length: int, step: int) -> torch.Tensor:
    return torch.ones(length, length).tril_()


for step in range(400):
    mask_for(256, step)
    train()

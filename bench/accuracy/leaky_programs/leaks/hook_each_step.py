"""A hook is registered in each step, and holds that step's mask."""

import functools

import torch
from training import FIXED, model, train, truth

truth("hooks_kept", "model[1]._forward_hooks", 200_000)


def check(mask: torch.Tensor, *given: object) -> None:
    pass


for _ in range(400):
    hook = functools.partial(check, torch.ones(50_000))
    handle = model[1].register_forward_hook(hook)  # CAUSE
    train()
    if FIXED:
        handle.remove()

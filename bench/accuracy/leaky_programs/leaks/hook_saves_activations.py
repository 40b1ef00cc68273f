"""A forward hook saves activations, and is never removed."""

import torch
from training import FIXED, model, train, truth

truth("arrays_kept", "saved", 64 * 512 * 4)


def watch(layer: torch.nn.Module) -> torch.utils.hooks.RemovableHandle:
    saved = []

    def hook(module: object, inputs: object, output: torch.Tensor) -> None:
        saved.append(output.detach())  # CAUSE

    return layer.register_forward_hook(hook)


handle = watch(model[1])
if FIXED:
    handle.remove()
for _ in range(500):
    train()

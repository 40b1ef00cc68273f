"""Validation outputs are never cleared at an epoch's end."""

import torch
from training import FIXED, model, train, truth

truth("arrays_kept", "outputs", 128 * 1000 * 4, "eval")


def main() -> None:
    outputs = []
    for _ in range(9):
        for _ in range(37):
            train()
        with torch.no_grad():
            for _ in range(10):
                outputs.append(model(torch.randn(128, 128)))  # CAUSE
        if FIXED:
            outputs.clear()


main()

"""A trainer keeps a second loss, which no backward pass has freed."""

import torch
from training import FIXED, model, train, truth

truth("graph_kept", 'history["probe"]', None)


class Trainer:
    def __init__(self) -> None:
        self.history = {"loss": [], "probe": []}

    def fit(self) -> None:
        for _ in range(300):
            probe = model(torch.randn(32, 128)).square().mean()
            self.history["probe"].append(probe.item() if FIXED else probe)  # CAUSE
            self.history["loss"].append(train()[1].item())


Trainer().fit()

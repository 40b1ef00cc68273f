"""A loop in `torch` or `numpy` that spins for a given share of each step's own time."""

import os
import sys
import time
from collections.abc import Callable

os.environ["OMP_NUM_THREADS"] = "1"


def with_torch() -> Callable[[], object]:
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.Linear(512, 10))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    inputs, labels = torch.randn(64, 256), torch.randint(10, (64,))

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return step


def with_numpy() -> Callable[[], object]:
    import numpy as np

    import stepscope as ss

    field = np.random.default_rng(0).random((256, 256))

    def step() -> None:
        np.fft.irfft2(np.fft.rfft2(np.tanh(field @ field)))
        ss.mark_step()

    return step


def main() -> None:
    step = with_torch() if sys.argv[1] == "torch" else with_numpy()
    share = float(sys.argv[2])
    while True:
        # By CPU time, so that a neighbour slows the extra work as it does the rest.
        began = time.thread_time()
        step()
        until = began + (1 + share) * (time.thread_time() - began)
        while time.thread_time() < until:
            pass


if __name__ == "__main__":
    main()

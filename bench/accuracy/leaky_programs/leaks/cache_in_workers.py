"""Each worker caches all that it decodes."""

import time

import numpy as np
import torch
from training import FIXED, train, truth

truth("worker_leak", "self.decoded", 400_000)


class Clips(torch.utils.data.Dataset):
    def __init__(self) -> None:
        self.decoded = {}

    def __len__(self) -> int:
        return 500

    def __getitem__(self, index: int) -> float:
        time.sleep(0.012)
        self.decoded[0 if FIXED else index] = clip = np.ones(100_000, np.float32)  # CAUSE
        return float(clip[0])


for _ in torch.utils.data.DataLoader(Clips(), num_workers=2):
    train()

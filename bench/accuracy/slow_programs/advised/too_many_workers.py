"""Far more workers than cores run ahead of the loop. The twin has one."""

import os

import torch
from stopwatch import FIXED, ticking
from torch import nn
from torch.utils.data import DataLoader

model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
x, y = torch.randn(1024, 128), torch.randint(10, (1024,))


class Samples(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 300

    def __getitem__(self, index: int) -> float:
        return float(torch.randn(512, 512).sum())


workers = 1 if FIXED else 8 * len(os.sched_getaffinity(0))  # CAUSE: too_many_workers
for _ in ticking(DataLoader(Samples(), num_workers=workers)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()

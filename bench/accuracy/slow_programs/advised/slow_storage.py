"""Storage is slow for a while. The twin has workers, which hide that."""

import time

import torch
from stopwatch import FIXED, ticking
from torch import nn
from torch.utils.data import DataLoader

model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
x, y = torch.randn(1024, 128), torch.randint(10, (1024,))


class Samples(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 400

    def __getitem__(self, index: int) -> int:
        time.sleep(0.02 * (150 < index < 250))
        return index


for _ in ticking(DataLoader(Samples(), num_workers=6 * FIXED)):  # CAUSE: slow_storage
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()

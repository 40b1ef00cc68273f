"""The running loss is a tensor, so each step's graph stays."""

import torch
from torch import nn
from training import FIXED, truth

truth("graph_kept", "running", None)
deep = nn.Sequential(*(part for _ in range(16) for part in (nn.Linear(16, 16), nn.Tanh())))
optimizer = torch.optim.SGD(deep.parameters(), lr=0.01)
running = 0
for _ in range(1200):
    loss = deep(torch.randn(8, 16)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    running += loss.item() if FIXED else loss  # CAUSE

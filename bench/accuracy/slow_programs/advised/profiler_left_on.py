"""cProfile was left on, around a step with many small calls. The twin has none."""

import cProfile

import torch
from stopwatch import FIXED, ticking
from torch import nn

model = nn.Sequential(
    *(nn.Linear(8, 8) if index % 8 == 0 else nn.Identity() for index in range(400))
)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
x, y = torch.randn(16, 8), torch.randint(8, (16,))
if not FIXED:
    cProfile.Profile().enable()  # CAUSE: tracer
for _ in ticking(range(400)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()

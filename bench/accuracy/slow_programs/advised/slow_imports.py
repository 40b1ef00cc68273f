"""A package that only plots is imported at each start. The twin imports it where it is used."""

import pathlib
import sys
import tempfile

import torch
from stopwatch import FIXED, count_set_up, ticking
from torch import nn

model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
x, y = torch.randn(1024, 128), torch.randint(10, (1024,))
count_set_up()
with tempfile.TemporaryDirectory("-site-packages") as folder:  # as an installed package
    source = "import time\nuntil = time.time() + 21\nwhile time.time() < until: pass"
    pathlib.Path(folder, "plotting.py").write_text(source)
    sys.path.append(folder)
    if not FIXED:
        __import__("plotting")  # CAUSE: slow_imports
for _ in ticking(range(100)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()

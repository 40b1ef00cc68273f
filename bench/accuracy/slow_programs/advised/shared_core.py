"""Another job is on the loop's core. The twin has a core of its own."""

import os
import subprocess
import sys

import torch
from stopwatch import FIXED, ticking
from torch import nn

model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
x, y = torch.randn(1024, 128), torch.randint(10, (1024,))
cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, cores[:1])
spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"
subprocess.Popen([sys.executable, "-ISc", spin])
os.sched_setaffinity(0, cores[-1:] if FIXED else cores[:1])  # CAUSE: run_queue
for _ in ticking(range(400)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()

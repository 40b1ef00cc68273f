"""Outputs are gathered for a metric, and cleared after each epoch."""

from training import train

for _ in range(5):
    outputs = []
    for _ in range(80):
        outputs.append(train()[0].detach())

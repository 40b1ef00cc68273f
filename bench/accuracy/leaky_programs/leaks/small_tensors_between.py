"""Small results pin the large blocks that were freed between them."""

import torch
from training import FIXED, train, truth

truth("heap_fragmentation", "scores", None)
scores = []
for _ in range(300):
    for _ in range(4):
        score = torch.randn(256, 1024).mean(1)
        scores.append(float(score[0]) if FIXED else score)  # CAUSE
    train()

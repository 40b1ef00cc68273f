"""All embeddings so far are one tensor, which grows by torch.cat."""

import torch
from training import FIXED, train, truth

truth("array_grows", "bank", 32 * 1000 * 4)
bank = torch.empty(0, 1000)
for _ in range(400):
    bank = torch.cat([bank[-256:] if FIXED else bank, train()[0].detach()[:32]])  # CAUSE

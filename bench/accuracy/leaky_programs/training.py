"""The small training step that these programs share, and their own account of what they leak."""

import atexit
import json
import sys

import torch
from torch import nn

FIXED = "--fixed" in sys.argv

model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 1000))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def train(batch: int = 64) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the step's logits and loss."""
    logits = model(torch.randn(batch, 128))
    loss = nn.functional.cross_entropy(logits, torch.randint(1000, (batch,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return logits, loss


def truth(
    cause: str, holder: str | None, bytes_per_step: float | None, step: str = "train"
) -> None:
    """Without `bytes_per_step`, the truth is how fast its resident memory grows."""
    facts = {"cause": cause, "holder": holder, "bytes_per_step": bytes_per_step, "step_name": step}
    atexit.register(print, json.dumps(facts))

"""Trains a tiny language model. It knows nothing of stepscope, and one of its lines is slow."""

import logging

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

LOG_EVERY = 1


def log_histograms(model: nn.Module, step: int) -> None:
    for name, weights in model.named_parameters():
        counts, _ = np.histogram(weights.detach().numpy(), bins="auto")
        logging.info("step %d, %s: %s", step, name, counts)


torch.manual_seed(0)
torch.set_num_threads(1)
block = nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True)
model = nn.Sequential(nn.Embedding(256, 128), block, nn.Linear(128, 256))
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
text = torch.randint(256, (4800, 32))

for step, (tokens,) in enumerate(DataLoader(TensorDataset(text), batch_size=8)):
    logits = model(tokens)
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.roll(-1, 1).flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % LOG_EVERY == 0:
        log_histograms(model, step)

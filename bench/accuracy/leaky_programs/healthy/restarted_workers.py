"""Workers are forked anew for each epoch."""

import torch
from training import train

data = torch.utils.data.TensorDataset(torch.randn(4000, 3, 32, 32))
for _ in range(5):
    for _ in torch.utils.data.DataLoader(data, batch_size=64, num_workers=2, shuffle=True):
        train()

"""A replay buffer is made empty, and is filled step by step."""

import numpy as np
from training import train

buffer = np.zeros((1000, 64, 1000), np.float32)
for step in range(400):
    buffer[step] = train()[0].detach().numpy()

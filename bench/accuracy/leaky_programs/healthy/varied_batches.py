"""Batches differ in size, as padded texts do."""

import random

from training import train

for _ in range(300):
    logits, loss = train(random.randint(8, 600))

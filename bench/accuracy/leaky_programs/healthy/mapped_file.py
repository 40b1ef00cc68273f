"""The data is a mapped file, whose pages become resident as they are read."""

import tempfile

import numpy as np
from training import train

with tempfile.TemporaryFile(dir="/var/tmp") as file:
    file.write(bytes(400 * 250_000))
    for row in np.memmap(file, np.uint8, "r", shape=(400, 250_000)):
        row.sum()
        train()

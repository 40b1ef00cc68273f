"""Caught errors are kept, and their tracebacks hold each batch."""

import numpy as np
from training import FIXED, train, truth

truth("arrays_kept", "skipped", 200_000)


def decode() -> None:
    image = np.ones(200_000, np.uint8)
    raise ValueError(f"the image of {image.size} bytes is damaged")


skipped = []
for _ in range(400):
    try:
        decode()
    except ValueError as error:
        skipped.append(str(error) if FIXED else error)  # CAUSE
    train()

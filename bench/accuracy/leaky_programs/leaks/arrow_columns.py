"""An extension's objects are kept, each with native memory of its own."""

import pyarrow as pa
from training import FIXED, train, truth

truth("foreign_objects_kept", "buffers", 200_000)
buffers = []
for _ in range(400):
    buffers.append(len(pa.repeat(1, 25_000)) if FIXED else pa.repeat(1, 25_000))  # CAUSE
    train()

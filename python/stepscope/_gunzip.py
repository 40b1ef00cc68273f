"""The reader's way into gzipped files."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterator


def pieces(path: bytes) -> Iterator[bytes | str]:
    """The last is empty, or else a text that says why the file ended early."""
    try:
        with gzip.open(path) as file:
            # Unlike `read`, it keeps nothing back when the file is cut off.
            while piece := file.read1(1 << 20):
                yield piece
    except EOFError:
        yield "its gzip stream is incomplete"
    except (OSError, zlib.error) as error:
        yield str(error)
    else:
        yield b""

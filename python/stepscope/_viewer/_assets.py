from __future__ import annotations

import functools
from pathlib import Path

TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
}


@functools.cache
def assets() -> dict[str, str]:
    files = sorted(Path(__file__).with_name("assets").iterdir())
    return {file.name: file.read_text("utf-8") for file in files if file.suffix in TYPES}

"""Files that claim far more than they hold. Each is refused within a cap on memory and CPU time."""

import gzip
import resource
import struct
import subprocess
import sys

import pytest

from support import PATIENCE
from vor_files import header

MEMORY_CAP = 1 << 30
CPU_SECONDS = 60  # where none needs two, and a quadratic reader would need hours


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return struct.pack("<I", crc ^ 0xFFFFFFFF)


def capture(*chunks):
    head = b"\x89STEPS\r\n\1\0\0\0" + bytes(16)
    return head + crc32c(head) + b"".join(chunks)


def chunk(payload, claimed_size=None):
    head = b"\xf5SCK\0\3\0\0" + struct.pack("<I", claimed_size or len(payload)) + crc32c(payload)
    head += bytes(44)
    return head + crc32c(head) + payload


def vor_record(plain_size):
    """One literal, and one match that repeats it to that size."""
    more, last = divmod(plain_size - 1 - 19, 255)
    block = struct.pack("<I", plain_size) + b"\x1f\0\1\0" + b"\xff" * more + bytes([last, 0])
    return struct.pack("<I", len(block)) + block


def gzipped(start, filler):
    return gzip.compress(start) + gzip.compress(filler * (16 << 20)) * 256


STATUS = b"\1\6" + bytes(6)
HUGE = b"\xff" * 8 + b"\x3f"
FORGED = {
    "a chunk of 4 GiB.steps": lambda: capture(chunk(STATUS, 2**32 - 1)),
    "a record of exabytes.steps": lambda: capture(chunk(STATUS + b"\2" + HUGE)),
    "endless rows.steps": lambda: capture(chunk(STATUS + b"\2\x09" + HUGE)),
    "overlapping chunks.steps": lambda: capture(chunk(b"", 30_000_001) * 1_000_000),
    "a record of 1 GiB.vor": lambda: header() + vor_record(2**30),
    "a record of 4 GiB.vor": lambda: header() + vor_record(2**32 - 1),
    "a string of 4 GiB.json.gz": lambda: gzipped(b'{"traceEvents": [{"name": "', b"a"),
    "endless nesting.json.gz": lambda: gzipped(b'{"traceEvents": [{"args": ', b"["),
}


def set_caps():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.mark.parametrize("name", FORGED)
def test_it_is_refused_in_one_line(tmp_path, name):
    (tmp_path / name).write_bytes(FORGED[name]())
    result = subprocess.run(
        [sys.executable, "-m", "stepscope", "report", tmp_path / name],
        preexec_fn=set_caps,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert f"cannot read {tmp_path / name}" in line

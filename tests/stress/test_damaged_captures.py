import random
import struct
import warnings
from dataclasses import dataclass

import pytest

import stepscope as ss
from sizes import size
from support import rows

FILE_HEADER, CHUNK_HEADER = 32, 64


@dataclass
class Chunk:
    start: int
    end: int
    steps: range


class Capture:
    """A real one, and where its steps are by the account of docs/format.md."""

    def __init__(self, folder, chunks):
        with ss.start(folder / "whole"), ss.scope("main"):
            for number in range(3 * chunks):
                with ss.step(), ss.scope("outer"), ss.scope(f"inner {number}"):
                    ss.metric("number", number)
                if number % 3 == 2:
                    ss.flush()
        (file,) = (folder / "whole").iterdir()
        self.bytes = file.read_bytes()
        self.copy = folder / "damaged.steps"
        self.chunks = []
        at = FILE_HEADER
        while at < len(self.bytes):
            payload, low, high = struct.unpack_from("<8xI28xqq", self.bytes, at)
            self.chunks.append(Chunk(at, at + CHUNK_HEADER + payload, range(low, high + 1)))
            at = self.chunks[-1].end
        assert [step for chunk in self.chunks for step in chunk.steps] == list(range(3 * chunks))

    def assert_gives_each_undamaged_chunk(self, damaged):
        self.copy.unlink(missing_ok=True)
        self.copy.write_bytes(damaged)
        whole = [c for c in self.chunks if damaged[c.start : c.end] == self.bytes[c.start : c.end]]
        if not whole:
            with pytest.raises(ss.CaptureError, match=r"damaged\.steps"):
                ss.open(self.copy)
            return
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            run = ss.open(self.copy)
            steps = rows(run.steps(), "step", "duration_ns")
            scopes = set(rows(run.scopes(), "step", "name"))
            values = dict(rows(run.metrics(), "step", "value"))
        expected = [step for chunk in whole for step in chunk.steps]
        assert [step for step, time in steps if time is not None] == expected
        assert scopes >= {(step, f"inner {step}") for step in expected}
        assert all(values[step] == step for step in expected)
        ends_at_a_chunk = damaged == self.bytes[: whole[-1].end]
        assert any("skipped" in str(warning.message) for warning in said) != ends_at_a_chunk


@pytest.fixture(autouse=True)
def only_our_flushes_end_chunks(monkeypatch, journals):
    monkeypatch.setenv("STEPSCOPE_INTERVAL_MS", "3600000")


def test_a_cut_at_every_byte(tmp_path):
    capture = Capture(tmp_path, 8)
    for length in range(0, len(capture.bytes) + 1, size(23, 1)):
        capture.assert_gives_each_undamaged_chunk(capture.bytes[:length])


def test_flipped_bits(tmp_path):
    capture = Capture(tmp_path, 8)
    chance = random.Random(0)
    for _ in range(size(150, 5000)):
        damaged = bytearray(capture.bytes)
        for _ in range(chance.choice([1, 1, 2, 5, 30])):
            damaged[chance.randrange(len(damaged))] ^= 1 << chance.randrange(8)
        capture.assert_gives_each_undamaged_chunk(bytes(damaged))


@pytest.mark.parametrize("block", [512, 4096, 32768])
def test_a_zeroed_block(tmp_path, block):
    capture = Capture(tmp_path, 200)
    for start in range(0, len(capture.bytes), block * size(3, 1)):
        damaged = bytearray(capture.bytes)
        damaged[start : start + block] = bytes(len(damaged[start : start + block]))
        capture.assert_gives_each_undamaged_chunk(bytes(damaged))

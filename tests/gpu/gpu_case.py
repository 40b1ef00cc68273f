"""These tests use unittest, as a GPU machine may have no pytest and no network."""

import tempfile
import unittest
from pathlib import Path

import stepscope as ss
from support import PRELUDE, Programs

# A kernel's first launch loads it, which waits for the device, so each is used once beforehand.
TORCH = """
import threading, torch
def event():
    made = torch.cuda.Event(enable_timing=True)
    made.record()
    return made
def calibrate():
    torch.cuda._sleep(200_000_000)
    start, _, end = event(), torch.cuda._sleep(100_000_000), event()
    end.synchronize()
    return 100_000_000 / start.elapsed_time(end)
cycles_per_ms = calibrate()
def spin(milliseconds):
    torch.cuda._sleep(int(milliseconds * cycles_per_ms))
def busy():
    return not torch.cuda.current_stream().query()
ss.start("run")
"""


class GpuCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "run"

    def record(self, source, prelude=TORCH, **options):
        result = Programs(self.folder).run(source, prelude=PRELUDE + prelude, **options)
        assert "stepscope:" not in result.stderr, result.stderr
        self.output = result.stdout
        print(result.stdout, end="")
        return ss.open(self.path)


def assert_near(value, expected, within):
    assert value is not None, f"it is missing, and not {expected}"
    assert abs(value - expected) <= within, f"{value} is not {expected} within {within}"

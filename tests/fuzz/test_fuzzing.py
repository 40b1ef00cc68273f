"""Runs libFuzzer on each parser, from real files. What it finds goes to build/address/fuzzing."""

import os
import re
import struct
import subprocess

import pytest

from sizes import size
from support import ROOT
from test_operator_traces import trace_text
from test_vor_files import WHOLE

BUILD = ROOT / "build" / "address"
SECONDS = int(os.environ.get("FUZZ_SECONDS", 600))

# Long enough to be diagnosed, and with every kind of record that needs no device.
LOOP = """
import gc, threading
ss.start("run", auto=True)
span = ss.begin("upload", args={"part": [1, "a"]})
threading.Thread(target=ss.profile("helper")(abs), args=[1]).start()
for number in ss.steps(range(40), name="train"):
    with ss.scope("forward", flops=8, memory=number == 2), ss.scope(f"layer {number % 2}"):
        time.sleep(0.05 if number == 30 else 0)
        gc.collect(0)
        if number == 35:
            ss.flush()
    with ss.scope("all_reduce", "collective"):
        ss.metric("loss", 1 / (number + 1))
    ss.work(16, "samples")
    if number % 20 == 18:
        ss.event("note", text="é")
with ss.step(name="eval"), ss.scope("stuck"):
    os.kill(os.getpid(), 9)
"""

# After its first 2 s, a chunk goes on in sequels.
LONG_STEPS = """
ss.start("long")
time.sleep(2.1)
for number in ss.steps(range(12), name="train"):
    with ss.scope(f"layer {number // 4}"):
        ss.metric("loss", 1 / (number + 1))
        ss.flush()
"""


def pieces_of(journal):
    """In the form that readers.cpp takes."""
    found = re.finditer(rb"[^\0](?:\0{0,24}[^\0]){0,2000}", journal)
    return b"".join(struct.pack("<IH", part.start(), len(part[0])) + part[0] for part in found)


@pytest.fixture
def seeds(programs, path, journals):
    programs.run(LOOP, status=-9, STEPSCOPE_INTERVAL_MS=3_600_000)
    (journal,) = journals.iterdir()
    (capture,) = path.iterdir()
    journal_pieces = pieces_of(journal.read_bytes())
    programs.run(LONG_STEPS, STEPSCOPE_JOURNAL="off")
    (with_sequels,) = path.with_name("long").iterdir()
    return {
        "capture": [capture.read_bytes(), with_sequels.read_bytes()],
        "journal": [journal_pieces],
        "vor": [WHOLE],
        "trace": [trace_text().encode()],
    }


@pytest.mark.parametrize("parser", ["capture", "journal", "vor", "trace"])
def test_no_input_brings_the_reader_down(seeds, tmp_path, parser):
    kept = BUILD / "fuzzing" / parser
    (kept / "corpus").mkdir(parents=True, exist_ok=True)
    (tmp_path / "seeds").mkdir()
    for number, seed in enumerate(seeds[parser]):
        (tmp_path / "seeds" / str(number)).write_bytes(seed)
    fuzzer = BUILD / "tests" / "fuzz" / "fuzz_readers"
    limits = ["-malloc_limit_mb=600", "-rss_limit_mb=2000", "-timeout=30", "-max_len=16000"]
    length = size(["-seed=1", "-runs=2000"], [f"-max_total_time={SECONDS}"])
    result = subprocess.run(
        [
            fuzzer,
            *limits,
            *length,
            f"-artifact_prefix={kept}/",
            kept / "corpus",
            tmp_path / "seeds",
        ],
        env=os.environ | {"FUZZ_PARSER": parser},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, result.stderr[-8000:]
    (done,) = re.findall(r"#\d+\s+DONE\s+cov: (\d+)", result.stderr)
    print(parser, result.stderr.splitlines()[-1], f"with {done} edges")
    assert int(done) > 2000, "the seed was refused, so only the parser's first lines ran"

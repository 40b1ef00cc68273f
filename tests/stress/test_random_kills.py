import mmap
import os
import random
import signal
import sys
import time

import pytest

import stepscope as ss
from sizes import size
from support import PATIENCE, rows

PHASES = ("start", "steps", "fork", "flush", "stop")
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV)
PHASE, ROUND, PARENT, CHILD = range(4)

# It goes round its phases, and says how far it has come through a file that survives it.
VICTIM = f"""
import mmap, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
os.setsid()
file = open("progress", "r+b")
progress = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")

def enter(phase):
    progress[{PHASE}] = {PHASES}.index(phase)

def steps(name, slot):
    for _ in range(40):
        number = progress[slot]
        with ss.step(number, name=name), ss.scope("outer"), ss.scope(f"inner {{number % 7}}"):
            ss.metric("number", number)
        progress[slot] = number + 1

while True:
    enter("start")
    progress[{ROUND}] += 1
    ss.start("run")
    enter("steps")
    steps("parent", {PARENT})
    enter("fork")
    if os.fork() == 0:
        steps("child", {CHILD})
        os._exit(0)
    os.wait()
    enter("flush")
    ss.flush()
    enter("steps")
    steps("parent", {PARENT})
    enter("stop")
    ss.stop()
"""


def kill_during(process, progress, phase, how, whole_group, chance):
    deadline = time.monotonic() + PATIENCE
    first_round = chance.randint(1, 3)
    while progress[ROUND] < first_round or progress[PHASE] != PHASES.index(phase):
        assert time.monotonic() < deadline
        if progress[ROUND] == 0:
            time.sleep(0.0002)
    until = time.perf_counter() + chance.random() ** 3 * 0.002
    while time.perf_counter() < until and progress[PHASE] == PHASES.index(phase):
        pass
    (os.killpg if whole_group else os.kill)(process.pid, how)
    _, errors = process.communicate(timeout=PATIENCE)  # which waits for a surviving child too
    assert (process.returncode, errors) == (-how, "")


def open_once_all_have_ended(path):
    for _ in range(1000):
        run = ss.open(path, "all")
        endings = [process["ending"] for process in run.info()["processes"]]
        if all(ending["state"] != "running" for ending in endings):
            assert not any(ending["tail_may_be_missing"] for ending in endings)
            return run
        time.sleep(0.01)
    raise AssertionError("a dead process still counts as running")


def assert_holds_just(run, name, finished):
    steps = run.steps(steps=f"{name}:")
    done = [step for step, time in rows(steps, "step", "duration_ns") if time is not None]
    assert done in (list(range(finished)), list(range(finished + 1)))
    assert steps.num_rows <= finished + 1
    values = dict(rows(run.metrics(steps=f"{name}:"), "step", "value"))
    assert [values[step] for step in done] == done
    scopes = rows(run.scopes(steps=f"{name}:"), "step", "name", "depth")
    expected = [
        row
        for step in range(finished + 1)
        for row in ((step, "outer", 0), (step, f"inner {step % 7}", 1))
    ]
    assert len(scopes) >= 2 * len(done)
    assert scopes == expected[: len(scopes)]


@pytest.mark.parametrize("seed", range(size(30, 1020)))
def test_no_finished_step_is_lost_and_none_invented(
    programs, path, journals, seed, record_property
):
    chance = random.Random(seed)
    file = programs.folder / "progress"
    file.write_bytes(bytes(32))
    with file.open("r+b") as opened:
        progress = memoryview(mmap.mmap(opened.fileno(), 0)).cast("q")
    process = programs.start(
        VICTIM,
        python=(sys.executable, "-Wignore::DeprecationWarning"),
        STEPSCOPE_INTERVAL_MS=chance.choice([1, 250]),
    )
    try:
        kill_during(process, progress, PHASES[seed % 5], SIGNALS[seed % 3], seed % 2, chance)
    finally:
        process.kill()
    record_property("killed_during", PHASES[progress[PHASE]])

    try:
        run = open_once_all_have_ended(path)
    except ss.CaptureError:
        assert (progress[ROUND], PHASES[progress[PHASE]]) == (1, "start")
    else:
        assert_holds_just(run, "parent", progress[PARENT])
        assert_holds_just(run, "child", progress[CHILD])
        assert run.info()["dropped"] == 0

    # One that is not yet set up could be a live process's, and so is given a minute.
    for journal in journals.iterdir():
        os.utime(journal, (time.time() - 62,) * 2)
    with ss.start(programs.folder / "next"):
        pass
    assert not list(journals.iterdir())

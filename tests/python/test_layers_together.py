"""Several layers, and the native API, in one loop."""

import pytest

import stepscope as ss
from neuralqx_support import LAYER, ON
from support import rows

BOTH = LAYER + "from stepscope.compat import vor\nss.start('run')\n"
LOOPS = {
    "a mark after a step": (
        """
        for number in range(3):
            with nqx.step(number):
                time.sleep(0.002)
            vor.frame_mark()
        """,
        "frame",
    ),
    "a mark in a step": (
        """
        for number in ss.steps(range(3)):
            time.sleep(0.002)
            vor.frame_mark()
        """,
        "frame",
    ),
    "a step in a step": (
        """
        for number in ss.steps(range(3)):
            with nqx.step(number):
                time.sleep(0.002)
        """,
        "step (2)",
    ),
    "steps that begin after the marks": (
        """
        for number in range(3):
            time.sleep(0.002)
            vor.frame_mark()
        for number in range(3):
            with nqx.step(number):
                time.sleep(0.002)
        """,
        "step (2)",
    ),
    "two timers in a step": (
        """
        timers = [ss.StageTimer(["a", "b"]) for _ in range(2)]
        for number in ss.steps(range(3)):
            for stage in "ab":
                for timer in timers:
                    timer.mark(stage)
                time.sleep(0.002)
        """,
        "step (2)",
    ),
}


@pytest.mark.parametrize("loop", LOOPS)
def test_each_has_its_own_whole_steps(programs, tmp_path, loop):
    source, second = LOOPS[loop]
    programs.run(source, prelude=BOTH, **ON)
    steps = rows(ss.open(tmp_path / "run").steps(), "step_name", "step", "duration_ns")
    whole = [(name, number) for name, number, ns in steps if ns is not None]
    assert sorted(whole) == sorted((name, n) for name in ("step", second) for n in range(3))
    assert min(ns for _, _, ns in steps if ns is not None) >= 1_900_000


def test_marks_keep_their_name_when_the_run_is_taken_up_again(programs, tmp_path):
    programs.run("vor.frame_mark(); ss.stop(); ss.start('run'); vor.frame_mark()", prelude=BOTH)
    assert rows(ss.open(tmp_path / "run").steps(), "step_name", "step") == [
        ("step", 0),
        ("step", 1),
    ]


def test_a_warning_never_reaches_the_program_or_its_output(programs):
    source = """
        from stepscope.compat.stormlog import CPUMemoryProfiler

        for limit, stream in (1, open("/dev/full", "w", buffering=1)), (2, None):
            sys.stderr = stream
            profiler = CPUMemoryProfiler(max_results=limit)
            for _ in range(3):
                profiler.profile_function(int)
        sys.stderr = sys.__stderr__
        print("done")
    """
    assert programs.run(source).stdout == "done\n"

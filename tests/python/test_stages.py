import copy
import csv
import enum
import os
import pickle
import statistics
import time
import tracemalloc

import pytest

import stepscope as ss
from stepscope import StageTimer
from support import PRELUDE, assert_tree_adds_up, command, rows, with_doubles
from test_nvtx import tool  # noqa: F401

Stage = enum.Enum("Stage", {"START": "z", "FORCES": "y", "END": "x"})
TIMER = PRELUDE + "from stepscope import StageTimer\n"


def run(timer, steps=3, stages=Stage):
    for _ in range(steps):
        for stage in stages:
            timer.mark(stage)


def calls(timer, **options):
    return {label: values["calls"] for label, values in timer.summary(**options).items()}


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_statistics_agree_with_the_rows_and_with_the_clock(tmp_path):
    before = time.time_ns()
    with StageTimer(Stage, "md", csv=tmp_path / "new" / "t.csv") as timer:
        for pause in (0.004, 0.002, 0.003):
            timer.mark(Stage.START)
            timer.mark(Stage.FORCES)
            time.sleep(pause)
            timer.mark(Stage.END)
    table = read(tmp_path / "new" / "t.csv")
    assert [(row["step_name"], row["step"], row["transition"]) for row in table] == [
        ("md", step, label) for step in "012" for label in ("START->FORCES", "FORCES->END")
    ]
    assert all(before < int(row["end_ns"]) < time.time_ns() for row in table)
    assert {row["device_ns"] for row in table} == {""}
    times = [int(row["duration_ns"]) for row in table[1::2]]
    assert min(times) >= 2e6
    assert int(table[1]["end_ns"]) - int(table[0]["end_ns"]) == times[0]
    assert timer.summary()["FORCES->END"] == {
        "calls": 3,
        "total_ns": sum(times),
        "mean_ns": pytest.approx(statistics.mean(times)),
        "std_ns": pytest.approx(statistics.stdev(times)),
        "min_ns": min(times),
        "max_ns": max(times),
        "device_calls": 0,
        **{f"device_{name}_ns": None for name in ("total", "mean", "std", "min", "max")},
    }
    assert os.listdir(tmp_path) == ["new"]


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ("a0 c0 d0 a1 b1 d1", {"a->b": 1, "a->c": 1, "b->d": 1, "c->d": 1}),
        ("a0 b0 a1 b1 a2", {"a->b": 2}),
        ("a b a b", {"a->b": 2}),
        ("a0 b0 c0 b0 c0 d0", {"a->b": 1, "b->c": 2, "c->b": 1, "c->d": 1}),
        ("b0 c0 a0 b0 d0", {"a->b": 1, "b->d": 1}),
        ("a0 a0 b0 b0 x0 d0 d0", {"a->b": 1, "b->d": 1}),
        ("a0 " + "b0 c0 " * 1500 + "d0", {"a->b": 1, "b->c": 1500, "c->b": 1499, "c->d": 1}),
    ],
    ids=["skipped", "partial", "counted", "loop", "priming", "repeated", "long"],
)
def test_transitions_are_those_that_happened(marks, expected):
    with StageTimer(list("abcd")) as timer:
        for mark in marks.split():
            timer.mark(mark[0], int(mark[1]) if mark[1:] else None)
    assert calls(timer) == expected


def test_gaps_lie_between_consecutive_steps_of_one_run():
    timer = StageTimer(["a", "b"])
    for number in (0, 1, 2, 7, None, 8):
        if number is None:
            timer.close()
            continue
        timer.mark("a", number)
        timer.mark("b", number)
        time.sleep(0.002)
    assert calls(timer, gaps=True) == {"a->b": 5, "b->a (gap)": 2}
    assert timer.summary(gaps=True)["b->a (gap)"]["min_ns"] >= 2e6
    timer.reset()
    assert timer.summary(gaps=True) == {}


def test_every_nth_step_is_timed_and_all_are_recorded(finish, path, capsys):
    timer = StageTimer(Stage, "md", every=3, print_every=2)
    for _ in range(10):
        timer.mark(Stage.START)
        timer.mark(Stage.FORCES)
        with ss.scope("pairs"):
            pass
        timer.mark(Stage.END)
    assert calls(timer) == {"START->FORCES": 4, "FORCES->END": 4}
    lines = capsys.readouterr().err.splitlines()
    assert lines[::3] == ["md:3, rank 0", "md:9, rank 0"]
    assert lines[1].split()[::2] == ["START->FORCES", "ms"]
    recorded = finish()
    assert rows(recorded.steps(), "step_name", "step") == [("md", n) for n in range(10)]
    assert {"START", "FORCES", "FORCES/pairs"} < set(rows(recorded.tree(), "path"))
    assert_tree_adds_up(recorded)
    assert "FORCES" in command("report", path).stdout


def test_two_timers_on_one_engine_record_each_step_once(finish):
    timers = StageTimer(Stage), StageTimer([Stage.START, Stage.END])
    for _ in range(3):
        for stage in Stage:
            for timer in timers:
                timer.mark(stage)
    assert calls(timers[1]) == {"START->END": 3}
    assert rows(finish().steps(), "step") == [0, 1, 2]


def test_memory_is_bounded():
    timer = StageTimer(list("abcd"))
    run(timer, 10, "abcd")
    tracemalloc.start()
    run(timer, 3000, "abcd")
    run(timer, 10_000, "bc")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 400_000


def test_nvtx_is_balanced_however_a_step_ends(programs, tool):  # noqa: F811
    programs.run(
        """
        timer = StageTimer(["a", "b", "c"], "md")
        timer.mark("b", 0)
        timer.mark("a", 1)
        timer.mark("c", 1)
        timer.mark("c", 2)
        timer.mark("a", 3)
        timer.reset()
        timer.mark("a", 4)
        timer = StageTimer(["a", "b"], "md")
        timer.mark("a", 5)
        raise SystemExit
        """,
        prelude=TIMER,
    )
    expected = [
        [f"start {n} md={step}", f"push {stage}", "pop", f"end {n}"]
        for n, (step, stage) in enumerate(zip((0, 1, 3, 4, 5), "baaaa", strict=True), 1)
    ]
    assert tool()[1:] == [line for lines in expected for line in lines]


def test_a_file_is_added_to_and_never_spoilt(tmp_path, capsys):
    path = tmp_path / "t.csv"
    for _ in range(2):
        with StageTimer(["=a", 'b,"\n\ud800'], "@md", csv=path) as timer:
            run(timer, 1, ["=a", 'b,"\n\ud800'])
        with path.open("a") as file:
            file.write("0,cut")
    first, _, second, _ = read(path)
    assert first["transition"] == second["transition"] == "'=a->b,\"\\n\\ud800"
    assert second["step_name"] == "'@md"

    path.write_text("mine")
    with StageTimer(Stage, csv=path) as timer:
        run(timer)
    assert path.read_text() == "mine"
    assert len(read(tmp_path / "t.1.csv")) == 6
    assert "t.1.csv" in capsys.readouterr().err


def test_a_full_disk_warns_and_timing_goes_on(capsys):
    with StageTimer(Stage, csv="/dev/full") as timer:
        run(timer, 50)
    assert calls(timer)["FORCES->END"] == 50
    cause, count = capsys.readouterr().err.splitlines()
    assert "No space left" in cause
    assert "50 steps" in count


def test_the_loop_does_not_wait_for_the_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    timer = StageTimer(Stage, csv=tmp_path / "pipe")
    run(timer, 1)  # with no reader, opening it blocks
    assert len(read(tmp_path / "pipe")) == 2
    timer.close()


def test_ranks_children_and_an_exit_without_close_keep_each_row_once(programs, tmp_path):
    source = """
        import multiprocessing
        timer = StageTimer(["a", "b", "c"], csv="t.csv")
        os.chdir("/")
        def work(first):
            for number in range(first, first + 50):
                timer.mark("a", number), timer.mark("c", number)
        work(0)
        timer.mark("a", 50), timer.mark("b", 50)
        child = multiprocessing.get_context("fork").Process(target=work, args=(51,))
        child.start(), child.join()
    """
    programs.run(source, prelude=TIMER, SLURM_PROCID=3)
    table = read(tmp_path / "t.rank3.csv")
    assert sorted(int(row["step"]) for row in table) == list(range(101))
    assert {row["rank"] for row in table} == {"3"}
    assert not (tmp_path / "t.csv").exists()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_copy_goes_on_by_itself(duplicate, tmp_path):
    timer = StageTimer(["a", "b"], csv=tmp_path / "t.csv")
    run(timer, 2, "ab")
    timer.close()
    timer.mark("a")
    with duplicate(timer) as twin:
        run(twin, 1, "ab")
    timer.close()
    assert (calls(timer), calls(twin)) == ({"a->b": 2}, {"a->b": 3})
    assert len(read(tmp_path / "t.csv")) == 3


@pytest.mark.parametrize(
    ("arguments", "error", "named"),
    [
        ({"stages": ["a"]}, ValueError, "two or more"),
        ({"stages": ["a", "a"]}, ValueError, "different"),
        ({"stages": {"a", "b"}}, TypeError, "in order"),
        ({"stages": [1, 2]}, TypeError, "int"),
        ({"name": 1}, TypeError, "name"),
        ({"every": 0}, ValueError, "every"),
        ({"print_every": 1.5}, TypeError, "print_every"),
        ({"device": "gpu"}, ValueError, "device"),
        ({"csv": "."}, ValueError, "csv"),
    ],
)
def test_a_wrong_argument_raises_at_once(arguments, error, named):
    with pytest.raises(error, match=named):
        StageTimer(**{"stages": Stage} | arguments)


def test_a_wrong_mark_raises():
    with pytest.raises(TypeError, match="not int"):
        StageTimer(Stage).mark(3)
    with pytest.raises(TypeError, match="float"):
        StageTimer(Stage).mark(Stage.START, 1.5)


def test_compiled_code_is_timed_at_each_call():
    import torch

    timer = StageTimer(Stage)

    @torch.compile(backend="eager")
    def advance(x):
        timer.mark(Stage.START)
        x = x + 1
        timer.mark(Stage.FORCES)
        x = x * 2
        timer.mark(Stage.END)
        return x

    advance(torch.ones(1))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert [advance(torch.ones(1)).item() for _ in range(11)] == [4] * 11
    assert calls(timer) == {"START->FORCES": 12, "FORCES->END": 12}


ON_DEVICE = """
import types, cupy, torch, torch_cuda
from cupy import driver, launch
from stepscope._stages import _events
from stepscope.compat import nvalchemi

def step(timer, milliseconds=2):
    timer.mark("a"), launch(milliseconds), timer.mark("b")
def on_device(timer):
    times = timer.summary()["a->b"]
    return times["calls"], times["device_calls"], round((times["device_mean_ns"] or 0) / 1e6, 2)
def new(**options):
    print("--", file=sys.stderr)
    return StageTimer(["a", "b"], **{"device": True} | options)

with new() as timer:  # before CUDA is in use
    timer.mark("a"), timer.mark("b")
assert on_device(timer) == (1, 0, 0) and torch_cuda.Event.made == 0

driver.double_use_device(0)
with ss.start("run"), new(csv="t.csv") as timer, cupy.cuda.Stream(non_blocking=True):
    launch(1500)
    for _ in range(5):
        step(timer)
    assert timer.summary() == {} and cupy.is_busy(), "something waited for the device"
assert on_device(timer) == (5, 5, 2)

made = torch_cuda.Event.made
for _ in range(100):
    step(timer, 0)
assert torch_cuda.Event.made == made, "events are not used again"

with new(device="cuda:1") as timer:
    with torch.cuda.device(1):
        launch(300)
    timer.mark("a"), launch(9)
    with torch.cuda.device(1):
        launch(3)
    timer.mark("b")
assert on_device(timer) == (1, 1, 3) and driver.double_current_device() == 0

Stage = nvalchemi.DynamicsStage
hook = nvalchemi.ProfilerHook("step")
context = types.SimpleNamespace(batch=types.SimpleNamespace(device="cuda:0"), global_rank=0)
launch(500)
for context.step_count in range(2):
    hook(context, Stage.BEFORE_STEP), launch(4), hook(context, Stage.AFTER_STEP)
assert cupy.is_busy()
assert [round(s, 4) for s in hook.timings[Stage.AFTER_STEP]] == [0.004] * 2

with new() as timer:
    launch(300)
    step(timer)
    with cupy.cuda.Stream(non_blocking=True) as captured:
        captured.begin_capture()
        timer.mark("a"), timer.mark("b")
    step(timer)  # beside the capture, as another thread would be
    timer.close()
    captured.end_capture()
assert on_device(timer)[:2] == (3, 2)

_events.MOST_EVENTS = 6
with new() as timer:
    launch(300)
    for _ in range(10):
        step(timer)
assert on_device(timer) == (10, 3, 2)

with new() as timer:
    launch(300)
    step(timer)
    driver.double_fail()
    step(timer)
assert on_device(timer) == (2, 0, 0)
"""


def test_cuda_events(programs, path, tmp_path):
    result = programs.run(ON_DEVICE, prelude=TIMER, **with_doubles())
    *quiet, captured, behind, failed = result.stderr.split("--\n")
    assert quiet == [""] * 4
    assert [text.count("\n") for text in (captured, behind, failed)] == [1, 1, 1]
    assert "captured" in captured
    assert "behind" in behind
    assert "CUDA error" in failed
    assert [round(int(row["device_ns"]) / 1e6, 2) for row in read(tmp_path / "t.csv")[:5]] == [
        2
    ] * 5
    assert [round(ns / 1e6, 2) for ns in rows(ss.open(path).scopes(), "device_ns")] == [2] * 5

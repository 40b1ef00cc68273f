"""The vor layer as a program uses it."""

import asyncio
import inspect
import math
import os
import time

import pytest

import stepscope as ss
import vor_files
from stepscope.compat import vor
from support import PATIENCE, PRELUDE, endings, paths, report, rows, with_doubles
from vor_files import flame_paths

ENABLED = PRELUDE + "from stepscope.compat import vor\nvor.enable()\n"
LOOP = """
vor.record_metric_unit("throughput", "tok/s")

@vor.profile
def train_step():
    with vor.profile_scope("forward"):
        time.sleep(0.001)

for number in range(7):
    train_step()
    if number % 2:
        vor.record_metric("throughput", number)
    vor.record_metric("loss", -1)
    vor.record_metric(name="loss", value=1 / (number + 1))
    vor.frame_mark()
"""
FLAME = [["__main__.train_step", "__main__.train_step/forward"]]


@pytest.fixture
def record(programs, tmp_path):
    """Runs a program that should say nothing, and gives its frames."""

    def run(source, **environment):
        environment = {"prelude": ENABLED, "VOR_RECORD": "run.vor"} | environment
        assert programs.run(source, **environment).stderr == ""
        return list(vor.Reader(tmp_path / "run.vor"))

    return run


def test_the_file_and_the_run_hold_the_same_loop(record, tmp_path):
    frames = record(LOOP, VOR_RECORD_FLAME="On")
    assert [frame.user for frame in frames] == [
        {"loss": 1 / (number + 1)} | ({"throughput": number} if number % 2 else {})
        for number in range(7)
    ]
    assert [flame_paths(frame.flame) for frame in frames] == [FLAME] * 7
    assert len(vor_files.records((tmp_path / "run.vor").read_bytes())) == 7 + 2
    for frame in frames:
        ((thread, scopes),) = vor_files.read_flame(frame.flame)
        assert thread == "MainThread"
        assert 1 <= (scopes[0][2] - scopes[0][1]) / 1e6 <= frame.system[0]
        assert abs(scopes[0][1] - time.time_ns()) < PATIENCE * 1e9

    reader = vor.Reader(str(tmp_path / "run.vor"))
    assert (reader.columns, reader.flame_enabled) == (vor_files.COLUMNS, True)
    assert reader.user_columns == []
    list(reader)
    assert reader.user_columns == [("loss", ""), ("throughput", "tok/s")]

    file, run = ss.open(tmp_path / "run.vor"), ss.open(tmp_path / "run.vor.stepscope")
    assert paths(file) == paths(run) == FLAME[0] * 7
    assert rows(file.scopes(), "step") == rows(run.scopes(), "step")
    values = [sorted(rows(r.metrics(), "step", "name", "value", "unit")) for r in (file, run)]
    assert values[0] == values[1]


def test_memory_is_read_and_an_absent_gpu_is_not_zero(record):
    before, after = record("""
        vor.frame_mark()
        block = b"x" * 100_000_000
        time.sleep(0.002)
        vor.frame_mark()
    """)
    assert after.system[1] - before.system[1] == pytest.approx(100, abs=5)
    assert all(math.isnan(value) for value in after.system[4:])
    assert after.flame is None


def test_gpu_columns_are_the_samplers(record, tmp_path):
    frames = record(
        """
        reader = vor.Reader("run.vor")
        while not any(all(value == value for value in frame.system) for frame in reader):
            time.sleep(0.05)
            vor.frame_mark()
            vor.flush()
        """,
        **with_doubles(CUDA_VISIBLE_DEVICES="0", STEPSCOPE_SAMPLE_MS="50"),
    )
    sampled = dict(rows(ss.open(tmp_path / "run.vor.stepscope").samples(), "name", "value"))
    pcie = sampled["gpu0_pcie_sent_bytes_per_second"]
    pcie += sampled["gpu0_pcie_received_bytes_per_second"]
    assert frames[-1].system[4:] == [
        sampled["gpu0_utilization_percent"],
        pcie / 1e6,
        sampled["gpu0_power_watts"],
        sampled["gpu0_memory_used_bytes"] / 1e6,
        sampled["gpu0_temperature_celsius"],
        sampled["gpu0_sm_clock_mhz"],
    ]


def test_flames_are_thinned_and_metrics_are_not(record, tmp_path):
    frames = record(LOOP, VOR_RECORD_FLAME=1, VOR_RECORD_EVERY=2, VOR_RECORD_MAX_FRAMES=3)
    assert [flame_paths(frame.flame) for frame in frames] == [FLAME, None] * 3 + [None]
    assert all("loss" in frame.user for frame in frames)
    # The others' time must not count as untracked.
    run = ss.open(tmp_path / "run.vor")
    steps = rows(run.steps(), "has_scopes", "duration_ns")
    assert [kept for kept, _ in steps] == [True, False] * 3 + [False]
    assert sum(run.tree()["self_ns"].to_pylist()) == sum(ns for kept, ns in steps if kept)


def test_nothing_is_written_without_the_variable(programs, tmp_path):
    programs.run(LOOP + "vor.flush()", prelude=ENABLED, VOR_RECORD="", VOR_RECORD_FLAME=1)
    assert os.listdir(tmp_path) == ["program1.py"]


def test_it_joins_a_recording_and_outlives_it(record, tmp_path):
    source = """
        from stepscope.compat import vor
        vor.record_metric("early", 1)
        with ss.start("mine"):
            vor.enable()
            vor.enable()
            ss.metric("native", 2)
            vor.frame_mark()
        vor.frame_mark()
    """
    assert [frame.user for frame in record(source, prelude=PRELUDE)] == [{"early": 1}, {}]
    assert rows(ss.open(tmp_path / "mine").steps(), "step", "native") == [(0, 2)]
    assert not (tmp_path / "run.vor.stepscope").exists()


def test_without_a_file_the_calls_are_the_native_ones(finish):
    @vor.profile
    async def fetch():
        await asyncio.sleep(0.01)
        return 3

    @vor.profile
    def batches():
        yield 4

    assert inspect.iscoroutinefunction(fetch)
    assert (fetch.__name__, asyncio.run(fetch()), list(batches())) == ("fetch", 3, [4])
    scope = vor.Scope(name="fails")
    with pytest.raises(KeyError), scope, scope:
        raise KeyError
    vor.record_metric("loss", 2)
    vor.frame_mark()
    run = finish()
    assert [path.split(".")[-1] for path in paths(run)] == [
        *("fetch", "batches", "batches", "fails", "fails/fails")
    ]
    assert rows(run.scopes(), "duration_ns")[0] >= 1e7
    assert rows(run.steps(), "step", "loss") == [(0, 2)]


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        (vor.record_metric, (1, 1)),
        (vor.record_metric, ("loss", "1")),
        (vor.record_metric_unit, ("loss", None)),
        (vor.profile_scope, (None,)),
        (vor.Reader, (None,)),
    ],
)
def test_a_wrong_argument_raises_while_off(call, arguments):
    with pytest.raises(TypeError):
        call(*arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("VOR_RECORD", "tcp://127.0.0.1:1"),
        ("VOR_RECORD_FLAME", "maybe"),
        ("VOR_RECORD_EVERY", "0"),
        ("VOR_RECORD_MAX_FRAMES", "many"),
    ],
)
def test_a_bad_setting_is_named(name, value, monkeypatch, tmp_path):
    monkeypatch.setenv("VOR_RECORD", str(tmp_path / "run.vor"))
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} must .* not '{value}'"):
        vor.enable()
    assert os.listdir(tmp_path) == []


def test_threads_tasks_and_scopes_that_cross_marks(record, tmp_path):
    source = """
        import asyncio, threading

        def leaf():
            with vor.profile_scope("leaf"):
                vor.record_metric("any thread", 1)

        async def request():
            with vor.profile_scope("request"):
                await asyncio.sleep(0)

        async def serve():
            await asyncio.gather(request(), request())

        thread = threading.Thread(target=leaf, name="loader")
        thread.start()
        thread.join()
        asyncio.run(serve())
        vor.frame_mark()
        with vor.profile_scope("marks inside"):
            leaf()
            time.sleep(0.02)  # the file has no times of marks, so a reader's are a little early
            vor.frame_mark()
        vor.frame_mark()
        with vor.profile_scope("epoch"):
            time.sleep(0.02)
            vor.frame_mark()
            leaf()
            vor.frame_mark()
        vor.frame_mark()
    """
    frames = record(source, VOR_RECORD_FLAME=1)
    assert frames[0].user == {"any thread": 1}
    threads = [name for name, _ in vor_files.read_flame(frames[0].flame)]
    assert threads == ["loader", "MainThread", "MainThread (2)"]
    assert [flame_paths(frame.flame) for frame in frames] == [
        [["leaf"], ["request"], ["request"]],
        None,
        [["marks inside", "marks inside/leaf"]],
        None,
        [["leaf"]],
        [["epoch"]],
    ]
    assert rows(ss.open(tmp_path / "run.vor").scopes(), "step", "name") == [
        *[(0, "leaf"), (0, "request"), (0, "request"), (1, "marks inside"), (1, "leaf")],
        *[(3, "epoch"), (4, "leaf")],
    ]


def test_odd_names_and_values(record):
    source = r"""
        for name, value in {"": True, "\ud800\0": float("inf"), "é" * 40_000: 2**60}.items():
            with vor.profile_scope(name):
                vor.record_metric(name, value)
        vor.frame_mark()
    """
    (frame,) = record(source, VOR_RECORD_FLAME=1)
    assert frame.user == {"": 1, "\\ud800\0": math.inf, "é" * 32_767: 2**60}
    assert flame_paths(frame.flame) == [["", "\\ud800\0", "é" * 40_000]]


def test_names_without_end_are_bounded_and_warn_once(programs, tmp_path):
    source = """
        for number in range(70_000):
            with vor.profile_scope(str(number)):
                vor.record_metric(str(number), number)
        vor.frame_mark()
    """
    said = programs.run(source, prelude=ENABLED, VOR_RECORD="run.vor", VOR_RECORD_FLAME=1).stderr
    assert [line.count("no more") for line in said.splitlines()] == [1, 1]
    (frame,) = vor.Reader(tmp_path / "run.vor")
    assert frame.user == {str(number): number for number in range(65_525)}


def test_frames_arrive_unflushed_and_a_kill_loses_no_step(programs, tmp_path):
    source = """
        reader = vor.Reader("run.vor")
        vor.frame_mark()
        while not list(reader):
            time.sleep(0.01)
        for _ in range(99):
            vor.frame_mark()
        with vor.profile_scope("stuck"):
            os.kill(os.getpid(), 9)
    """
    programs.run(source, prelude=ENABLED, status=-9, VOR_RECORD="run.vor")
    found = report(tmp_path / "run.vor.stepscope")
    assert found["steps"][0]["count"] == 100
    assert found["processes"][0]["ending"]["open_scopes"] == ["stuck"]


def test_a_frame_from_an_early_exit_handler_is_written(record):
    source = """
        import atexit
        atexit.register(lambda: [vor.frame_mark() for _ in range(1000)])
        from stepscope.compat import vor
        vor.enable()
    """
    assert len(record(source, prelude="")) == 1000


def test_ranks_keep_their_own_files(programs, tmp_path):
    source = "vor.record_metric('me', int(os.environ['RANK'])); vor.frame_mark()"
    for rank in range(2):
        programs.run(
            source, prelude=ENABLED, VOR_RECORD="new/run.vor", RANK=rank, STEPSCOPE_ATTEMPT="one"
        )
    names = ("run.vor", "run.rank1.vor", "run.vor.stepscope")
    found = [rows(ss.open(tmp_path / "new" / name).steps(), "rank", "me") for name in names]
    assert found == [[(0, 0)], [(1, 1)], [(0, 0), (1, 1)]]


def test_another_launch_does_not_take_a_file_that_is_being_written(programs, record, tmp_path):
    source = "vor.record_metric('first', 1); vor.frame_mark(); print(flush=True); input()"
    first = programs.start(source, prelude=ENABLED, VOR_RECORD="run.vor")
    first.stdout.readline()
    said = programs.run("vor.frame_mark()", prelude=ENABLED, VOR_RECORD="run.vor").stderr
    first.communicate("\n", timeout=PATIENCE)
    (own,) = tmp_path.glob("run.pid*.vor")
    assert str(own) in said
    assert [frame.user for frame in vor.Reader(tmp_path / "run.vor")] == [{"first": 1}]
    assert [frame.user for frame in vor.Reader(own)] == [{}]
    assert record("") == []  # a later one replaces it, as in vor


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_leave_their_parents_file_alone(record, tmp_path, method):
    source = f"""
        import multiprocessing, warnings

        def work(frames):
            for _ in range(frames):
                vor.record_metric("child", 1)
                vor.frame_mark()

        if __name__ == "__main__":
            warnings.simplefilter("error")
            for frames in (0, 500):
                vor.frame_mark()
                child = multiprocessing.get_context("{method}").Process(target=work, args=[frames])
                child.start()
                child.join()
            vor.frame_mark()
    """
    assert [frame.user for frame in record(source)] == [{}] * 3
    (own,) = tmp_path.glob("run.pid*.vor")
    assert [frame.user for frame in vor.Reader(own)] == [{"child": 1}] * 500
    assert {ending["state"] for ending in endings(tmp_path / "run.vor.stepscope")} == {"finished"}


def test_the_writing_thread_leaves_for_a_fork(record):
    source = """
        from stepscope import _vor

        def is_there():
            tasks = os.listdir("/proc/self/task")
            return "stepscope-vor\\n" in [open(f"/proc/self/task/{t}/comm").read() for t in tasks]

        vor.frame_mark()
        vor.flush()
        assert is_there()
        _vor.pause_thread()
        time.sleep(0.2)
        assert not is_there()
        _vor.resume_thread()
        vor.frame_mark()
    """
    assert len(record(source)) == 2


@pytest.mark.parametrize(
    ("target", "cause"),
    [("/dev/full", "No space left"), (".", "Is a directory"), ("program1.py/a", "Not a directory")],
)
def test_a_file_that_cannot_be_written_warns_once(programs, tmp_path, target, cause):
    source = "for _ in range(5): vor.frame_mark(); vor.flush()"
    (line,) = programs.run(source, prelude=ENABLED, VOR_RECORD=target).stderr.splitlines()
    assert cause in line
    assert os.listdir(tmp_path) == ["program1.py"]


def test_a_disk_that_fills_keeps_the_frames_before(programs, tmp_path):
    source = """
        import resource
        ss.stop()
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        for number in range(100):
            vor.record_metric("number", number)
            vor.frame_mark()
            vor.flush()
    """
    (line,) = programs.run(source, prelude=ENABLED, VOR_RECORD="run.vor").stderr.splitlines()
    assert "File too large" in line
    numbers = [frame.user["number"] for frame in vor.Reader(tmp_path / "run.vor")]
    assert 10 < len(numbers) < 100
    assert numbers == list(range(len(numbers)))


def test_a_stalled_file_costs_flames_and_not_the_loop(programs, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    source = """
        scope = vor.profile_scope("x")
        for _ in range(1500):
            for _ in range(1000):
                with scope:
                    pass
            vor.frame_mark()
        print(flush=True)
        vor.flush()
    """
    process = programs.start(source, prelude=ENABLED, VOR_RECORD="pipe", VOR_RECORD_FLAME=1)
    process.stdout.readline()
    reader = vor.Reader(tmp_path / "pipe")
    flames = [frame.flame is not None for frame in reader]
    (line,) = process.communicate(timeout=PATIENCE)[1].splitlines()
    assert "some frames get no flame" in line
    assert (len(flames), flames[0], flames[-1]) == (1500, True, False)


def test_a_descriptor_that_the_program_reuses_is_not_written(programs, tmp_path):
    source = """
        import contextlib
        links = {}
        for n in range(64):
            with contextlib.suppress(FileNotFoundError):  # the sampler's come and go
                links[os.readlink(f"/proc/self/fd/{n}")] = n
        os.dup2(os.open("theirs", os.O_WRONLY | os.O_CREAT), links[os.path.realpath("run.vor")])
        vor.frame_mark()
    """
    assert "cannot write" in programs.run(source, prelude=ENABLED, VOR_RECORD="run.vor").stderr
    assert (tmp_path / "theirs").read_bytes() == b""

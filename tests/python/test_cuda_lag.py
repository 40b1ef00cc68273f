"""Wall time over the CUDA double, whose kernels take exactly as long as they are told to."""

import pytest

import stepscope as ss
from support import PRELUDE, command, report, rows, strict_json, with_doubles
from viewer_support import Viewer, serving

ON_DEVICE = PRELUDE + "import cupy\nfrom cupy import driver, launch\ndriver.double_use_device(0)\n"

# It has no scope for the device, and queues ten steps ahead.
AHEAD = """
ss.start("{name}")
for number in ss.steps(range(60), name="train"):
    for _ in range({kernels}):
        launch({length} / {kernels})
    if number % 10 == 9:
        cupy.cuda.get_current_stream().synchronize()
"""


def own_findings(found):
    return [each for each in found["findings"] if each["kind"] != "contention"]


@pytest.fixture
def record(programs):
    def run(source, **options):
        result = programs.run(source, prelude=ON_DEVICE, **with_doubles(), **options)
        assert result.stderr == ""

    return run


@pytest.mark.parametrize("kernels", [1, 400])
def test_a_loop_that_runs_ahead_takes_the_devices_time_in_every_view(record, path, kernels):
    record(AHEAD.format(name="run", kernels=kernels, length=30))
    found = report(path)
    (steps,) = found["steps"]
    assert steps["wall_p50_ns"] == pytest.approx(30e6, rel=0.01)
    assert steps["bound"] == "device"
    idle = 59 * (steps["wall_mean_ns"] - 30e6)  # on a busy machine
    assert sum(each["gain_ns"] for each in own_findings(found)) < 1.1 * idle + 30e6
    why = strict_json(command("why", path, 25, "--json").stdout)
    assert why["typical_ns"] == pytest.approx(30e6, rel=0.01)
    assert why["lag_ns"] > 0
    screen = command("top", path, "--once").stdout
    assert "p50 30.0 ms" in screen
    assert "(device)" in screen


def test_diff_sees_a_slower_device_behind_the_same_host(record, tmp_path):
    record(
        AHEAD.format(name="a", kernels=1, length=20) + AHEAD.format(name="b", kernels=1, length=50)
    )
    (steps,) = strict_json(command("diff", tmp_path / "a", tmp_path / "b", "--json").stdout)[
        "steps"
    ]
    assert steps["verdict"] == "regressed"
    assert steps["scopes"][0]["path"] == "(device)"


def test_the_viewer_shows_the_lag_and_the_gain(record, path, browser):
    record("""
        ss.start("run")
        for number in ss.steps(range(30), name="train"):
            with ss.scope("data", "data"):
                time.sleep(0.03)
            with ss.scope("forward", device=True):
                launch(10)
    """)
    with serving(path) as url, Viewer(browser, url) as viewer:
        assert "to gain" in viewer.text(".finding:has-text('input_wait')")
        assert "behind the host" in viewer.click_at("#strip", 10.5 / 30, 120).text("#why")
        assert "forward (device)" in viewer.text("#why")
    opened = ss.open(path)
    sheet = strict_json(ss._read.Sheet(opened._reader, 1, 0, "train").describe())
    assert "(device)" in sheet["phases"]
    assert "device lag" in [series["name"] for series in sheet["series"]]


def test_a_blocking_copy_in_the_fetch_is_no_wait_for_data(record, path):
    record("""
        ss.start("run")
        for number in ss.steps(range(40), name="train"):
            with ss.scope("data", "data"):
                cupy.copy(0.02)
            with ss.scope("forward", device=True):
                launch(40)
    """)
    found = report(path)
    assert sum(each["share"] for each in own_findings(found)) < 0.1
    assert found["steps"][0]["device"]["busy_low"] > 0.8


def test_the_busiest_stream_sets_the_pace_and_no_edge_makes_streams_wait(record, path):
    record("""
        main, background = cupy.cuda.Stream(), cupy.cuda.Stream()
        ss.start("run")
        with background:
            launch(60_000)
        for number in ss.steps(range(20), name="train"):
            with main, ss.scope("forward", device=True):
                launch(20)
        assert driver.double_work_left(main.ptr) < 1e9
    """)
    assert report(path)["steps"][0]["wall_p50_ns"] == pytest.approx(20e6, rel=0.01)


def test_steps_that_the_device_had_not_done_at_a_kill_have_no_wall_time(record, path):
    source = """
        ss.start("run")
        for number in ss.steps(range(300), name="train"):
            launch(100)
        time.sleep(1.5)
        ss.flush()
        os.kill(os.getpid(), 9)
    """
    record(source, status=-9)
    found = report(path)
    assert found["steps"][0]["wall_mean_ns"] == pytest.approx(100e6, rel=0.01)
    assert own_findings(found) == []


def test_a_graphs_replays_are_steps_with_device_time(programs, path):
    source = """
        import torch, torch_cuda
        base = torch.cuda.CUDAGraph.__mro__[1]
        base.__new__, base.__init__ = lambda cls, *a: object.__new__(cls), lambda *a: None
        base.capture_begin = base.capture_end = lambda *a, **k: None
        base.replay = lambda graph: launch(20)
        torch.cuda._lazy_call = lambda call: call()
        ss.start("run", auto=True)
        model, x = torch.nn.Linear(2, 2), torch.ones(2)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        train, infer = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        train.capture_begin()
        model(x).sum().backward()
        optimizer.step()
        train.capture_end()
        infer.capture_begin()
        infer.capture_end()
        for graph in [train] * 12 + [infer] * 3:
            graph.replay()
    """
    programs.run(source, prelude=ON_DEVICE, **with_doubles())
    run = ss.open(path)
    replays = [
        row
        for row in rows(run.scopes(), "name", "step_name", "device_ns")
        if row[0] == "graph_replay"
    ]
    assert [name for _, name, _ in replays] == ["train"] * 12 + ["eval"] * 3
    assert min(time for *_, time in replays) >= 20e6
    assert report(path)["steps"][0]["wall_p50_ns"] == pytest.approx(20e6, rel=0.02)

"""Stragglers and deaths in jobs whose collectives block no host, or are called from C++."""

import itertools
import json
import os
import subprocess
import sys
import time

import pytest

import stepscope as ss
from gpu_traces import Simulated
from support import (
    PATIENCE,
    PRELUDE,
    ROOT,
    command,
    paths,
    report,
    rows,
    samples,
    unavailable,
    with_doubles,
)

JOIN = """
import threading, torch, torch.distributed as dist
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
torch.set_num_threads(1)
ss.start("run", auto=True)
dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=size)
def batches(count, visit):
    class Data:
        __len__ = lambda self: count
        __getitem__ = lambda self, index: visit(index) or torch.randn(8, 4)
    return torch.utils.data.DataLoader(Data(), batch_size=None)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 4))
def train(model, loader, then=lambda: None):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for x in loader:
        model(x).square().mean().backward()
        optimizer.step()
        then()
"""
# It ends the rank once its silence has been noted, as a watchdog would much later.
WATCHDOG = """
def abort_when_noted():
    quiet = 0
    while sum(os.path.exists(f"noted{each}") for each in range(size)) < size - DEAD:
        time.sleep(1)
        (own,) = (p for p in ss.open("run").info()["processes"] if p["pid"] == os.getpid())
        is_noted = own["last_collectives"] and own["ending"]["last_finished_step"]
        quiet = quiet + 1 if is_noted else 0
        if quiet > 2 and "hang" in [f["kind"] for f in ss.open("run").findings(ranks=rank)]:
            open(f"noted{rank}", "w")
    os.kill(os.getpid(), 9)
threading.Thread(target=abort_when_noted, daemon=True).start()
"""


def run_ranks(programs, source, size, prelude=PRELUDE + JOIN, **settings):
    settings |= {"WORLD_SIZE": size, "GLOO_SOCKET_IFNAME": "lo", "STEPSCOPE_ATTEMPT": "job"}
    ranks = [programs.start(source, prelude=prelude, RANK=rank, **settings) for rank in range(size)]
    try:
        return [rank.communicate(timeout=PATIENCE)[1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def stragglers(found):
    return [each for each in found["findings"] if each["kind"] == "straggler"]


@pytest.mark.parametrize(
    ("wrap", "wait"),
    [
        ("model = torch.nn.parallel.DistributedDataParallel(model)", "forward/broadcast"),
        ("del model[1]; parallelize_module(model, mesh, styles)", "wait"),
    ],
    ids=["buffers", "tensor"],
)
def test_a_late_loader_is_found_where_the_wait_is_inside_pytorch(programs, path, wrap, wait):
    source = f"""
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.tensor.parallel import *
        mesh = init_device_mesh("cpu", (2,))
        styles = {{"0": ColwiseParallel(), "1": RowwiseParallel()}}
        {wrap}
        def save():
            if rank == 0:
                with ss.scope("log"):
                    time.sleep(0.002)
        train(model, batches(30, lambda index: time.sleep(0.1 * rank)), save)
        time.sleep(0.6)
        dist.destroy_process_group()
    """
    assert run_ranks(programs, source, 2) == ["", ""]
    found = report(path)
    assert (stragglers(found)[0]["rank"], stragglers(found)[0]["cause"]) == (1, "data")
    assert wait in paths(ss.open(path), ranks=0)
    assert found["processes"][0]["groups"][0]["members"] == [[0, 1, 1]]
    (log,) = (row for row in found["tree"] if row["path"] == "log" and row["step_name"])
    assert (log["ranks"], log["lacking_ranks"]) == (1, 1)
    assert "log on 1 of 2" in " ".join(command("report", path).stdout.split())

    gains = {}
    for name in ("rank:0", "rank:1", "communication"):
        said = ss.open(path).what_if({name: 0})
        gains[name] = said["before_ns"] - said["after_ns"]
    assert gains["rank:0"] == 0
    assert gains["rank:1"] == pytest.approx(100e6, rel=0.3)
    assert 0 < gains["communication"] < said["before_ns"] - 100e6
    assert "the nearest are rank:" in command("what-if", path, "rank:7=0").stderr


@pytest.mark.parametrize(
    ("fault", "how"),
    [
        ("raise ValueError('a bad sample')", "failed"),
        ("os.kill(os.getpid(), 9)", "failed"),
        ("time.sleep(600)", "hung"),
        ("dist.barrier(side)", "mismatch"),
    ],
)
def test_ranks_that_wait_outside_any_collective_are_not_blamed(programs, path, fault, how):
    source = f"""
        side = dist.new_group()
        def visit(index):
            if (rank, index) == (2, 12):
                {fault}
        def item():
            work = dist.all_reduce(torch.ones(8), async_op=True)
            while not work.is_completed():
                time.sleep(0.001)
            try:
                work.get_future().value()
            except RuntimeError:  # which NCCL never raises
                time.sleep(600)
        train(model, batches(99, visit), item)
    """
    run_ranks(programs, source, 3, PRELUDE + JOIN + f"DEAD = {int(how == 'failed')}" + WATCHDOG)
    found = report(path)
    (end,) = found["post_mortems"]
    assert [end["first"][key] for key in ("rank", "how", "certain", "step")] == [2, how, True, 12]
    assert end["waiting_ranks"] == [0, 1]
    stuck = [end["stuck"][0][key] for key in ("name", "number", "entered_ranks", "absent_ranks")]
    assert stuck == ["all_reduce", 13, [0, 1], [2]]
    stops = [each for each in found["findings"] if each["kind"] in ("hang", "mismatch")]
    assert sorted(each["rank"] for each in stops) == ([0, 1] if how == "failed" else [2])
    if how == "mismatch":
        assert stops[0]["where"].endswith(" visit")
        assert stops[0]["evidence"]["other_where"].endswith(" item")


def test_compiled_tensor_parallel_code_stays_whole_and_the_groups_hooks_see_it(programs, path):
    source = """
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.tensor.parallel import *
        del model[1]
        styles = {"0": ColwiseParallel(), "1": RowwiseParallel()}
        parallelize_module(model, init_device_mesh("cpu", (2,)), styles)
        train(torch.compile(model, backend="aot_eager", fullgraph=True), batches(6, {}.get))
        ss.metric("has_hooks", hasattr(dist.ProcessGroup, "register_post_hook"))
        ss.stop()
        dist.destroy_process_group()
    """
    assert ["Traceback" in said for said in run_ranks(programs, source, 2)] == [False, False]
    run = ss.open(path)
    counts = samples(path)["collectives.0"]
    assert [later - earlier for earlier, later in itertools.pairwise(counts[2:6])] == [1, 1, 1]
    has_hooks = rows(run.metrics(ranks=0), "value")[-1]
    assert ("forward/allreduce" in paths(run, ranks=0, steps=4)) == bool(has_hooks)
    assert not [name for name in unavailable(path) if name.startswith("auto")]


def test_a_rank_that_runs_out_of_batches_is_a_mismatch(programs, path):
    source = """
        del model[1]
        train(torch.nn.parallel.DistributedDataParallel(model), batches(20 - 3 * rank, {}.get))
        dist.barrier()
    """
    run_ranks(programs, source, 2, PRELUDE + JOIN + "DEAD = 0" + WATCHDOG)
    found = report(path)["findings"][0]
    assert (found["kind"], found["cause"], found["rank"]) == ("mismatch", "uneven_inputs", 1)
    evidence = found["evidence"]
    assert (evidence["collective"], evidence["other_collective"]) == ("barrier", "all_reduce")


def test_stages_of_a_pipeline_are_not_compared_with_each_other(programs, path):
    source = """
        from torch.distributed.pipelining import PipelineStage, Schedule1F1B
        model = torch.nn.Linear(4, 4)
        model.register_forward_hook(lambda *given: time.sleep((0.002, 0.03)[rank]))
        stage = PipelineStage(model, rank, 2, torch.device("cpu"))
        schedule = Schedule1F1B(stage, 2, loss_fn=torch.nn.functional.mse_loss)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for x in batches(20, {}.get):
            schedule.step(target=x) if rank else schedule.step(x)
            optimizer.step()
        dist.destroy_process_group()
    """
    assert run_ranks(programs, source, 2) == ["", ""]
    found = report(path)
    assert stragglers(found) == []
    first, last = found["pace"][0]["stages"]
    assert first["bubble_ns"] > last["bubble_ns"] + 20e6
    assert "bubble" in command("report", path).stdout
    assert {"isend", "irecv", "wait"} < set(paths(ss.open(path)))


@pytest.mark.parametrize("style", ["ddp", "pipeline"])
def test_a_slow_gpu_is_named_in_a_loop_that_runs_ahead(path, style):
    script = ROOT / "bench" / "accuracy" / "rank_double.py"
    ranks = [
        subprocess.Popen(
            [sys.executable, script, path, style, "slow_gpu", "3", "1"],
            env=os.environ | with_doubles(RANK=str(rank), WORLD_SIZE="4"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for rank in range(4)
    ]
    for rank in ranks:
        rank.stdout.readline()
    start = f"{time.monotonic() + 0.1}\n".encode()
    for rank in ranks:
        os.write(rank.stdin.fileno(), start)
    assert [rank.communicate(timeout=PATIENCE) and rank.returncode for rank in ranks] == [0] * 4
    found = stragglers(report(path))[0]
    assert (found["ranks"], found["cause"]) == ([3], "slow_gpu")
    assert found["evidence"]["device_slowness"] == pytest.approx(2, rel=0.25)
    said = ss.open(path).what_if({"rank:3": 0})
    assert 1 - said["after_ns"] / said["before_ns"] == pytest.approx(found["share"], abs=0.15)


@pytest.mark.parametrize("stages", [False, True])
def test_traces_are_compared_by_their_nccl_kernels(tmp_path, stages):
    for rank, compute in enumerate((4000, 4000, 7000)):

        def step(job, rank=rank, compute=compute):
            job.operator("aten::mm", "gemm", compute)
            job.follow(9, 7)
            with job.inside(
                f"nccl:send {rank}" if stages else "nccl:all_reduce", "user_annotation"
            ):
                kernel = "ncclDevKernel_" + ("SendRecv" if stages else "AllReduce")
                job.launch(kernel, 7500 - compute, stream=9)
            job.follow(7, 9)
            job.item()

        job = {"rank": rank, "world_size": 3}
        Simulated(step, steps=3).save(tmp_path / f"{rank}.json", distributedInfo=job)
    found = stragglers(report(tmp_path))
    assert [(each["ranks"], each["cause"]) for each in found] == [([2], "slow_gpu")] * (not stages)
    for each in found:
        assert each["share"] == pytest.approx(3 / 7.5, abs=0.02)
        said = ss.open(tmp_path).what_if({"rank:2": 0})
        assert said["before_ns"] - said["after_ns"] == pytest.approx(3e6, rel=0.02)


def test_steps_of_a_trace_may_overlap_by_rounding(tmp_path):
    file = Simulated(lambda job: job.operator("aten::mm", "gemm", 10, host=1000)).save(
        tmp_path / "a.json"
    )
    before = ss.open(file).what_if({"host": 1})["before_ns"]
    trace = json.loads(file.read_text())
    for event in trace["traceEvents"]:
        event["dur"] += 0.002 * event["name"].startswith("ProfilerStep")
    file.write_text(json.dumps(trace))
    assert ss.open(file).what_if({"host": 1})["before_ns"] == pytest.approx(before, abs=10)


@pytest.mark.parametrize("late", ["visit", "then"])
def test_a_straggler_of_a_thinned_run_is_found_with_its_whole_cost(programs, path, late):
    source = f"""
        visit = then = lambda *_: None
        {late} = lambda *_: time.sleep(0.01 + 0.04 * rank)
        train(torch.nn.parallel.DistributedDataParallel(model), batches(120, visit), then)
        dist.destroy_process_group()
    """
    assert run_ranks(programs, source, 2, STEPSCOPE_SCOPES_EVERY=3) == ["", ""]
    whole = report(path)
    (found,) = stragglers(whole)
    assert found["rank"] == 1
    assert 0.6 * 120 * 40e6 < found["gain_ns"] < 120 * whole["steps"][0]["wall_mean_ns"]


def test_a_straggler_in_just_the_steps_with_scopes_is_not_multiplied(programs, path):
    source = """
        late = lambda index: time.sleep(0.002 + 0.1 * rank * (index % 5 == 0))
        train(torch.nn.parallel.DistributedDataParallel(model), batches(150, late))
        dist.destroy_process_group()
    """
    assert run_ranks(programs, source, 2, STEPSCOPE_SCOPES_EVERY=5) == ["", ""]
    whole = report(path)
    (found,) = stragglers(whole)
    assert 0.6 * 30 * 100e6 < found["gain_ns"] < 150 * whole["steps"][0]["wall_mean_ns"]

"""`stepscope ab`. The programs sleep, so their times are known on a busy machine too."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import stepscope as ss
from support import PATIENCE, PRELUDE, ROOT, command, strict_json, with_doubles
from viewer_support import Viewer, serving

MARKED = """
length, every, steps = (float(word) for word in sys.argv[1:4])
for number in ss.steps(range(int(steps))):
    with ss.scope("solve"):
        time.sleep(length / 1000)
    if every and number % every == every - 1:
        with ss.scope("save", "checkpoint"):
            time.sleep(0.3)
    ss.metric("loss", length)
"""
LOADING = """
import torch
class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6
    def __getitem__(self, index):
        time.sleep(0.04 / batch)
        return torch.ones(4)
workers, batch = map(int, sys.argv[1:3])
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), 0)
for inputs in torch.utils.data.DataLoader(Samples(), batch, num_workers=workers):
    model(inputs).sum().backward()
    time.sleep(0.008)
    optimizer.step()
"""


@pytest.fixture
def script(tmp_path):
    def write(source):
        (tmp_path / "side.py").write_text(PRELUDE + source)
        return shlex.join([sys.executable, str(tmp_path / "side.py")])

    return write


@pytest.fixture
def ab(path):
    def run(a, b, *options, status=0, seconds=8, **environment):
        words = ("ab", "-o", path, "--json", f"--time={seconds}s", *options, a, b)
        result = command(*words, **environment)
        assert result.returncode == status, result.stdout + result.stderr
        assert running(path) == []
        return strict_json(result.stdout) if result.stdout else result.stderr

    return run


def allows(found, change, slack):
    """A stall of the machine moves the estimate, as nothing is trimmed, and widens the interval."""
    if found["change_high"] is None:  # too few blocks for one
        return abs(found["change"] - change) <= slack
    return found["change_low"] - slack <= change <= found["change_high"] + slack


def running(path):
    found = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += [environ.parent.name] * (f"RECORD={path}\0".encode() in environ.read_bytes())
    return found


def test_a_regression_has_its_size_scope_and_a_warning_of_the_loss(script, ab, path, browser):
    program = script(MARKED)
    found = ab(f"{program} 10 0 1e9", f"{program} 15 0 1e9", "--fail-above=5%", status=1)
    assert found["verdict"] == "regressed"
    assert found["launches"] > 1
    assert found["change_low"] < found["change"] < found["change_high"]
    assert allows(found, 0.48, 0.1)
    assert found["steps"][0]["scopes"][0]["path"] == "solve"
    assert found["steps"][0]["lines"][0]["where"].endswith("side.py:7 <module>")
    assert found["memory"][0]["source"] == "host"
    assert "loss curves part" in found["warnings"][0]
    last = ss.open(path)
    assert last.info()["processes"][0]["ending"]["state"] == "finished"
    assert [
        each for each in last.findings() if each["kind"] != "contention" and each["share"] > 0.2
    ] == []
    with serving(path) as url, Viewer(browser, url) as viewer:
        assert viewer.text("#comparison h2").startswith("regressed: step +")
        assert viewer.page.locator("#attempt option").all_inner_texts() == ["A", "B"]


@pytest.mark.parametrize("way", [(), ("--in-turn",)])
def test_programs_that_end_early_are_launched_again_and_pass(script, ab, way):
    program = script(MARKED)
    found = ab(f"{program} 10 0 40", f"{program} 10 0 40", "--fail-above=40%", *way, seconds=40)
    assert (found["verdict"], found["warnings"]) == ("same", [])
    assert found["launches"] >= 3


def test_a_rare_cost_counts_in_full(script, ab):
    program = script(MARKED)
    found = ab(f"{program} 3 0 1e9", f"{program} 3 200 1e9", seconds=20)
    assert found["b_ns"] > 3e6 + 0.65 * 0.3e9 / 200
    assert found["change"] > 0.1
    assert allows(found, 0.3e9 / 200 / found["a_ns"], 0.15)


def test_a_held_loader_does_not_hide_that_it_is_the_bottleneck(script, ab):
    program = script(LOADING)
    found = ab(f"{program} 0 1", f"{program} 2 1", seconds=25)
    # Two workers deliver every 20 ms. With a full queue, a step would take 9.
    assert (found["verdict"], found["step_name"], found["unit"]) == ("improved", "train", None)
    assert found["b_ns"] > 19e6
    assert allows(found, 20.5 / 49.5 - 1, 0.1)


def test_batches_of_another_size_are_compared_by_the_sample(script, ab):
    program = script(LOADING)
    found = ab(f"{program} 0 2", f"{program} 0 4", seconds=20)
    assert found["unit"] == found["steps"][0]["unit"] == "samples"
    assert found["verdict"] == "improved"
    assert allows(found, -0.5, 0.1)


def test_the_device_is_drained_for_each_block(script, ab):
    program = script("""
import ctypes
from cupy import driver, launch
driver.double_use_device(0)
for number in ss.steps(range(10**9)):
    launch(float(sys.argv[1]))
""")
    found = ab(f"{program} 10", f"{program} 20", **with_doubles())
    assert (found["a_ns"] > 9e6, found["b_ns"] > 18e6) == (True, True)
    assert allows(found, 1, 0.25)


def test_all_ranks_of_a_job_take_turns(script, ab, tmp_path):
    script("""
import torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), 0)
while True:
    time.sleep(float(sys.argv[1]) * dist.get_rank())
    model(torch.ones(2, 4)).sum().backward()
    optimizer.step()
""")
    torchrun = f"{ROOT}/tools/on-loopback {sys.executable} -m torch.distributed.run"
    job = f"{torchrun} --master-addr 127.0.0.1 --nproc-per-node 2 {tmp_path}/side.py"
    found = ab(f"{job} 0.03", f"{job} 0.06", seconds=40, GLOO_SOCKET_IFNAME="lo")
    assert found["b_ns"] > 54e6
    assert allows(found, 30e6 / found["a_ns"], 0.25)
    assert len(ss.open(found["path"]).info()["processes"]) == 2


def test_a_cpp_program_takes_turns_and_the_result_suits_a_pull_request(path):
    program = ROOT / "build" / "dev" / "examples" / "md" / "md"
    result = command("ab", "-o", path, "--markdown", "--time=4s", program, program)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("### ")
    assert "| peak memory |" in result.stdout


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("ss.mark_step(); raise SystemExit('no such file')", "B exited with status 1"),
        ("print('no such file')", "B ended without making a step"),
        ("ss.mark_step(); print('no such file'); time.sleep(999)", "B has not ended its block"),
    ],
)
def test_a_side_that_fails_gives_its_last_output(script, ab, source, said):
    bad = shlex.join([sys.executable, "-c", PRELUDE + source])
    errors = ab(f"{script(MARKED)} 1 0 1e9", bad, status=2, seconds=2)
    assert said in errors
    assert errors.endswith("  no such file\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_its_end_leaves_no_process(script, path, number):
    daemon = "import subprocess\nsubprocess.Popen(['sleep', '999'], start_new_session=True)\n"
    sides = [f"{script(daemon + MARKED)} 1 0 1e9"] * 2
    words = [sys.executable, "-m", "stepscope", "ab", "-o", path, "--fail-above=0%", *sides]
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "launch 1" in process.stderr.readline()
        os.kill(process.pid, number)
        assert ("It was interrupted" in " ".join(process.communicate()[0].split())) == (
            number == signal.SIGINT
        )
    deadline = time.monotonic() + PATIENCE
    while running(path) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (running(path), process.returncode) == ([], -number)


def test_it_wants_two_commands():
    result = command("ab", "python", "a.py", "python", "b.py")
    assert result.returncode == 2
    assert "each in quotes" in result.stderr

"""What holds growing memory. The programs leak known amounts, with the allocator as it comes."""

import os
import sys
from pathlib import Path

import pytest

import stepscope as ss
from support import PRELUDE, command, report, rows
from viewer_support import Viewer, serving

NUMPY = PRELUDE + "import numpy as np\nblock = lambda size=250_000: np.ones(size, np.uint8)\n"
TORCH = PRELUDE + "import torch\n"


def loop(body, before="", steps=300):
    return f"""
{before}
ss.start("run")
for number in ss.steps(range({steps})):
    {body}
    time.sleep(0.004)
"""


def leaks(path):
    return [each for each in ss.open(path).findings() if each["kind"] == "memory_growth"]


def census(path):
    return ss.open(path).info()["processes"][0]["census"]


HOLDERS = {
    "kept": ("kept = []", "kept.append(block())", "arrays_kept"),
    'trainer.history["loss"]': (
        "class Trainer: pass\ntrainer = Trainer(); trainer.history = {'loss': [], 'lr': []}",
        "trainer.history['loss'].append(block())",
        "arrays_kept",
    ),
    "box.items": (
        "class Box: __slots__ = ('items',)\nbox = Box(); box.items = []",
        "box.items.append(block()[:10])",
        "views_kept",
    ),
    "memo": (
        "def load(key, memo={}): memo[key] = bytes([1]) * 250_000",
        "load(number)",
        "unbounded_cache",
    ),
    "rows": ("rows = []", "rows.extend(block(250_000).reshape(500, 500).copy()[:, :])", None),
    "numbers": ("numbers = []", "numbers.extend([n + 0.5 for n in range(6250)])", "objects_kept"),
    "json.seen": ("import json; json.seen = []", "json.seen.append(block())", "arrays_kept"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_leak_has_its_holder_slope_and_line(programs, path, holder):
    before, body, cause = HOLDERS[holder]
    programs.run(loop(body, before), prelude=NUMPY)
    (leak,) = leaks(path)
    assert leak["evidence"]["holder"] == holder
    assert f"`{holder}`" in leak["summary"]
    assert cause in (None, leak["cause"])
    overhead = 500 * 130 * (holder == "rows")  # of each row's own object
    assert leak["evidence"]["bytes_per_step"] == pytest.approx(250_000 + overhead, rel=0.25)
    number = int(leak["where"].split()[0].partition(":")[2])
    line = (path.parent / "program1.py").read_text().splitlines()[number - 1]
    assert line.strip() in (body, before)


def test_a_graph_is_named_and_can_still_be_freed(programs, path):
    source = loop(
        "total = total + chain(weight).sum()",
        """
weight, total = torch.ones(4, requires_grad=True), 0
def chain(x):
    for _ in range(300):
        x = x + 1
    return x
""",
    )
    programs.run(source + "del total", prelude=TORCH)
    (leak,) = leaks(path)
    assert (leak["cause"], leak["evidence"]["holder"]) == ("graph_kept", "total")
    assert leak["evidence"]["graph_nodes_per_step"] == pytest.approx(302, rel=0.02)
    assert ".detach()" in leak["advice"]


def test_a_leak_in_evaluation_is_not_charged_to_training(programs, path):
    source = """
        def main():
            outputs = []
            for epoch in range(12):
                for _ in ss.steps(range(23), name="train"):
                    time.sleep(0.004)
                for _ in ss.steps(range(5), name="eval"):
                    outputs.append(block(1_000_000))
                    time.sleep(0.004)
        ss.start("run")
        main()
    """
    programs.run(source, prelude=NUMPY)
    (leak,) = leaks(path)
    assert (leak["step_name"], leak["evidence"]["holder"]) == ("eval", "outputs")
    assert leak["evidence"]["bytes_per_step"] == pytest.approx(1e6, rel=0.05)


def test_a_leak_is_seen_under_an_allocator_that_reserves_its_pages_ahead(programs, path):
    before = "import pyarrow as pa; columns = [pa.repeat(1, 10)]"
    programs.run(loop("columns.append(pa.repeat(1, 31_250))", before), prelude=NUMPY)
    (leak,) = leaks(path)
    assert (leak["cause"], leak["evidence"]["holder"]) == ("foreign_objects_kept", "columns")


def test_native_memory_is_called_so(programs, path):
    before = "import ctypes\nmalloc = ctypes.CDLL(None).malloc; malloc.restype = ctypes.c_void_p"
    programs.run(loop("ctypes.memset(malloc(100_000), 1, 100_000)", before), prelude=NUMPY)
    (leak,) = leaks(path)
    assert leak["cause"] == "native_memory"
    assert "holder" not in leak["evidence"]
    assert leak["evidence"]["bytes_per_step"] == pytest.approx(100_000, rel=0.2)


@pytest.mark.parametrize(
    ("before", "body", "is_counted"),
    [
        ("", "batch = block(1000 * (number * 7919 % 9000))", False),
        ("buffer = np.zeros((900, 250_000), np.uint8)", "buffer[number] = 1", False),
        ("a, b = np.zeros((900, 250_000), np.uint8), []", "a[number] = 1; b += [[], []]", True),
        ("import collections; last = collections.deque(maxlen=400)", "last.append(block())", True),
        ("cache = {}", "cache[number % 100] = block()", True),
    ],
)
def test_healthy_memory_is_not_blamed(programs, path, before, body, is_counted):
    programs.run(loop(body, before), prelude=NUMPY)
    assert leaks(path) == []
    assert (census(path) is not None) == is_counted


def test_a_census_runs_no_code_of_the_programs_and_keeps_nothing_alive(programs, path):
    before = """
import gc, weakref
calls = []
def trap(*given):
    calls.append(given[1:])
    raise RuntimeError
class Meta(type):
    __eq__ = __repr__ = __instancecheck__ = trap
    __hash__ = type.__hash__
    __module__ = property(trap)
names = "getattribute len sizeof repr eq iter bool"
traps = {f"__{name}__": trap for name in names.split()} | {"__hash__": object.__hash__}
Odd, OddList = Meta("Odd", (), traps), Meta("OddList", (list,), traps)
OddTensor = type("OddTensor", (torch.Tensor,), {"shape": property(trap)})
odd = [Odd(), OddList([bytes(99_000)]), torch.ones(99_000).as_subclass(OddTensor)]
OddTensor.__torch_function__ = classmethod(trap)
with torch.autograd.graph.saved_tensors_hooks(lambda x: x, trap):
    packed = torch.ones(9, requires_grad=True).exp()
kept = []
gc.disable()
"""
    after = """
first = weakref.ref(kept[0])
kept.clear()
assert first() is None and calls == [] and not gc.isenabled(), calls
"""
    programs.run(loop("kept.append(torch.ones(64, 1000))", before) + after, prelude=TORCH)
    (leak,) = leaks(path)
    assert leak["evidence"]["shape"] == "float32[64, 1000]"


def test_ten_million_objects_are_sampled_and_the_pause_is_no_finding(programs, path):
    before = "import gc; gc.disable()\nheap = [[n + 0.5] for n in range(5_000_000)]\nkept = []"
    programs.run(loop("kept.append(block())", before), prelude=NUMPY)
    found = report(path)
    assert [each["evidence"].get("holder") for each in leaks(path)] == ["kept"]
    last = found["processes"][0]["census"]
    assert last["complete"]
    assert last["largest"][0]["holder"] == "heap"
    assert last["largest"][0]["host_bytes"] == pytest.approx(5e6 * (8 + 64 + 32), rel=0.25)
    paused = {
        step for step, name in rows(ss.open(path).scopes(), "step", "name") if "census" in name
    }
    for finding in found["findings"]:
        assert finding["kind"] != "stall" or not any(low in paused for low, _ in finding["steps"])
    assert "stepscope census" in [part["name"] for row in found["budget"] for part in row["parts"]]


def test_it_can_be_left_out(programs, path):
    programs.run(
        loop("kept.append(block())", "kept = []"), prelude=NUMPY, STEPSCOPE_LEAVE_OUT="census"
    )
    assert [leak["cause"] for leak in leaks(path)] == ["leak"]
    assert census(path) is None


def test_the_peak_is_split_by_what_it_is_for(programs, path):
    source = """
        model = torch.nn.Sequential(torch.nn.Linear(1000, 2000), torch.nn.Tanh())
        optimizer = torch.optim.Adam(model.parameters())
        batch = torch.ones(6000, 1000)
        ss.start("run", auto=True)
        for _ in range(3):
            model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    """
    programs.run(source, prelude=TORCH)
    peak = report(path)["processes"][0]["memory_peak"]
    split = peak["split"]
    assert (peak["source"], peak["phase"], split["gradients"]) == ("host", "forward", 0)
    assert split["parameters"] == 4 * 2000 * 1001
    assert sum(split.values()) == peak["bytes"]
    assert split["optimizer_state"] == pytest.approx(2 * split["parameters"], abs=64)
    assert split["activations"] == pytest.approx(4 * 6000 * 2000, rel=0.2)
    assert "in forward: parameters 8.01 MB" in " ".join(command("report", path).stdout.split())


@pytest.fixture
def cgroup():
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        parent = Path("/sys/fs/cgroup", controllers, own.lstrip("/"))
        shared = parent / "cgroup.subtree_control"
        listed = shared.read_text().split() if shared.exists() else controllers.split(",")
        if "memory" in listed and os.access(parent, os.W_OK):
            group = parent / f"stepscope-test-{os.getpid()}"
            group.mkdir()
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            (group / name).write_text(str(400 << 20))
            yield group
            group.rmdir()
            return
    pytest.skip("this user may not make a memory cgroup")


def test_steps_left_count_the_whole_cgroup_and_a_kill_has_the_last_census(programs, path, cgroup):
    inside = ("sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh", sys.executable)
    recorded = (*inside, "-m", "stepscope", "run", "-o", "run")
    other = "import sys; kept = bytes([1]) * 120_000_000; print(flush=True); sys.stdin.read()"
    source = loop("kept.append(block())", "kept = []", steps="int(os.environ['STEPS'])")
    with programs.start(other, python=inside) as neighbour:
        neighbour.stdout.readline()
        programs.run(source, prelude=NUMPY, python=recorded, STEPS=400, STEPSCOPE_SAMPLE_MS=100)
        (leak,) = leaks(path)
        killed = programs.run(source, prelude=NUMPY, python=recorded, STEPS=9999, status=-9)
    last = report(path)["steps"][0]["last_step"]
    assert 400 + leak["evidence"]["steps_left"] == pytest.approx(last, rel=0.15)
    text = " ".join(killed.stderr.split())
    assert "The kernel killed rank 0 for lack of memory" in text
    assert "Growing then: kept" in text


def test_the_viewer_shows_the_holders(programs, path, browser):
    programs.run(loop("kept.append(block())", "kept = []"), prelude=NUMPY)
    with serving(path) as url, Viewer(browser, url) as viewer:
        assert viewer.table("#memory")[0][:2] == ["kept", "uint8[250000]"]

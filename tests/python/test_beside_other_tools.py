"""Under `stepscope run`, beside tools that watch the same interpreter. Both must stay right."""

import json
import pstats
import sys

import pytest

import stepscope as ss
from support import command, endings, paths, rows

LOOP = """
import stepscope as ss

@ss.profile("work")
def work(number):
    if number < 0:
        return "never"
    return sum(range(1000))

def test_loop():
    for number in ss.steps(range(20)):
        with ss.trace_calls("nothing"):
            work(number)

if __name__ == "__main__":
    test_loop()
"""


@pytest.fixture
def run_under(tmp_path, path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop.py").write_text(LOOP)

    def run(*tool):
        result = command("run", "-q", "-o", path, "-m", *tool, "loop.py")
        assert (result.returncode, result.stderr) == (0, "")
        assert rows(ss.open(path).steps(), "step") == list(range(20))
        assert rows(ss.open(path).scopes(), "name").count("work") == 20
        assert endings(path)[0]["state"] == "finished"
        return result.stdout

    return run


def test_cprofile(run_under):
    run_under("cProfile", "-o", "stats")
    assert pstats.Stats("stats").get_stats_profile().func_profiles["work"].ncalls == "20"


def test_coverage(run_under, programs):
    run_under("coverage", "run", "--include", "loop.py")
    source = "import coverage; c = coverage.Coverage(); c.load(); print(c.analysis('loop.py')[2])"
    never = LOOP.splitlines().index('        return "never"') + 1
    assert json.loads(programs.run(source, python=(sys.executable,)).stdout) == [never]


def test_pytest(run_under):
    assert "1 passed" in run_under("pytest", "-q")


def test_torch_profiler(programs, path):
    pytest.importorskip("torch")
    source = """
        import torch
        model = torch.nn.Linear(4, 4)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        with torch.profiler.record_function("first"):  # which makes a late import of PyTorch's own
            pass
        with torch.profiler.profile(with_stack=True) as profiler:
            for _ in range(5):
                model(torch.ones(2, 4)).sum().backward()
                optimizer.step()
        print(sum(event.name == "aten::linear" for event in profiler.events()))
        # The profiler keeps pointers into frames, and those of a late import are freed.
        ours = [event.name for event in profiler.events() if "stepscope/" in event.name]
        assert not [name for name in ours if "<module>" in name]
    """
    assert programs.run(source, STEPSCOPE_RECORD=path, STEPSCOPE_AUTO=1).stdout == "5\n"
    phases = [name for name in paths(ss.open(path)) if "gc" not in name]
    assert phases == ["forward", "backward", "optimizer"] * 5

import subprocess
import sys

import pytest

import stepscope as ss
from support import ROOT, assert_tree_adds_up, report, rows

COMPILED = """
from torch._dynamo.testing import CompileCounter
import warnings
warnings.simplefilter("error", UserWarning)

@ss.profile("helper", flops=3, sync=True)
def helper(x):
    return x.sin()

class Model(torch.nn.Module):
    @ss.profile
    def forward(self, x):
        with ss.scope("outer", "cat", args={"n": 1}), ss.scope(f"rank {x.dim()}"):
            span = ss.begin("span")
            with ss.scope("measured", device=True, memory="peak", sync=True) as measured:
                x = measured.sync(x)
            x = helper(x) + sum(parts(x))
            span.end()
            for one in ss.steps([1]):
                x = ss.profile(lambda x: x)(x) * one
        return x

@ss.profile
def parts(x):
    yield x
    yield x

x = torch.ones(3)
counter = CompileCounter()
compiled = ss.profile("call")(torch.compile(Model(), backend=counter, fullgraph=True))
for on in (False, True, False, True):
    ss.start("run") if on else ss.stop()
    assert torch.equal(compiled(x), x.sin() + 2 * x)
assert counter.frame_count == 1, counter.frame_count

for n in range(12):  # more than share one code object's cache
    scope = {}
    exec(f"def f(x): return x + {n}", scope)
    assert torch.compile(ss.profile(scope["f"]), backend="eager", fullgraph=True)(x)[0] == n + 1

def graphs(scope):
    def broken(x):
        with scope("a"):
            x = x.sin()
            torch._dynamo.graph_break()
            return x.cos()
    counter = CompileCounter()
    torch._dynamo.reset()
    torch.compile(broken, backend=counter)(x)
    return counter.frame_count
assert graphs(ss.scope) == 2

def synced_and_broken(x):
    with ss.scope("a", memory=True) as scope:
        torch._dynamo.graph_break()  # which leaves this function uncompiled
        ss.metric("kept", x[0])
        return scope.sync(x + 1)
torch._dynamo.utils.counters.clear()
assert torch.compile(synced_and_broken, backend="eager")(x)[0] == 2
assert torch._dynamo.utils.counters["frames"]["total"] == 1, "it tried to compile our hooks"

def with_metric(x):
    ss.metric("lost", x.sum())
    return x + 1
torch.compile(with_metric, backend="eager", fullgraph=True)(x)
"""


@pytest.mark.parametrize(
    "imports",
    [
        "import stepscope as ss, sys; assert 'torch' not in sys.modules; import torch",
        "import torch, stepscope as ss, sys; assert 'torch._dynamo' not in sys.modules",
        "import torch._dynamo, stepscope as ss",
    ],
)
def test_torch_compile_sees_no_break_and_no_recompile(programs, path, imports):
    result = programs.run(COMPILED, prelude=imports)
    assert result.stderr.count("inside torch.compile are not recorded") == 1
    assert rows(ss.open(path).scopes(), "name").count("call") == 2
    assert rows(ss.open(path).metrics(), "name") == ["kept"]


def test_the_pytorch_example_with_its_workers(tmp_path):
    script = ROOT / "examples" / "pytorch_loop.py"
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    path = tmp_path / "runs" / "pytorch"
    summary = report(path)
    assert [(steps["name"], steps["count"]) for steps in summary["steps"]] == [("train", 128)]
    assert [(p["role"], p["ending"]["state"]) for p in summary["processes"]] == [
        ("main", "finished")
    ] + [("worker", "finished")] * 4
    assert summary["processes"][0]["versions"]["torch"].startswith("2.")
    run = ss.open(path)
    draws = run.scopes().to_pandas().query("name == 'draw'")
    assert len(draws) == 2 * 2048
    assert draws.step.notna().any()
    assert_tree_adds_up(run)

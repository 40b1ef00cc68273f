import subprocess
from pathlib import Path

import pytest

import stepscope as ss
from support import DOUBLES, ROOT, command, paths


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Attaches a real injection library. Call it for what that has seen."""
    log = tmp_path / "nvtx.log"
    log.touch()
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(DOUBLES / "libnvtx_tool.so"))
    monkeypatch.setenv("DOUBLE_NVTX_LOG", str(log))
    return lambda: [line.partition(" ")[2] for line in log.read_text().splitlines()]


LOOP = """
@ss.profile("call")
def call():
    pass

for _ in ss.steps(range(1), name="train", start=5):
    for _ in range(3):  # the third has a site
        with ss.scope("outer"):
            call()
    ss.begin("span").end()
"""


@pytest.mark.parametrize("recording", [True, False])
def test_python_steps_and_scopes_become_ranges(programs, path, tool, recording):
    programs.run("ss.start('run')\n" * recording + LOOP)
    assert tool() == [
        "domain stepscope",
        "start 1 train=5",
        *["push data", "pop"],
        *["push outer", "push call", "pop", "pop"] * 3,
        *["start 2 span", "end 2", "end 1"],
        *["start 3 train=6" if recording else "start 3 train", "push data", "pop", "end 3"],
    ]
    assert path.exists() == recording
    if recording:
        assert paths(ss.open(path)) == ["data", *["outer", "outer/call"] * 3, "span", "data"]


def test_tasks_and_scopes_that_end_out_of_order_keep_the_stack_whole(programs, tool):
    programs.run("""
        import asyncio
        first, second = ss.scope("first").__enter__(), ss.scope("second").__enter__()
        first.__exit__(None, None, None)
        ss.begin("between").end()
        second.__exit__(None, None, None)

        async def task(name):
            with ss.scope(name):
                await asyncio.sleep(0)
        async def both():
            await asyncio.gather(task("a"), task("b"))
        asyncio.run(both())
    """)
    assert tool()[1:] == [
        *["push first", "push second", "start 1 between", "end 1", "pop", "pop"],
        *["start 2 a", "start 3 b", "end 2", "end 3"],
    ]


def test_it_can_be_refused_or_asked_for(programs, tool, monkeypatch):
    programs.run("ss.start('run')\n" + LOOP, STEPSCOPE_NVTX=0)
    assert tool() == []
    monkeypatch.delenv("NVTX_INJECTION64_PATH")
    programs.run(LOOP, STEPSCOPE_NVTX=1)  # with no tool, which is no failure
    attach = f"os.environ['NVTX_INJECTION64_PATH'] = '{DOUBLES / 'libnvtx_tool.so'}'\n"
    programs.run(attach + LOOP, STEPSCOPE_NVTX=1)
    assert "push outer" in tool()


@pytest.mark.parametrize("recording", [True, False])
def test_cpp_makes_them_too(tmp_path, tool, monkeypatch, recording):
    (tmp_path / "loop.cpp").write_text("""
        #include <stepscope/stepscope.hpp>
        int main() {
          for (int i = 0; i < 3; ++i) {
            { STEPSCOPE_SCOPE("forces"); }
            stepscope::mark_step("md");
          }
        }
    """)
    library = Path(command("cmake-dir").stdout.strip()).parents[1]
    linking = [library / "libstepscope.so.1", f"-Wl,-rpath,{library}"]
    subprocess.run(["c++", "-I", ROOT / "include", "loop.cpp", *linking], cwd=tmp_path, check=True)
    monkeypatch.setenv("STEPSCOPE_RECORD", "run" * recording)
    subprocess.run([tmp_path / "a.out"], cwd=tmp_path, check=True)
    forces = ["push forces", "pop"]
    first, second, third = (f"start {n} md" + f"={n}" * recording for n in (1, 2, 3))
    assert tool()[1:] == [*forces, first, *forces, "end 1", second, *forces, "end 2", third]

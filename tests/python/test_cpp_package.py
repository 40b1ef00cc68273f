import os
import subprocess
import time
from pathlib import Path

import pytest

import stepscope as ss
from support import ROOT, assert_tree_adds_up, command, endings, paths, report, rows


def package_directory():
    return Path(command("cmake-dir").stdout.strip())


def cmake_build(source, build):
    configure = ["cmake", "-S", source, "-B", build, f"-Dstepscope_DIR={package_directory()}"]
    for arguments in (configure, ["cmake", "--build", build]):
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
    return build


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    build = cmake_build(Path(__file__).with_name("extension"), tmp_path_factory.mktemp("build"))
    return build / "libextension.so"


LOAD = "import ctypes, os; extension = ctypes.CDLL(os.environ['EXTENSION'])\n"
IMPORT = "import stepscope as ss\n"
NESTED = """
import asyncio

@ctypes.CFUNCTYPE(None)
def callback():
    with ss.scope("callback"):
        pass

async def task(name):
    with ss.scope(name):
        await asyncio.sleep(0)
        extension.kernel(callback)

async def tasks():
    await asyncio.gather(task("a"), task("b"))

assert ss.enabled()
with ss.step(), ss.scope("python"):
    extension.kernel(callback)
asyncio.run(tasks())
"""


@pytest.mark.parametrize(
    "prelude",
    [
        IMPORT + LOAD + "ss.start('run')",
        LOAD + IMPORT + "ss.start('run')",
        LOAD + "extension.start(b'run')\n" + IMPORT,
    ],
)
def test_an_extension_shares_the_recorder_in_either_order(programs, path, extension, prelude):
    programs.run(NESTED, prelude=prelude, EXTENSION=extension)
    assert len(list(path.iterdir())) == 1
    run = ss.open(path)
    assert paths(run, steps=0) == ["python", "python/kernel", "python/kernel/callback"]
    assert paths(run)[3:] == [
        "a",
        "b",
        *("a/kernel", "a/kernel/callback"),
        *("b/kernel", "b/kernel/callback"),
    ]


def test_the_library_exports_c_functions_only():
    library = package_directory().parents[1] / "libstepscope.so.1"
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    kinds = {(line.split()[1], line.split()[2][:10]) for line in symbols.splitlines()}
    assert kinds == {("T", "stepscope_")}
    dynamic = subprocess.check_output(["readelf", "-d", library], text=True)
    assert "STATIC_TLS" not in dynamic
    assert "python" not in dynamic


def test_the_simulation_example_finished_and_killed(tmp_path, path):
    program = cmake_build(ROOT / "examples" / "md", tmp_path / "build") / "md"
    recording = os.environ | {"STEPSCOPE_RECORD": str(path)}
    plain = subprocess.check_output([program, "60"], cwd=tmp_path)
    assert subprocess.check_output([program, "60"], env=recording) == plain
    run = ss.open(path)
    energies = rows(run.steps(), "energy")
    assert len(energies) == 60
    assert max(energies) - min(energies) < 0.01
    assert (endings(path)[0]["state"], endings(path)[0]["exit_code"]) == ("finished", 0)
    assert_tree_adds_up(run)

    process = subprocess.Popen([program, "100000000"], env=recording)
    try:
        while ss.open(path).steps().num_rows <= 60:
            time.sleep(0.05)
    finally:
        process.kill()
        process.wait()
    summary = report(path)
    ending = summary["processes"][0]["ending"]
    assert (summary["attempt"], ending["state"]) == (2, "killed")
    assert ending["last_finished_step"] == summary["steps"][0]["count"] - 1 >= 59


def test_the_program_is_left_to_choose_its_libstdcxx(programs):
    programs.run("""
        import stepscope._read, stepscope._vor
        with ss.start("run", auto=True), ss.step():
            pass
        ss.open("run").findings()
        assert "libstdc++" not in open("/proc/self/maps").read()
    """)

import os
import subprocess
import sys
import tarfile
import zipfile

import stepscope as ss
from support import ROOT


def unpack_changes(sdist, folder):
    """Files that are as before keep their times, so that a second build is quick."""
    stale = {path for path in folder.rglob("*") if path.is_file()}
    with tarfile.open(sdist) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = folder / member.name.partition("/")[2]
            content = archive.extractfile(member).read()
            if path not in stale or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            stale.discard(path)
    for path in stale:
        path.unlink()


def test_the_sdist_builds_a_wheel_that_works_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, "--sdist", ROOT], check=True, stdout=subprocess.DEVNULL)
    kept = ROOT / "build" / "sdist"
    unpack_changes(*tmp_path.glob("*.tar.gz"), kept / "source")
    # Unoptimised, as this is about what the archives hold.
    quick = "-Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0"
    options = ["--wheel", quick, f"-Cbuild-dir={kept / 'cmake'}", kept / "source"]
    subprocess.run([*build, *options], check=True, stdout=subprocess.DEVNULL)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.name.startswith(f"stepscope-{ss.__version__}-")
    assert set(zipfile.ZipFile(wheel).namelist()) >= {
        "stepscope/py.typed",
        "stepscope/_record.pyi",
        "stepscope/include/stepscope/stepscope.hpp",
        "stepscope/lib/cmake/stepscope/stepscope-config.cmake",
    }

    home = tmp_path / "a venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", wheel], check=True)

    def run(program, *arguments):
        return subprocess.check_output(
            [home / "bin" / program, *arguments], cwd=tmp_path, text=True
        )

    loads = "import sys; old = set(sys.modules); import stepscope; print(*set(sys.modules) - old)"
    loaded = {name.partition(".")[0] for name in run("python", "-c", loads).split()}
    assert loaded <= {"stepscope", "__future__", "atexit"}
    run("python", "-c", "import stepscope as ss; ss.start('run'); ss.mark_step()")
    assert "step: 1 step" in run("stepscope", "report", "run")
    package = run("stepscope", "cmake-dir").strip()
    assert package.startswith(str(home))
    assert "stepscope-config.cmake" in os.listdir(package)

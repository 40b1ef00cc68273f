"""Runs the tests on other interpreters and on the oldest PyTorch, all from conda-forge.

Only the bindings are compiled for each; the engine is that of the given development build.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import nanobind

ROOT = Path(__file__).resolve().parent.parent

# Those that depend on the interpreter.
CORE = (
    *("auto_stacks", "beside_other_tools", "calls", "children", "kills", "patch", "profile"),
    *("recording", "report", "run_command", "scopes", "steps", "vor"),
)
TORCH = (
    "auto_direct_calls",
    "auto_losses",
    "auto_routine",
    "auto_steps",
    "throughput",
    "torch",
    "torch_modules",
    "torch_profiler",
)
# Tests in CORE's files that import a framework.
NEEDS_JAX = "test_step_on_a_jitted_function or test_step_on_follows_its_function"
NEEDS_TRAINERS = "test_trainers_ or test_flops_agree or test_jax_has"
NEEDS_TORCH = "test_a_submodule_keeps_its_parameters"
# The oldest PyTorch refuses a second session there, with or without stepscope.
NEEDS_NEWER_TORCH = "test_it_gives_way_to_a_profiler_on_another_thread"


@dataclass
class Environment:
    packages: tuple[str, ...]
    tests: tuple[str, ...] = CORE
    left_out: tuple[str, ...] = (NEEDS_JAX, NEEDS_TORCH)


ENVIRONMENTS = {
    "3.10": Environment(
        ("python=3.10", "pytorch-cpu=2.8"),
        CORE + TORCH,
        (NEEDS_JAX, NEEDS_TRAINERS, NEEDS_NEWER_TORCH),
    ),
    "3.12": Environment(("python=3.12",)),
    "3.13": Environment(("python=3.13", "pytorch-cpu=2.14"), (*CORE, "rank_jobs")),
    "3.14t": Environment(("python-freethreading=3.14",)),
}
TEST_PACKAGES = ("coverage", "hypothesis", "pandas", "pyarrow", "pytest", "pytest-xdist")


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def create(home: Path, packages: tuple[str, ...]) -> None:
    done = home / "installed"
    if done.exists() and done.read_text() == repr(packages + TEST_PACKAGES):
        return
    shutil.rmtree(home, ignore_errors=True)
    run("micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "pip", *packages)
    run(home / "bin" / "python", "-m", "pip", "install", "--quiet", *TEST_PACKAGES)
    done.write_text(repr(packages + TEST_PACKAGES))


def install(home: Path, engine: Path) -> None:
    python = home / "bin" / "python"
    ask = "import sysconfig; print(sysconfig.get_path('platlib'), end='')"
    package = Path(subprocess.check_output([python, "-c", ask], text=True), "stepscope")
    settings = {
        "STEPSCOPE_ENGINE": engine,
        "Python_EXECUTABLE": python,
        "nanobind_DIR": nanobind.cmake_dir(),
        "CMAKE_CXX_FLAGS_RELEASE": "-O0",
        "CMAKE_INSTALL_LIBDIR": "lib",
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", ROOT, "-B", home / "build", "-G", "Ninja", *options)
    subprocess.run(["cmake", "--build", home / "build", "--", "--quiet"], check=True)
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "python" / "stepscope", package)
    run("cmake", "--install", home / "build", "--prefix", package)
    command = home / "bin" / "stepscope"
    command.write_text(f"#!{python}\nfrom stepscope.cli import main\nraise SystemExit(main())\n")
    command.chmod(0o755)


def passes(home: Path, chosen: Environment) -> bool:
    files = [f"tests/python/test_{name}.py" for name in chosen.tests]
    command = [str(home / "bin" / "python"), "-m", "pytest", "--quiet", "-n2", *files]
    command += ["-k", f"not ({' or '.join(chosen.left_out)})"]
    # Else pip's pyarrow loads the system's libstdc++, which is too old for conda's packages.
    environment = os.environ | {"LD_LIBRARY_PATH": str(home / "lib")}
    # Else a free-threaded one says in every process that it has turned the GIL on.
    environment |= {"PYTHON_GIL": "1"} if home.name.endswith("t") else {}
    return subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build directory")
    parser.add_argument("--only", nargs="+", choices=ENVIRONMENTS, default=list(ENVIRONMENTS))
    options = parser.parse_args()
    failed = []
    for name in options.only:
        print(*ENVIRONMENTS[name].packages, flush=True)
        home = ROOT / "build" / "pythons" / name
        create(home, ENVIRONMENTS[name].packages)
        install(home, options.build.resolve())
        if not passes(home, ENVIRONMENTS[name]):
            failed.append(name)
    if failed:
        print("Failed on", *failed, file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())

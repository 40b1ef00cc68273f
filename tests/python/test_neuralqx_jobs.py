"""The layer in whole jobs: exits, kills, ranks, workers, faults and devices."""

import functools
import gzip
import json
import re

import pytest

import stepscope as ss
from neuralqx_support import LAYER, ON, calls, metrics, nodes, slices, summary
from stepscope.compat import neuralqx as nqx
from support import DOUBLES, report, with_doubles

LOOP = """
for number in range(3):
    with nqx.step(number, name="VMC"), nqx.section("root"):
        pass
"""
LOOPED = {"step:VMC": 3, "step:VMC/root": 3}


@pytest.fixture
def run(programs):
    return functools.partial(programs.run, prelude=LAYER, **ON)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "out" / "run_a"


def test_exit_writes_the_files_after_a_flush_and_an_exception(run, folder):
    run("nqx.flush(); os.chdir('/')" + LOOP + "raise KeyError", status=1)
    assert calls(summary(folder)) == LOOPED
    names = {path.name for path in folder.iterdir() if path.suffix != ".steps"}
    assert names == {"README.txt", "summary_rank000000.json", "summary_rank000000.txt"}
    assert [(steps["name"], steps["count"]) for steps in report(folder)["steps"]] == [("VMC", 3)]


def test_sections_of_several_threads_are_listed_by_their_first_use(run, folder):
    run("""
        import threading
        def use(name):
            with nqx.section(name), nqx.section("inner"):
                pass
        use("first")
        thread = threading.Thread(target=use, args=["second"])
        thread.start()
        thread.join()
        use("third")
    """)
    expected = [name + end for name in ("first", "second", "third") for end in ("", "/inner")]
    assert list(calls(summary(folder))) == expected


def test_the_default_place(programs, tmp_path):
    programs.run(LOOP, prelude=LAYER, NQX_PROFILE=1, SLURM_JOB_ID=12)
    (path,) = tmp_path.rglob("summary_rank000000.json")
    place = str(path.parent.relative_to(tmp_path))
    assert re.fullmatch(r"\.neuralqx_profiling/neuralqx_\d{8}/run_12_\d{10}", place)


def test_turning_it_off_ends_its_own_recording_and_threads(run):
    source = """
        import threading
        nqx.get_profiler()
        os.environ["NQX_PROFILE"] = "0"
        nqx.get_profiler()
        assert not ss.enabled() and threading.active_count() == 1
        assert "pyarrow" not in sys.modules and "jax" not in sys.modules
    """
    assert run(source, NQX_PROFILE_METRICS=1).stderr == ""


def test_a_killed_job_keeps_its_data(run, folder):
    source = "nqx.flush()" + LOOP + "with nqx.section('stuck'): os.kill(os.getpid(), 9)"
    run(source, status=-9, NQX_PROFILE_TRACE=1)
    assert calls(summary(folder)) == {}
    assert calls(nqx.aggregate.aggregate_run(folder), "calls_sum") == LOOPED | {"stuck": 0}
    assert folder / "trace_rank000000.json" in nqx.recover(folder)
    assert calls(summary(folder)) == LOOPED | {"stuck": 0}
    assert [event["args"]["step"] for event in slices(folder)] == [0, 0, 1, 1, 2, 2]
    assert summary(folder)["root"]["stats"]["exclusive_ns"] > 0
    with pytest.raises(ss.CaptureError):
        nqx.recover(folder.parent)


def test_ranks_that_start_apart_share_a_run_and_the_last_aggregates(run, tmp_path):
    job = {"NQX_PROFILE_RUN_ID": "", "NQX_PROFILE_MPI_AGG": 1, "TORCHELASTIC_RUN_ID": "x"}
    run(LOOP + "time.sleep(1)", RANK=1, LOCAL_RANK=1, WORLD_SIZE=2, SLURM_LOCALID=0, **job)
    (folder,) = (tmp_path / "out").iterdir()
    assert not (folder / "aggregate.json").exists()
    run(LOOP + LOOP, RANK=0, WORLD_SIZE=2, **job)
    merged = json.loads((folder / "aggregate.json").read_text())
    assert merged == nqx.aggregate.aggregate_run(folder)
    assert [(rank["rank"], rank["local_rank"]) for rank in merged["ranks"]] == [(0, 0), (1, 1)]
    assert calls(merged, "calls_sum") == {"step:VMC": 9, "step:VMC/root": 9}
    times = [calls(summary(folder, rank), "inclusive_ns")["step:VMC"] for rank in (0, 1)]
    stats = nodes(merged["root"])["step:VMC"]
    found = [stats[f"inclusive_ns_{what}"] for what in ("min", "mean", "max")]
    assert found == [min(times), sum(times) / 2, max(times)]
    assert nqx.recover(folder) == []


def test_launches_with_one_default_id_keep_each_others_files(run, tmp_path):
    job = {"NQX_PROFILE_RUN_ID": "", "RANK": 0, "WORLD_SIZE": 2, "NQX_PROFILE_TRACE": 1}
    for name in "first", "second":
        run(f"with nqx.section({name!r}): nqx.flush()", **job)
    (folder,) = (tmp_path / "out").iterdir()
    (earlier,) = folder.glob("earlier_*")
    assert [calls(summary(each)) for each in (earlier, folder)] == [{"first": 1}, {"second": 1}]
    assert [event["name"] for event in slices(earlier)] == ["first"]


@pytest.mark.parametrize("status", [0, -9])
def test_the_first_of_two_profilers_has_the_folder_also_after_a_kill(run, folder, status):
    source = f"""
        for name, profiler in ("a", nqx.Profiler()), ("b", nqx.Profiler()):
            with profiler.section(name):
                pass
        os.kill(os.getpid(), {-status})
    """
    run(source, status=status)
    assert calls(nqx.aggregate.aggregate_run(folder), "calls_sum") == {"a": 1}
    assert bool(nqx.recover(folder)) == bool(status)
    assert [calls(summary(f)) for f in (folder, folder / "profiler_2")] == [{"a": 1}, {"b": 1}]


# As much of the library as the layer relies on. tests/peers runs the real one.
HOST = {
    "__init__.py": "from . import driver",
    "driver.py": "from .profile import section\ndef advance():\n    with section('sample'): pass",
    "profile/__init__.py": "from .decorators import section\nfrom .profiler import get_profiler",
    "profile/decorators.py": (
        "from .profiler import get_profiler\ndef section(name): return get_profiler().section(name)"
    ),
    "profile/profiler.py": "_PROFILER = None\ndef get_profiler(): raise AssertionError",
}


@pytest.mark.parametrize("prelude", [LAYER, "import neuralqx\n" + LAYER])
def test_the_librarys_own_sections_join_the_tree(run, folder, tmp_path, prelude):
    (tmp_path / "neuralqx" / "profile").mkdir(parents=True)
    for name, text in HOST.items():
        (tmp_path / "neuralqx" / name).write_text(text)
    source = """
        import neuralqx
        with nqx.section("mine"):
            neuralqx.driver.advance()
        assert neuralqx.profile.get_profiler() is nqx.get_profiler()
    """
    assert run(source, prelude=prelude).stderr == ""
    assert calls(summary(folder)) == {"mine": 1, "mine/sample": 1}


@pytest.mark.parametrize("recording", [{}, {"STEPSCOPE_RECORD": "elsewhere"}])
def test_a_worker_leaves_its_parents_files_alone(run, folder, recording):
    source = """
        import multiprocessing

        def work():
            with nqx.section("child"):
                pass
            nqx.flush()

        if __name__ == "__main__":
            with nqx.section("parent"):
                for method in "fork", "spawn":
                    worker = multiprocessing.get_context(method).Process(target=work)
                    worker.start()
                    worker.join()
            assert not os.path.exists("out/run_a/summary_rank000000.json")
    """
    run(source, **recording)
    assert calls(summary(folder)) == {"parent": 1}
    assert [calls(summary(own)) for own in folder.glob("worker_*")] == [{"child": 1}] * 2


def test_a_recording_from_the_environment_stays_where_it_is(run, folder, path):
    run(LOOP, STEPSCOPE_RECORD=path)
    assert calls(summary(folder)) == LOOPED
    assert (ss.open(path).steps().num_rows, list(folder.glob("*.steps"))) == (3, [])


def test_a_place_that_cannot_be_written_warns_once(run, tmp_path):
    (tmp_path / "out").touch()
    (line,) = run(LOOP + "nqx.flush()").stderr.splitlines()
    assert "NQX_PROFILE_DIR" in line


def test_one_file_that_cannot_be_written_loses_no_other(run, folder):
    (folder / "summary_rank000000.json").mkdir(parents=True)
    (line,) = run(LOOP + "nqx.flush()", NQX_PROFILE_TRACE=1).stderr.splitlines()
    assert "summary_rank000000.json" in line
    assert len(slices(folder)) == 6


def test_metrics_have_the_host_and_the_gpu(run, folder):
    source = """
        nqx.get_profiler()
        while nqx.flush() or open("out/run_a/metrics_rank000000.csv").read().count("index") < 4:
            time.sleep(0.05)
    """
    run(source, **with_doubles(NQX_PROFILE_METRICS=1, CUDA_VISIBLE_DEVICES="1"))
    found = metrics(folder)
    row = {name: json.loads(text) for name, text in found[-1].items()}
    assert row["proc_vms"] > row["proc_rss"] > 10**6
    assert row["sys_mem_total"] > row["sys_mem_available"] > 0
    assert row["t_wall_s"] < len(found) - 1  # oftener than the recorder's default
    (gpu,) = row["gpus_json"]
    assert re.fullmatch(r"[\w ]+", gpu.pop("name"))
    assert gpu == {
        "index": 0,
        "util_gpu": 20,
        "util_mem": 2,
        "mem_used": 2e9,
        "mem_total": 80e9,
        "power_mw": 201_000,
        "temp_c": 62,
        "clock_sm_mhz": 1980,
        "clock_mem_mhz": 2619,
    }


def test_a_thinned_profile_says_so(run, folder):
    assert "thinning" in run(LOOP, STEPSCOPE_SCOPES_EVERY=2).stderr
    assert (calls(summary(folder))["step:VMC"], summary(folder)["thinned"]) == (2, True)


def test_nvtx_ranges_in_a_recording_that_was_there(run, tmp_path):
    source = f"""
        with ss.start("run", scopes_every=2):
            os.environ["NVTX_INJECTION64_PATH"] = "{DOUBLES / "libnvtx_tool.so"}"
            for number in 4, 5:
                with nqx.step(number, name="VMC"):
                    pass
    """
    run(source, NQX_PROFILE_NVTX=1, DOUBLE_NVTX_LOG="log")
    seen = [line.partition(" ")[2] for line in (tmp_path / "log").read_text().splitlines()]
    assert seen[1:5] == ["start 1 VMC=4", "push VMC", "pop", "end 1"]
    assert ss.open(tmp_path / "run").steps()["has_scopes"].to_pylist() == [True, False]


def test_jax_is_waited_for_and_its_trace_has_the_labels(run, folder):
    source = """
        import jax

        slow = jax.jit(lambda x: jax.lax.fori_loop(0, 30, lambda _, y: jax.numpy.sin(y @ y), x))
        with nqx.step(4, name="VMC"), nqx.section("sample", "vmc"):
            assert nqx.profile_call(slow, jax.numpy.ones((200, 200)), sync=True).is_ready()
        assert jax.jit(nqx.profile(sync=True)(lambda x: x + 1))(1) == 2
        os.environ["NQX_PROFILE"] = "0"
        nqx.flush()
        os.environ.update(NQX_PROFILE="1", NQX_PROFILE_RUN_ID="b", NQX_PROFILE_JAX_ANNOTATE="0")
        with nqx.step(4, name="VMC"), nqx.section("sample", "vmc"), ss.scope("native"):
            pass
    """
    assert "stepscope" not in run(source, NQX_PROFILE_JAX_TRACE=1).stderr

    def labels(folder):
        (path,) = folder.glob("jax_trace_rank000000/**/*.trace.json.gz")
        events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
        return {event.get("args", {}).get("long_name", event.get("name")) for event in events}

    wanted = {"VMC", "step:VMC", "vmc:sample"}
    assert labels(folder) & {*wanted, "sample"} == wanted
    assert labels(folder.with_name("run_b")) & {*wanted, "sample", "native"} == {"native"}

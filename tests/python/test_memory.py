import json
import pickle

import pytest

import stepscope as ss
from support import PRELUDE, command, report, rows

ON_HOST = (
    PRELUDE
    + """
import mmap, resource
def allocate(megabytes):
    return mmap.mmap(-1, megabytes * 10**6, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
ss.start("run")
"""
)


def memory(run, unit=1):
    columns = rows(run.scopes(), "name", "memory_delta", "memory_peak", "memory_peak_exact")
    return {
        name: (round(delta / unit), round(peak / unit), exact)
        for name, delta, peak, exact in columns
        if delta is not None
    }


def host_memory(path):
    """In tens of megabytes, as the kernel's counts and the interpreter's needs are rough."""
    return memory(ss.open(path), 10e6)


def test_a_peak_is_exact_only_if_the_mark_rose(programs, path):
    source = """
        with ss.scope("new high", memory=True):
            allocate(200).close()
        with ss.scope("outer", memory=True):
            with ss.scope("kept", memory=True):
                kept = allocate(50)
            with ss.scope("unseen", memory=True):
                allocate(50).close()
            kept.close()
        mark = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
        assert int(mark) > 195_000, "it was reset"
    """
    programs.run(source, prelude=ON_HOST)
    assert host_memory(path) == {
        "new high": (0, 20, True),
        "outer": (0, 5, False),
        "kept": (5, 5, False),
        "unseen": (0, 0, False),
    }
    lines = [
        line.split()
        for line in command("report", path).stdout.partition("per call")[2].splitlines()
    ]
    assert [line[-3][:2] for line in lines if line[:1] == ["kept"]] == [">="]


def test_resets_make_nested_and_freed_peaks_exact(programs, path):
    source = """
        allocate(300).close()
        with ss.scope("bystander", memory=True):
            allocate(400).close()
            with ss.scope("outer", memory="peak"):
                allocate(100).close()
                kept = allocate(20)
                with ss.scope("inner", memory="peak"):
                    allocate(50).close()
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > 390_000
    """
    programs.run(source, prelude=ON_HOST)
    assert host_memory(path) == {
        "bystander": (2, 40, True),
        "outer": (2, 10, True),
        "inner": (0, 5, True),
    }


def test_the_peak_of_the_program_before_exec_is_not_ours(programs, path):
    source = """
        if len(sys.argv) == 1:
            allocate(500).close()
            ss.stop()
            os.execv(sys.executable, [sys.executable, __file__, "again"])
        for memory in (True, "peak"):
            with ss.scope(f"memory={memory}", memory=memory):
                allocate(100 if memory is True else 50).close()
    """
    programs.run(source, prelude=ON_HOST)
    assert host_memory(path) == {"memory=True": (0, 10, True), "memory=peak": (0, 5, True)}


def test_decorators_spans_and_children_measure_too(programs, path):
    source = """
        import pickle
        kept = ss.profile("call", memory="peak")(lambda: allocate(30))()
        span = ss.begin("span", memory="peak")
        with pickle.loads(pickle.dumps(ss.scope("pickled", memory=True))):
            if os.fork() == 0:
                with ss.scope("child", memory="peak"):
                    allocate(80).close()
                os._exit(0)
            os.wait()
        allocate(40).close()
        ss.flush()
        span.end()
        ss.begin("dropped", memory=True)
    """
    programs.run(source, prelude=ON_HOST)
    found = host_memory(path)
    assert found.pop("pickled")[:2] == (0, 0)
    assert found == {"call": (3, 3, True), "span": (0, 4, True), "child": (0, 8, True)}


# A double of the CUDA allocator, under torch's own Python functions.
ALLOCATOR = (
    PRELUDE
    + """
import torch
level = {"current": 0, "peak": 0}
retries, observers = [0], []
def allocate(size):
    level["current"] += size
    level["peak"] = max(level.values())
def statistics(device):
    return {"allocated_bytes": {"all": dict(level)}, "num_alloc_retries": retries[0],
            "reserved_bytes": {"all": {"current": 4096, "peak": 4096}}}
def start_cuda():
    torch.cuda.is_initialized = torch.cuda.memory.is_initialized = lambda: True
    for call, _ in torch.cuda._queued_calls:
        if call.__module__.startswith("stepscope"):
            call()
torch.cuda.device_count = lambda: 2
vars(torch._C).update(
    _cuda_getDevice=lambda: 1,
    _cuda_getCurrentRawStream=lambda device: 0,
    _cuda_memoryStats=statistics,
    _cuda_resetPeakMemoryStats=lambda device: level.update(peak=level["current"]),
    _cuda_hasPrimaryContext=lambda device: device == 1,
    _cuda_attach_out_of_memory_observer=observers.append,
    _cuda_isHistoryEnabled=lambda: "HISTORY" in os.environ,
    _cuda_memorySnapshot=lambda *pool: {"segments": ["one"]},
)
ss.start("run")
"""
)


def test_the_allocators_peak_is_shared_with_the_program(programs, path):
    source = """
        with ss.scope("starts CUDA", memory=True):
            start_cuda()
            allocate(1000), allocate(-900)
        with ss.scope("bound", memory=True):
            allocate(50), allocate(-40)
        assert level["peak"] == 1000
        with ss.scope("outer", memory="peak"):
            allocate(300), allocate(-300)
            with ss.scope("inner", memory="peak"):
                allocate(20), allocate(-20)
        assert (level["peak"], torch.cuda.max_memory_allocated(1)) == (130, 1000)
        with ss.scope("reset by the program", memory=True):
            allocate(500), allocate(-500)
            torch.cuda.reset_peak_memory_stats(1)
            allocate(200), allocate(-200)
        assert torch.cuda.max_memory_allocated(1) == 310
    """
    assert programs.run(source, prelude=ALLOCATOR).stderr == ""
    run = ss.open(path)
    assert memory(run) == {
        "starts CUDA": (100, 1000, True),
        "bound": (10, 10, False),
        "outer": (0, 300, True),
        "inner": (0, 20, True),
        "reset by the program": (0, 500, True),
    }
    assert set(rows(run.scopes(), "memory_source")) == {"cuda:1"}
    assert None not in rows(run.scopes(), "host_memory_peak")


def test_an_allocator_that_fails_is_warned_of_once_and_left_out(programs, path):
    source = """
        start_cuda()
        for _ in range(2):
            with ss.scope("work", memory=True):
                level.clear()
    """
    result = programs.run(source, prelude=ALLOCATOR)
    assert result.stderr.count("cannot use torch") == 1
    assert rows(ss.open(path).scopes(), "memory_source") == ["host", "host"]


def test_the_allocators_counters_are_per_step(programs, path):
    source = """
        start_cuda()
        for number in ss.steps(range(2)):
            allocate(100)
            retries[0] += number + 1
            time.sleep(1.1)  # the longest pause between readings
    """
    programs.run(source, prelude=ALLOCATOR)
    names = [f"cuda1_{name}" for name in ("allocated_bytes", "reserved_bytes", "allocator_retries")]
    assert rows(ss.open(path).steps(), *names) == [(100, 4096, 1), (200, 4096, 2)]
    assert "3 retries" in " ".join(command("report", path).stdout.split())


@pytest.mark.parametrize("history", [{}, {"HISTORY": 1}])
def test_out_of_memory_has_the_request_the_step_and_the_scopes(programs, path, history):
    source = """
        import threading
        assert not observers, "attaching one initialises CUDA"
        start_cuda()
        def autograd_thread():
            with ss.scope("layer"):
                observers[0](1, 8_000_000_000, 80_000_000_000, 1_000_000)
                ss.flush()
        with ss.scope("epoch"), ss.step(7, "train"):
            with ss.scope("forward"):
                allocate(5000)
            with ss.scope("backward"):
                ss.flush()
                thread = threading.Thread(target=autograd_thread)
                thread.start()
                thread.join()
    """
    assert programs.run(source, prelude=ALLOCATOR, **history).stderr == ""
    (failure,) = report(path)["out_of_memory"]
    assert json.loads(rows(ss.open(path).events(), "args")[0]) == failure["args"]
    if history:
        snapshot = pickle.loads((path / failure["args"].pop("snapshot")).read_bytes())
        assert snapshot["segments"] == ["one"]
    assert failure["args"] == {
        "device": "cuda:1",
        "requested_bytes": 8e9,
        "free_bytes": 1e6,
        "limit_bytes": 80e9,
        "allocated_bytes": 5000,
        "reserved_bytes": 4096,
        "open_scopes": ["epoch", "backward", "layer"],
        "grown_bytes": 0,
        "holders": [],
        "cause": "others_on_device",
    }
    text = " ".join(command("report", path).stdout.split())
    assert "in step train:7, inside epoch > backward > layer: 8.00 GB requested" in text


@pytest.mark.parametrize(
    ("cause", "steps", "each_step", "last", "cached"),
    [
        ("growth", 3, 20e9, 5e9, 0),
        ("fragmentation", 3, 0, 40e9, 20e9),
        ("large_batch", 3, 0, 65e9, 0),
        ("too_large", 0, 0, 65e9, 0),
    ],
)
def test_out_of_memory_has_its_cause(programs, path, cause, steps, each_step, last, cached):
    source = f"""
        start_cuda()
        allocate(10_000_000_000)
        for _ in ss.steps(range({steps})):
            allocate({each_step:.0f})
            time.sleep(1.05)
        allocate({last:.0f})
        used, reserved = level["current"], level["current"] + {cached:.0f}
        torch._C._cuda_memoryStats = lambda device: {{
            "allocated_bytes": {{"all": {{"current": used}}}},
            "reserved_bytes": {{"all": {{"current": reserved}}}},
        }}
        observers[0](1, 12_000_000_000, 80_000_000_000, 80_000_000_000 - reserved)
    """
    programs.run(source, prelude=ALLOCATOR)
    assert report(path)["out_of_memory"][0]["args"]["cause"] == cause


def test_a_users_own_event_of_that_name_breaks_no_report(finish, path):
    ss.event("out_of_memory", requested_bytes="many", open_scopes=3, device=["\x1b"])
    ss.event("out_of_memory")
    finish()
    result = command("report", path)
    assert (result.returncode, result.stdout.count("  rank 0.")) == (0, 1)
    assert "\x1b" not in result.stdout

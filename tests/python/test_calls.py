import asyncio
import contextlib
import cProfile
import pstats
import sys
import threading

import pytest

import stepscope as ss
from support import assert_tree_adds_up, paths, rows


def leaf():
    return len("a C function is no scope")


def middle():
    return leaf() + leaf()


def top():
    return middle()


def short(run):
    return [path.replace(f"{__name__}.", "") for path in paths(run)]


TREE = ["top", "top/middle", "top/middle/leaf", "top/middle/leaf"]


def test_calls_nest_among_scopes_and_steps(finish):
    with ss.trace_calls(__name__):
        for _ in ss.steps(range(2)):
            with ss.scope("outer"):
                top()
    top()
    run = finish()
    assert short(run) == ["data", "outer", *(f"outer/{path}" for path in TREE)] * 2 + ["data"]
    assert rows(run.scopes(steps=1), "name", "cat")[-1] == (f"{__name__}.leaf", "python")
    assert_tree_adds_up(run)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, TREE),
        ({"max_depth": 2}, TREE[:2]),
        ({"exclude": f"{__name__}.mid"}, ["top", "top/leaf", "top/leaf"]),
        ({"exclude": [f"{__name__}.top"], "max_depth": 1}, ["middle"]),
        ({"include": ("json", f"{__name__}.leaf")}, ["leaf", "leaf"]),
    ],
)
def test_prefixes_and_depth(finish, options, expected):
    block = ss.trace_calls(**options)
    with block:
        top()
    assert short(finish()) == expected


@pytest.mark.parametrize(
    ("options", "error"),
    [({"max_depth": 0}, ValueError), ({"include": [1]}, TypeError), ({"cat": None}, TypeError)],
)
def test_a_wrong_argument_raises_at_once(options, error):
    with pytest.raises(error, match=r"max_depth|prefix|cat"):
        ss.trace_calls(**options)


def fails():
    raise KeyError("mine")


def counts():
    try:
        yield leaf()
    finally:
        leaf()


def test_exceptions_and_generators_stay_balanced(finish):
    with pytest.raises(KeyError, match="mine"), ss.trace_calls(__name__):  # noqa: PT012
        numbers = counts()
        next(numbers)
        numbers.close()
        fails()
    run = finish()
    assert short(run) == ["counts", "counts/leaf"] * 2 + ["fails"]
    assert None not in rows(run.scopes(), "duration_ns")


def test_the_innermost_block_decides_also_when_entered_by_other_code(finish):
    @contextlib.contextmanager
    def shallow():
        with ss.trace_calls(__name__, max_depth=1):
            yield

    with ss.trace_calls(__name__, exclude=f"{__name__}.test_"):
        with shallow():
            top()
        top()
    assert [path for path in short(finish()) if "shallow" not in path] == ["top", *TREE]


def test_other_threads_are_traced_only_in_blocks_of_their_own(finish):
    block = ss.trace_calls(f"{__name__}.leaf")

    def traced():
        with block:
            leaf()

    with block:
        for target in (middle, traced):
            thread = threading.Thread(target=target, name=target.__name__)
            thread.start()
            thread.join()
        leaf()
    assert rows(finish().scopes(), "thread") == ["traced", "MainThread"]


async def request():
    with ss.trace_calls(f"{__name__}.leaf"):
        for _ in range(2):
            await asyncio.sleep(0)
            leaf()


def test_blocks_of_tasks_may_end_in_any_order(finish):
    async def serve():
        await asyncio.gather(request(), request())

    asyncio.run(serve())
    leaf()
    scopes = finish().scopes()
    assert rows(scopes, "depth") == [0] * 4
    assert len(set(rows(scopes, "track"))) == 2
    assert sys.getprofile() is None


def test_it_installs_nothing_while_off():
    with ss.trace_calls():
        assert sys.getprofile() is None
        assert not hasattr(sys, "monitoring") or sys.monitoring.get_tool(3) is None


def test_cprofile_a_tracer_and_a_saved_hook_go_on_working(finish):
    lines = []

    def debugger(frame, event, argument):
        lines.append((frame.f_code.co_name, event))
        return debugger

    before = sys.gettrace()
    with cProfile.Profile() as profile:
        sys.settrace(debugger)
        with ss.trace_calls(__name__, exclude=f"{__name__}.test_"):
            top()
            if sys.version_info < (3, 12):
                sys.setprofile(sys.getprofile())
            leaf()
        sys.settrace(before)
        leaf()
    assert short(finish()) == [*TREE, "leaf"]
    assert pstats.Stats(profile).get_stats_profile().func_profiles["leaf"].ncalls == "4"
    assert lines.count(("leaf", "line")) == 3


def test_cprofile_inside_a_block_works_and_a_loss_is_stated(finish, capsys):
    with ss.trace_calls(f"{__name__}.leaf"), cProfile.Profile() as profile:
        leaf()
    assert pstats.Stats(profile).get_stats_profile().func_profiles["leaf"].ncalls == "1"
    lost = "another profiler took" in capsys.readouterr().err
    assert (lost, short(finish())) == (
        (True, []) if sys.version_info < (3, 12) else (False, ["leaf"])
    )


def test_functions_made_without_end_are_all_named_in_bounded_memory(programs, path):
    programs.run("""
        import weakref
        ss.start("run")
        with ss.trace_calls("__main__.made"):
            for number in range(20_000):
                exec(f"def made{number}(): pass")
                function = globals().pop(f"made{number}")
                function()
                if number == 0:
                    first = weakref.ref(function.__code__)
        assert first() is None
    """)
    assert rows(ss.open(path).scopes(), "name") == [f"__main__.made{n}" for n in range(20_000)]


def test_a_kill_names_the_open_calls(programs, path):
    source = """
        def inner(): os.kill(os.getpid(), 9)
        def outer(): inner()
        ss.start("run")
        with ss.step(), ss.trace_calls():
            outer()
    """
    programs.run(source, status=-9)
    ending = ss.open(path).info()["processes"][0]["ending"]
    assert ending["open_scopes"] == ["__main__.outer", "__main__.inner"]

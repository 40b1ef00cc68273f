import threading
import time
import weakref

import pytest

import stepscope as ss
from support import assert_tree_adds_up, paths, rows

MS = 1_000_000


def test_steps_makes_a_step_of_each_item_and_times_the_wait(finish):
    def slow_items():
        for item in "abc":
            time.sleep(0.002)
            yield item

    assert list(ss.steps(slow_items(), name="train")) == ["a", "b", "c"]
    run = finish()
    assert rows(run.steps(), "step_name", "step") == [("train", 0), ("train", 1), ("train", 2)]
    waits = rows(run.scopes(steps="0-2"), "name", "cat", "duration_ns")
    assert [wait[:2] for wait in waits] == [("data", "data")] * 3
    assert all(wait[2] >= 2 * MS for wait in waits)


def test_break_ends_the_step_and_a_second_epoch_counts_on(finish):
    batches = ss.steps([10, 11, 12], start=100)
    assert len(batches) == 3
    for _ in batches:
        break
    ss.event("between")
    assert list(batches) == [10, 11, 12]
    run = finish()
    assert rows(run.steps(), "step") == [100, 101, 102, 103]
    assert None not in rows(run.steps(), "duration_ns")
    assert rows(run.events(), "step") == [None]


def test_next_and_close(finish):
    batches = ss.steps(range(5))
    assert (next(batches), next(batches)) == (0, 1)
    batches.close()
    ss.event("closed")
    assert next(batches, None) is None
    run = finish()
    assert rows(run.steps(), "step") == [0, 1]
    assert rows(run.events(), "step") == [None]


def test_epochs_go_on_after_next():
    batches = ss.steps(range(3))
    next(batches)
    assert [list(batches) for _ in range(2)] == [[1, 2], [0, 1, 2]]


def test_work_belongs_to_the_mark_that_follows_it(finish):
    for _ in ss.steps(range(2), name="epoch"):
        for name in ("train", "train", "eval", "eval"):
            with ss.scope(name):
                pass
            ss.mark_step(name=name)
    run = finish()
    owners = [row for row in rows(run.scopes(), "name", "step_name") if row[0] != "data"]
    assert owners == [(name, name) for name in ["train", "train", "eval", "eval"] * 2]
    assert_tree_adds_up(run)


def test_len_and_truth_follow_the_iterable():
    endless = ss.steps(iter(int, 1))
    assert endless
    assert not ss.steps([])
    with pytest.raises(TypeError, match="len"):
        len(endless)


def test_a_failed_fetch_passes_through_and_is_no_step(finish):
    items = ss.steps(map(int, ["1", "x", "3"]))
    assert next(items) == 1
    with pytest.raises(ValueError, match="'x'"):
        next(items)
    assert list(items) == [3]
    assert rows(finish().steps(), "step") == [0, 1]


def test_steps_keeps_no_batch_alive(finish):
    class Batch:
        pass

    items = iter(ss.steps(Batch() for _ in range(2)))
    batch = weakref.ref(next(items))
    assert batch() is None


def test_a_given_start_counts_while_off(path):
    for item in ss.steps(range(4), start=50):
        if item == 1:
            ss.start(path)
    ss.stop()
    assert rows(ss.open(path).steps(), "step") == [52, 53]


def test_each_name_counts_by_itself_and_the_innermost_owns_a_scope(finish):
    for number in (None, 7, None):
        with ss.step(number, name="train"), ss.scope("outer"):
            with ss.step(name="eval"), ss.scope("inner"):
                pass
            ss.metric("after", 1)
    run = finish()
    expected = [(0, 0), (7, 1), (8, 2)]
    assert rows(run.scopes(), "name", "step_name", "step") == [
        row for t, e in expected for row in (("outer", "train", t), ("inner", "eval", e))
    ]
    assert rows(run.metrics(), "step_name", "step") == [("train", t) for t, _ in expected]
    assert rows(run.tree(), "step_name", "path") == [
        ("eval", "inner"),
        ("eval", "(untracked)"),
        ("train", "outer"),
        ("train", "outer/(nested steps)"),
        ("train", "(untracked)"),
    ]
    assert_tree_adds_up(run)


def test_n_marks_finish_n_steps_from_the_start_of_recording(finish):
    time.sleep(0.003)
    for number in range(3):
        with ss.scope("work"):
            ss.metric("number", number)
        ss.flush()
        ss.mark_step(name="frame")
    run = finish()
    steps = run.steps()
    assert rows(steps, "step_name", "step", "number") == [("frame", n, n) for n in range(3)]
    assert rows(steps, "start_ns")[0] == run.info()["processes"][0]["start_ns"]
    assert rows(steps, "duration_ns")[0] >= 3 * MS
    assert rows(steps, "gap_ns") == [None, 0, 0]
    assert rows(run.scopes(), "step") == [0, 1, 2]


def test_work_after_the_last_mark_is_an_unfinished_step(finish):
    ss.mark_step(41)
    ss.metric("late", 1)
    steps = finish().steps()
    assert rows(steps, "step", "late") == [(41, None), (42, 1)]
    assert rows(steps, "duration_ns")[1] is None


def test_scopes_run_across_marks(finish):
    with ss.scope("epoch"):
        for _ in range(4):
            with ss.scope("update"):
                time.sleep(0.001)
                ss.mark_step()
    run = finish()
    assert paths(run) == ["epoch"] + ["epoch/update"] * 4
    assert rows(run.scopes(), "duration_ns")[0] >= 4 * MS
    assert rows(run.tree(), "path", "calls")[:2] == [("epoch", 1), ("epoch/update", 4)]
    assert_tree_adds_up(run)
    assert_tree_adds_up(run, steps=(1, 2))


def test_set_step_renumbers_from_here_on(path):
    ss.set_step(500)
    with ss.start(path):
        for item in ss.steps(range(4), name="train"):
            if item == 2:
                ss.set_step(900)
    assert rows(ss.open(path).steps(), "step") == [500, 501, 900, 901]


def test_between_steps_a_metric_goes_back_and_a_scope_has_no_step(finish):
    ss.metric("before", 1)
    for number in range(2):
        with ss.step():
            pass
        with ss.scope("log"):
            ss.metric("loss", number)
            time.sleep(0.002)
    run = finish()
    assert rows(run.metrics(), "name", "step") == [("before", None), ("loss", 0), ("loss", 1)]
    assert rows(run.scopes(), "step") == [None, None]
    (start, duration, gap), (next_start, _, next_gap) = rows(
        run.steps(), "start_ns", "duration_ns", "gap_ns"
    )
    assert gap is None
    assert next_gap == next_start - start - duration >= 2 * MS


def in_thread(function, name):
    thread = threading.Thread(target=function, name=name)
    thread.start()
    thread.join()


def test_another_threads_scope_gets_the_step_only_if_just_one_is_open(finish):
    def helper():
        with ss.scope("help"):
            pass

    def second_step():
        with ss.step(name="other"):
            in_thread(helper, "helper")

    with ss.step(3):
        in_thread(helper, "helper")
        in_thread(second_step, "server")
    in_thread(helper, "helper")
    run = finish()
    assert rows(run.scopes(), "thread", "step") == [
        ("helper", 3),
        ("helper", None),
        ("helper", None),
    ]
    tree = run.tree(steps="step:3").to_pandas()
    assert tree.groupby("thread").self_ns.sum().nunique() == 1
    assert set(tree.thread) == {"MainThread", "helper"}


def test_a_step_may_end_on_another_thread(finish):
    items = ss.steps(range(3))
    in_thread(lambda: next(items), "first")
    assert list(items) == [1, 2]
    steps = finish().steps()
    assert rows(steps, "step") == [0, 1, 2]
    assert None not in rows(steps, "duration_ns")


def test_host_counters_follow_an_unusually_slow_step(finish, tmp_path):
    for number in range(300):
        with ss.step():
            if number == 200:
                ballast = b"x" * 50_000_000
                (tmp_path / "file").write_bytes(ballast[:3_000_000])
                (tmp_path / "file").read_bytes()
    run = finish()
    steps = run.steps().to_pandas().set_index("step")
    slow = steps.loc[200]
    assert slow.rss_bytes - steps.loc[0].rss_bytes > 45e6
    assert slow.minor_faults > 10
    assert slow.cpu_ns > MS
    assert slow.run_queue_ns >= 0
    assert slow.write_bytes == pytest.approx(3e6, abs=1e4)
    assert slow.read_bytes == pytest.approx(3e6, abs=1e4)
    assert steps.rss_bytes.isna().sum() > 150  # missing, not zero
    assert steps.loc[:200].counter_steps.sum() == 201
    assert ("rss_bytes", slow.rss_bytes, "B") in rows(
        run.samples(steps=200), "name", "value", "unit"
    )

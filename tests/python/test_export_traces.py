import ctypes
import gzip
import math
import re
from collections import Counter
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2

import stepscope as ss
from support import command, rows, strict_json
from trace_processor import query_trace

LEFT_OUT = "counter tracks cannot hold NaN.*left out: 4"
PROBLEMS = "select name from stats where severity != 'info' and value > 0"


def export(run, target, *options):
    result = command("export", run, "-o", target, *options)
    assert result.returncode == 0, result.stderr
    return target


def intervals(run, **filters):
    """(name, start, duration) of each step and scope; the duration is None if it never ended."""
    steps = rows(run.steps(**filters), "step_name", "start_ns", "duration_ns")
    return Counter(steps + rows(run.scopes(**filters), "name", "start_ns", "duration_ns"))


@pytest.mark.parametrize("name", ["t.pftrace", "t.json", "t.json.gz"])
def test_the_trace_processor_sees_what_the_tables_hold(everything, tmp_path, name):
    run = ss.open(everything)
    with pytest.warns(ss.CaptureWarning, match=LEFT_OUT):
        run.export(tmp_path / name)
    problems, slices, depths, losses, tokens, args, threads = query_trace(
        tmp_path / name,
        PROBLEMS,
        "select hex(name) n, ts, iif(arg_set_id in (select arg_set_id from args where key like"
        " '%never_closed'), null, dur) d from slice",
        "select distinct depth from slice where name = 'attention'",
        "select count(*) n from counter c join counter_track t on c.track_id = t.id"
        " where t.name like 'loss%'",
        "select distinct value from counter c join counter_track t on c.track_id = t.id"
        " where t.name like 'tokens%' order by 1",
        "select distinct key, real_value from slice join args using (arg_set_id)"
        " where name = 'forward' and key like '%.lr'",
        "select p.name p, t.name t from thread t join process p using (upid)"
        " where t.name = 'helper'",
    )
    assert problems == []
    base = 0 if name == "t.pftrace" else min(p["start_ns"] for p in run.info()["processes"])
    expected = intervals(run) + Counter((n, t, 0) for n, t in rows(run.events(), "name", "time_ns"))
    # The processor ends a name at NUL, renames an empty one, and leaves JSON's escapes.
    changed = r"^$|\x00" if name == "t.pftrace" else r"^$|\\|</"
    found = [(bytes.fromhex(n).decode(), start + base, duration) for n, start, duration in slices]
    assert Counter(row[1:] for row in found) == Counter(row[1:] for row in expected.elements())
    assert set(found) >= {row for row in expected if not re.search(changed, row[0])}
    assert (depths, losses, tokens) == ([(2,)], [(20,)], [(3,), (6,)])
    assert [value for _, value in args] == [0.5]
    assert sorted(process[:6] for process, _ in threads) == ["rank 0", "rank 1"]


def test_perfettos_own_classes_parse_it(everything, tmp_path):
    target = export(everything, tmp_path / "trace", "--format", "perfetto", "--ranks", "1")
    trace = perfetto_trace_pb2.Trace.FromString(target.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size
    events = [packet.track_event for packet in trace.packet if packet.HasField("track_event")]
    kinds = Counter(event.type for event in events)
    assert kinds[1] == kinds[2] == intervals(ss.open(everything), ranks=1).total()
    assert {"</script>", "\\ud800 🙂", '"q" \\ \n\0\x1b'} <= {event.name for event in events}


def test_chrome_is_strict_json_and_obeys_the_filters(everything, tmp_path):
    target = export(everything, tmp_path / "t.json.gz", "--steps", "train:2-3", "--ranks", "0")
    text = gzip.decompress(target.read_bytes()).decode()
    assert "</script>" not in text
    trace = strict_json(text)
    base = trace["baseTimeNanoseconds"]
    slices = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    assert Counter(
        (event["name"], base + round(event["ts"] * 1000), round(event["dur"] * 1000))
        for event in slices
    ) == intervals(ss.open(everything), steps="train:2-3", ranks=0)
    args = {event["name"]: event["args"] for event in slices}
    assert args["forward"]["layer"][1]["a"][1] == "\\ud800 🙂"
    assert (args["forward"]["flops"], args["forward"]["step"]) == (8, 3)
    assert args["step"] == {"step": "step"}


def test_args_that_a_c_caller_got_wrong_stay_text(finish, tmp_path):
    class Text(ctypes.Structure):
        _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t))

    library = Path(command("cmake-dir").stdout.strip()).parents[1] / "libstepscope.so.1"
    bad = [b'{"a": NaN}', b'{"a": 1,}', b'{"a": 01}', b"[1]", b'{"a": "\\q"}', b'{"a": [' * 99]
    for args in [*bad, b' {"a" : [1e+3, null, {}], "b": "\\ud83d\\ude42\xff"} ']:
        ctypes.CDLL(library).stepscope_event(Text(b"e", 1), Text(args, len(args)))
    run = finish()
    run.export(tmp_path / "t.json")
    events = strict_json((tmp_path / "t.json").read_text())["traceEvents"]
    expected = [{"args": args.decode()} for args in bad] + [{"a": [1000, None, {}], "b": "🙂\\xff"}]
    assert [event["args"] for event in events if event["ph"] == "i"] == expected
    assert list(map(strict_json, rows(run.events(), "args"))) == expected


def read_speedscope(path):
    """Each interval, after the checks that speedscope makes on import."""
    file = strict_json(path.read_text())
    assert file["$schema"] == "https://www.speedscope.app/file-format-schema.json"
    found = []
    for profile in file["profiles"]:
        assert (profile["type"], profile["unit"]) == ("evented", "nanoseconds")
        times = [profile["startValue"], *(e["at"] for e in profile["events"]), profile["endValue"]]
        assert times == sorted(times)
        stack = []
        for event in profile["events"]:
            if event["type"] == "O":
                stack.append(event)
                continue
            opened = stack.pop()
            assert (event["type"], event["frame"]) == ("C", opened["frame"])
            found.append(
                (file["shared"]["frames"][event["frame"]]["name"], event["at"] - opened["at"])
            )
        assert not stack
    return Counter(found)


def test_speedscope_is_balanced_and_complete(everything, tmp_path):
    found = read_speedscope(export(everything, tmp_path / "t.speedscope.json", "--ranks", "0"))
    expected = intervals(ss.open(everything), ranks=0)
    assert found == Counter((name, duration) for name, _, duration in expected.elements())


def test_speedscope_beyond_what_it_keeps_in_memory(finish, tmp_path):
    for _ in range(70_000):
        with ss.step(), ss.scope("work"):
            pass
    run = finish()
    run.export(tmp_path / "t.speedscope.json")
    assert (tmp_path / "t.speedscope.json").stat().st_size > 9e6
    expected = Counter((name, duration) for name, _, duration in intervals(run).elements())
    assert read_speedscope(tmp_path / "t.speedscope.json") == expected


def test_a_damaged_chunk_leaves_the_trace_balanced(finish, path, tmp_path):
    for name in ("first", "lost", "last"):
        with ss.scope(name):
            ss.event(name.upper())
            ss.flush()
    finish()
    (capture,) = path.iterdir()
    capture.write_bytes(capture.read_bytes().replace(b"LOST", b"lost"))
    with pytest.warns(ss.CaptureWarning, match="damaged chunk"):
        ss.open(path).export(tmp_path / "t.speedscope.json")
    assert sorted(name for name, _ in read_speedscope(tmp_path / "t.speedscope.json")) == [
        "first", "last", "lost",
    ]  # fmt: skip


def test_folded_stacks_add_up_to_the_steps(everything, tmp_path):
    text = export(everything, tmp_path / "t.folded", "--steps", "train:").read_text()
    stacks = dict(line.rsplit(" ", 1) for line in text.splitlines())
    assert "MainThread;train;forward;attention" in stacks
    assert "MainThread;train;-x\\x3by" in stacks
    durations = rows(ss.open(everything).steps(steps="train:"), "duration_ns")
    own = [int(ns) for stack, ns in stacks.items() if stack.startswith("MainThread;")]
    assert sum(own) == sum(filter(None, durations))


def test_tensorboard_reads_its_scalars(everything, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for _ in range(2):
        export(everything, tmp_path / "tb", "--format", "tensorboard")
    assert sorted(path.name for path in (tmp_path / "tb").iterdir()) == ["rank0", "rank1"]
    events = EventAccumulator(str(tmp_path / "tb" / "rank1")).Reload()

    def values(tag):
        assert [event.step for event in events.Scalars(tag)] == list(range(12))
        return [event.value for event in events.Scalars(tag)]

    run = ss.open(everything)
    steps = run.steps(steps="train:0-11", ranks=1).to_pandas()
    forward = run.scopes(ranks=1).to_pandas().query("name == 'forward'")
    assert values("train/step_ms") == pytest.approx(list(steps.duration_ns / 1e6))
    assert values("train/phases_ms/forward") == pytest.approx(list(forward.duration_ns / 1e6))
    assert values("train/metrics/loss") == pytest.approx(list(steps.loss), nan_ok=True)
    assert math.isnan(values("train/metrics/loss")[4])
    assert (values("train/metrics/tokens"), values("train/work/samples")) == ([6] * 12, [32] * 12)
    assert events.Scalars("train/counters/rss_bytes")[0].value > 1e6
    assert "train/phases_ms/attention" not in events.Tags()["scalars"]

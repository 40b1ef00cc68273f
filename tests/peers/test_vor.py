"""One program on vor-profile and on the vor layer."""

import json

import pytest

import stepscope as ss
from stepscope.compat import vor
from support import ROOT, paths, report, rows
from vor_files import flame_paths, read_flame

PEER = ROOT / "build" / "peers" / "vor"
SIDES = {
    "theirs": {"prelude": "import vor\n", "PYTHONPATH": PEER},
    "ours": {"prelude": "from stepscope.compat import vor\n"},
}
PROGRAM = """
import threading, time

@vor.profile
def train_step():
    for _ in range(300):
        with vor.profile_scope("layer"):
            pass
    time.sleep(0.002)

def load():
    with vor.profile_scope("load ü"):
        vor.record_metric("queue", 2)

vor.record_metric("before", 1)
vor.enable()
vor.record_metric_unit("throughput", "tok/s")
for number in range(9):
    train_step()
    loader = threading.Thread(target=load)
    loader.start()
    loader.join()
    if number % 2:
        vor.record_metric("throughput", number)
        vor.record_metric("accuracy", True)
    vor.record_metric("loss", 0)
    vor.record_metric("loss", 1 / (number + 1))
    vor.record_metric_unit("loss", "too late" if number else "nats")
    vor.frame_mark()
vor.flush()
"""
READ = """
import json, os
reader = vor.Reader(os.environ["FILE"])
frames = [[f.system, list(f.user.items()), f.flame and f.flame.hex()] for f in reader]
print(json.dumps([reader.columns, reader.user_columns, reader.flame_enabled, frames]))
"""
FLAMES = {"VOR_RECORD_FLAME": 1}


def test_the_names_are_all_there(programs):
    assert PEER.is_dir()
    names = programs.run("print(*vor.__all__)", **SIDES["theirs"]).stdout.split()
    assert "Reader" in names
    assert set(names) <= set(vor.__all__)


@pytest.mark.parametrize(
    "settings", [{}, FLAMES, FLAMES | {"VOR_RECORD_EVERY": 3, "VOR_RECORD_MAX_FRAMES": 2}]
)
def test_each_reads_the_others_file_and_the_files_agree(programs, settings):
    found = []
    for writer, side in SIDES.items():
        programs.run(PROGRAM, VOR_RECORD=f"{writer}.vor", **side, **settings)
        theirs, ours = (
            programs.run(READ, FILE=f"{writer}.vor", **s).stdout for s in SIDES.values()
        )
        assert ours == theirs
        *columns, frames = json.loads(ours)
        assert len(frames) == 9
        assert all(system[0] >= 2 for system, _, _ in frames[1:])
        assert all((system[1] > 1) == (writer == "ours") for system, _, _ in frames)
        contents = [
            (user, flame_paths(flame and bytes.fromhex(flame))) for _, user, flame in frames
        ]
        found.append((columns, contents))
    assert found[0] == found[1]


def test_stepscope_opens_their_file(programs, tmp_path):
    programs.run(PROGRAM, VOR_RECORD="run.vor", **SIDES["theirs"], **FLAMES)
    frames, run = list(vor.Reader(tmp_path / "run.vor")), ss.open(tmp_path / "run.vor")
    assert rows(run.steps(), "duration_ns", "loss") == [
        (round(frame.system[0] * 1e6) or None, frame.user["loss"]) for frame in frames
    ]
    assert set(rows(run.steps(), "rss_bytes")) == {None}
    for number, frame in enumerate(frames):
        scopes = [scope for _, scopes in read_flame(frame.flame) for scope in scopes]
        assert paths(run, steps=number) == [path for path, _, _ in scopes]
        times = rows(run.scopes(steps=number), "start_ns", "duration_ns")
        assert times == [(start, end - start) for _, start, end in scopes]
    assert report(tmp_path / "run.vor")["steps"][0]["count"] == 8

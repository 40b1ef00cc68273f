"""A run that is followed comes to the same as one that is opened afterwards."""

import json

import pytest

import stepscope as ss
from stepscope import _read
from support import rows
from viewer_support import advance, on_demand


def drawn(sheet):
    everything = (0, len(sheet))
    described = json.loads(sheet.describe())
    strip = json.loads(sheet.strip(everything, 50))
    plots = json.loads(sheet.plots(everything, 50, list(range(len(described["series"])))))
    return (
        strip["keys"],
        dict(zip(described["phases"], strip["mean_ns"], strict=True)),
        {
            series["name"]: plot["mean"]
            for series, plot in zip(described["series"], plots, strict=True)
        },
    )


@pytest.mark.parametrize(
    "settings", [{}, {"STEPSCOPE_INTERVAL_MS": 1}, {"STEPSCOPE_SCOPES_MB": 50}]
)
def test_refreshing_loses_and_repeats_nothing(programs, settings):
    path = programs.folder / "run"
    with on_demand(programs, 3, **settings) as program:
        run = ss.open(path)
        sheet = _read.Sheet(run._reader, 1, 0, "train")
        total = 3
        for steps in (1, 500, 17, 5000, 1, 1, 300) * 3:
            advance(program, steps)
            run._reader.refresh()
            sheet.extend()
            total += steps
            assert rows(run.steps(), "step") == list(range(total + 1))
            assert len(sheet) == total + 1
        program.kill()
        program.wait()
    run._reader.refresh()
    sheet.extend()
    fresh = ss.open(path)
    assert run.info() == fresh.info()
    assert run.info()["processes"][0]["ending"]["state"] == "killed"
    assert rows(run.scopes(), "id", "name") == rows(fresh.scopes(), "id", "name")
    followed, whole = drawn(sheet), drawn(_read.Sheet(fresh._reader, 1, 0, "train"))
    assert followed[0] == whole[0]
    assert followed[1] == {
        path: pytest.approx(times, rel=0.01, abs=50) for path, times in whole[1].items()
    }
    assert followed[2] == whole[2]


def test_what_has_been_read_is_not_read_again(programs):
    path = programs.folder / "run"
    with on_demand(programs, 100_000, STEPSCOPE_INTERVAL_MS=5) as program:
        for _ in range(3):
            advance(program, 50_000)
        run = ss.open(path)
        sheet = _read.Sheet(run._reader, 1, 0, "train")
        (capture,) = path.glob("*.steps")
        with capture.open("r+b") as file:
            file.seek(capture.stat().st_size // 8)
            file.write(bytes(capture.stat().st_size // 4))
        advance(program, 10)
        run._reader.refresh()
        sheet.extend()
        assert (len(sheet), run._reader.warnings()) == (250_011, [])
        assert ss.open(path).info()["warnings"] != []

"""Reading a week of 1 s steps, beside as many steps of 5 ms. The captures are generated."""

from __future__ import annotations

import functools
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

from playwright.sync_api import sync_playwright

from command_rows import plain_python
from export_rows import PRINT_PEAK
from harness import Places, Result, side_by_side
from stepscope._reading._export import FORMATS
from viewer_rows import new_page, viewing

_WEEK = 604_800
_RUNS = {"short": (_WEEK, 5 * 10**6), "week": (_WEEK, 10**9), "ten": (10 * _WEEK, 10**9)}
_PAIR = ("short", "week")
_FEW_STEPS = {
    "top": ["top"],
    "why": ["why", "300000"],
    "--last 5m": ["report", "--last", "5m"],
    "export of ten steps": ["export", "--steps", "300000-300009", "--format=chrome", "-o/dev/null"],
}
_QUERIES = {
    "steps": "select avg(duration_ns), avg(loss) from steps",
    "scopes": "select name, avg(duration_ns) from scopes group by name",
    "metrics": "select name, avg(value) from metrics group by name",
}


def _generated(places: Places, name: str) -> str:
    run = places.scratch / f"generated-{name}"
    if not run.exists():
        subprocess.run(
            [places.build / "bench" / "long_run", *map(str, _RUNS[name]), run], check=True
        )
    return str(run)


class _Commands:
    def __init__(self, places: Places, python: str) -> None:
        self.megabytes: dict[str, float] = {}  # of the last command on each run
        self._places, self._python = places, python

    def time(self, runs: tuple[str, ...], arguments: list[str], rounds: int) -> dict[str, float]:
        measures = {run: functools.partial(self._seconds, run, arguments) for run in runs}
        return side_by_side(measures, rounds)

    def _seconds(self, name: str, arguments: list[str]) -> float:
        run, folder = _generated(self._places, name), self._places.scratch / "output"
        folder.mkdir()
        command = [self._python, "-c", PRINT_PEAK, arguments[0], run, *arguments[1:]]
        began = time.perf_counter()
        output = subprocess.check_output(command, cwd=folder)
        seconds = time.perf_counter() - began
        self.megabytes[name] = int(output.split()[-1]) * 1024 / 1e6
        shutil.rmtree(folder)
        return seconds


def _against_short(what: str, seconds: dict[str, float]) -> Result:
    figures = f"{seconds['week']:.2f} s; short steps {seconds['short']:.2f} s"
    return Result(f"A week: {what}", figures, seconds["week"] / seconds["short"], "x", "<=", 2)


def long_reports(places: Places) -> Iterator[Result]:
    commands = _Commands(places, plain_python(places))
    report = commands.time(_PAIR, ["report"], 5)
    yield _against_short("report", report)
    figures = f"short steps {commands.megabytes['short']:.0f} MB"
    yield Result("A week: report's memory", figures, commands.megabytes["week"], "MB", "<", 300)
    ten = commands.time(("ten",), ["report"], 1)["ten"]
    figures = f"{ten:.1f} s, {commands.megabytes['ten']:,.0f} MB"
    yield Result("Ten weeks: report, against one", figures, ten / report["week"], "x")
    for what, arguments in _FEW_STEPS.items():
        seconds = commands.time(("week", "ten"), arguments, 5)
        figures = f"{seconds['week'] * 1e3:.0f} ms; on ten weeks {seconds['ten'] * 1e3:.0f} ms"
        share = seconds["week"] / (2 * report["short"])
        yield Result(f"A week: {what}, against two short reports", figures, share, "x", "<=", 0.1)
    shutil.rmtree(_generated(places, "ten"))


def long_views(places: Places) -> Iterator[Result]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def first_picture(run: str) -> float:
            with new_page(browser) as page:
                began = time.perf_counter()
                with viewing(places, run, page):
                    return time.perf_counter() - began

        measures = {run: functools.partial(first_picture, _generated(places, run)) for run in _PAIR}
        yield _against_short("view's first picture", side_by_side(measures, 3))


def long_exports(places: Places) -> Iterator[Result]:
    commands = _Commands(places, sys.executable)
    for format in FORMATS:
        arguments = ["export", "--format", format, "-o", "out"]
        yield _against_short(f"{format} export", commands.time(_PAIR, arguments, 1))
    for table, query in _QUERIES.items():
        yield _against_short(f"SQL on `{table}`", commands.time(_PAIR, ["query", query], 1))

"""The viewer on a million steps, beside a run a hundredth that size."""

from __future__ import annotations

import contextlib
import functools
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

from playwright.sync_api import Browser, Page, sync_playwright

import stepscope as ss
from command_rows import LAUNCHER, plain_python, seconds_to_run
from harness import Places, Result, side_by_side
from stepscope._viewer._session import Place, Session

# From the key until all answers are drawn, by the page's own clock.
_TIME_KEY = """key => new Promise(resolve => {
  const began = performance.now();
  const observer = new MutationObserver(() => {
    if (document.body.ariaBusy !== "false") return;
    observer.disconnect();
    resolve(performance.now() - began);
  });
  observer.observe(document.body, {attributeFilter: ["aria-busy"]});
  dispatchEvent(new KeyboardEvent("keydown", {key}));
})"""

_LIVE = """
import sys, stepscope as ss
ss.start(sys.argv[1])
for line in sys.stdin:
    for _ in range(int(line)):
        with ss.step():
            for _ in range(10):
                with ss.scope("work"):
                    pass
    ss.flush()
    print(flush=True)
"""


@contextlib.contextmanager
def viewing(places: Places, run: str, page: Page) -> Iterator[Page]:
    command = [plain_python(places), "-c", LAUNCHER, "view", run, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout is not None
            page.goto(server.stdout.readline().decode().strip())
            page.wait_for_selector("body[aria-busy=false]")
            yield page
        finally:
            server.kill()


def new_page(browser: Browser) -> Page:
    return browser.new_page(viewport={"width": 1440, "height": 900})


def viewer(places: Places) -> Iterator[Result]:
    runs = {
        "large": places.recorded("long-run-metrics"),
        "small": places.recorded("short-run-metrics"),
    }
    with sync_playwright() as playwright, contextlib.ExitStack() as stack:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def first_picture() -> float:
            with new_page(browser) as page:
                began = time.perf_counter()
                with viewing(places, runs["large"], page):
                    return time.perf_counter() - began

        report = seconds_to_run(plain_python(places), "-c", LAUNCHER, "report", runs["large"])
        seconds = side_by_side({"view": first_picture, "report": report}, 7)
        figures = f"{seconds['view']:.2f} s; report {seconds['report']:.2f} s"
        share = seconds["view"] / (2 * seconds["report"] + 1)
        yield Result(
            "view's first picture, against two reports and 1 s", figures, share, "x", "<=", 1
        )

        pages = {
            size: stack.enter_context(viewing(places, run, new_page(browser)))
            for size, run in runs.items()
        }
        session = pages["large"].context.new_cdp_session(pages["large"])
        heaps = []

        def answer_ms(page: Page, keys: list[str]) -> float:
            times = [page.evaluate(_TIME_KEY, key) for key in keys]
            heaps.append(session.send("Runtime.getHeapUsage")["totalSize"] / 1e6)
            return float(sum(times) / len(times))

        for what, keys in (
            ("zoom", ["+", "+", "-", "-"]),
            ("pin", ["Home", "ArrowRight", "n", "End"]),
        ):
            ms = side_by_side(
                {size: functools.partial(answer_ms, page, keys) for size, page in pages.items()}, 15
            )
            figures = f"{ms['large']:.0f} ms; on 10,000 steps {ms['small']:.0f} ms"
            yield Result(
                f"view's {what}, 1 M steps", figures, ms["large"] / ms["small"], "x", "<=", 2
            )
        yield Result("view's page, heap", "the most seen", max(heaps), "MB", "<", 200)


def following(places: Places) -> Iterator[Result]:
    with contextlib.ExitStack() as stack:

        def follower(steps: int) -> functools.partial[float]:
            path = places.scratch / f"live-{steps}"
            program = stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", _LIVE, path],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                )
            )
            _advance(program, steps)
            return functools.partial(_ms_to_catch_up, program, Session(ss.open(path)))

        ms = side_by_side({"large": follower(1_000_000), "small": follower(10_000)}, 41)
    figures = f"{ms['large']:.2f} ms; after 10,000 steps {ms['small']:.2f} ms"
    yield Result("view reads 200 new steps after 1 M", figures, ms["large"] / ms["small"], "x")


def _advance(program: subprocess.Popen[bytes], steps: int) -> None:
    assert program.stdin is not None
    assert program.stdout is not None
    program.stdin.write(b"%d\n" % steps)
    program.stdin.flush()
    program.stdout.readline()


def _ms_to_catch_up(program: subprocess.Popen[bytes], session: Session) -> float:
    sheet = session.sheet(Place(1, 0, "step"))
    rows = len(sheet)
    _advance(program, 200)
    began = time.perf_counter()
    session._follower.refresh()
    sheet.extend()
    seconds = time.perf_counter() - began
    if len(sheet) != rows + 200:
        raise RuntimeError("the viewer missed steps")
    return seconds * 1e3

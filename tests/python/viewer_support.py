import contextlib
import shutil
import subprocess
import sys
from urllib.parse import parse_qsl, urlsplit

PATIENCE_MS = 60_000
GUTTER = 96

# A stall in steps 40 and 140, a thread, a task, a span, an event and some metrics.
TRAINING = """
import asyncio, gc, math, threading

gc.disable()  # or a collection falls into a scope that a test expects to be alone

def log_metrics():
    time.sleep(0.4)

def helper():
    with ss.scope("help"):
        time.sleep(0.001)

async def fetch():
    with ss.scope("fetch"):
        await asyncio.sleep(0.001)

ss.start("run", auto=True)
for number in ss.steps(range(200), name="train"):
    with ss.scope("forward", args={"batch": 32}, memory=True):
        for layer in ("embed", "attention", "attention"):
            with ss.scope(layer):
                time.sleep(0.0005)
    with ss.scope("backward"):
        time.sleep(0.004)
    if number in (40, 140):
        log_metrics()
    if number == 10:
        span = ss.begin("upload")
        thread = threading.Thread(target=helper, name="helper")
        thread.start()
        thread.join()
        asyncio.run(fetch())
        ss.event("saved")
        span.end()
    ss.metric("loss", 1000 - number)
    ss.metric("rate", 0.5, "tok/s")
    if number % 100 == 99:
        with ss.step(name="eval"), ss.scope("score"):
            ss.metric("accuracy", 0.9)
"""

# It makes as many steps as each line of input says, and then stays inside a scope.
ON_DEMAND = """
ss.start("run")
while True:
    with ss.step(name="train"), ss.scope("waiting"):
        print("ready", flush=True)
        line = sys.stdin.readline()
    if not line:
        break
    for _ in range(int(line) - 1):
        with ss.step(name="train"), ss.scope("work"):
            ss.metric("loss", 0.25)
            ss.work(8, "tokens")
            if "WORK_SECONDS" in os.environ:
                time.sleep(float(os.environ["WORK_SECONDS"]))
"""


def advance(program, steps):
    print(steps, file=program.stdin, flush=True)
    assert program.stdout.readline() == "ready\n"


@contextlib.contextmanager
def on_demand(programs, steps, **environment):
    with programs.start(ON_DEMAND, **environment) as program:
        try:
            assert program.stdout.readline() == "ready\n"
            advance(program, steps)
            yield program
        finally:
            program.kill()


@contextlib.contextmanager
def serving(run, *options):
    """The address of a real `stepscope view`."""
    words = [sys.executable, "-m", "stepscope", "view", str(run), "--port=0", *options]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().strip()
            assert url, server.stderr.read()
            yield url
        finally:
            server.kill()
        assert "Traceback" not in (errors := server.stderr.read()), errors


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright  # other interpreters' tests go without

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


class Viewer:
    """The page, used as a person would. It notes errors, and requests to other origins."""

    def __init__(self, browser, url, **options):
        self.page = browser.new_page(viewport={"width": 1400, "height": 1300}, **options)
        self.page.set_default_timeout(PATIENCE_MS)
        self.problems = []
        own = url if url.startswith("file:") else "http://" + urlsplit(url).netloc + "/"
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on(
            "console", lambda said: said.type == "error" and self.problems.append(said.text)
        )
        self.page.on(
            "request",
            lambda sent: (
                sent.url.startswith((own.partition("#")[0], "data:"))
                or self.problems.append(sent.url)
            ),
        )
        self.page.goto(url)

    def __enter__(self):
        return self.settle()

    def __exit__(self, *exception):
        problems = list(self.problems)
        self.page.close()
        assert problems == [], problems

    def settle(self):
        self.page.wait_for_selector("body[aria-busy=false]")
        assert self.problems == [], self.problems
        return self

    def text(self, selector):
        return self.settle().page.inner_text(selector)

    def wait_for(self, selector, text):
        self.page.locator(selector).filter(has_text=text).first.wait_for()

    @property
    def address(self):
        return dict(parse_qsl(self.settle().page.evaluate("location.hash")[1:]))

    @property
    def pinned(self):
        return self.text("#timeline-title")

    def press(self, *keys):
        for key in keys:
            self.settle().page.keyboard.press(key)
        return self.settle()

    def click(self, selector):
        self.page.click(selector)
        return self.settle()

    def point(self, canvas, across, down, gutter=GUTTER):
        """`across` is a share of the width, and `down` is in pixels."""
        element = self.settle().page.locator(canvas)
        element.scroll_into_view_if_needed()
        box = element.bounding_box()
        return box["x"] + gutter + across * (box["width"] - gutter), box["y"] + down

    def click_at(self, *place):
        self.page.mouse.click(*self.point(*place))
        return self.settle()

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()
        return self.settle()

    def tooltip(self, *place):
        self.page.mouse.move(*self.point(*place))
        return self.text("#tooltip") if self.page.is_visible("#tooltip") else ""

    def colours(self, canvas, down):
        """Of each pixel in one line of a canvas, as red, green, blue and opacity."""
        read = "(c, y) => [...c.getContext('2d').getImageData(0, y, c.width, 1).data]"
        values = self.settle().page.locator(canvas).evaluate(read, down)
        return [tuple(values[index : index + 4]) for index in range(0, len(values), 4)]

    def table(self, selector):
        read = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        return self.settle().page.locator(f"{selector} tbody tr").evaluate_all(read)

"""Records examples/slow_training.py, and saves a picture of the viewer on that run."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

STEPSCOPE = [sys.executable, "-m", "stepscope"]
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def main(picture: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        run = f"{scratch}/slow_training"
        subprocess.run([*STEPSCOPE, "run", "-o", run, "slow_training.py"], cwd=EXAMPLES, check=True)
        with subprocess.Popen(
            [*STEPSCOPE, "view", run, "--port=0"], stdout=subprocess.PIPE
        ) as server:
            try:
                assert server.stdout is not None
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1400, "height": 990})
                page.goto(server.stdout.readline().decode().strip())
                page.click(".finding:has-text('stall')")
                page.wait_for_selector("body[aria-busy=false]")
                page.click("#zoom-all")
                page.mouse.move(0, 0)
                page.wait_for_selector("body[aria-busy=false]")
                page.screenshot(path=picture)
            finally:
                server.kill()


if __name__ == "__main__":
    main(sys.argv[1])

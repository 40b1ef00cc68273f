import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time

import pytest

from support import PATIENCE, command, with_doubles
from viewer_support import advance, on_demand

LEAVE = "\x1b[?25h\x1b[?1049l"


class Top:
    """In a real terminal of 80 by 24."""

    def __init__(self, run):
        self.ours, self.its = pty.openpty()
        fcntl.ioctl(self.its, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.mode = termios.tcgetattr(self.its)
        words = [sys.executable, "-m", "stepscope", "top", run, "--interval=100ms"]
        settings = {key: value for key, value in os.environ.items() if key != "COLUMNS"}
        self.process = subprocess.Popen(words, stdin=self.its, stdout=self.its, env=settings)

    def read_until(self, pattern):
        seen, deadline = b"", time.monotonic() + PATIENCE
        while not (found := re.search(pattern, seen.decode(errors="ignore"), re.S)):
            assert time.monotonic() < deadline, seen[-2000:]
            if select.select([self.ours], [], [], 1)[0]:
                seen += os.read(self.ours, 65536)
        return found[0]

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)
        os.close(self.its)


def test_it_follows_a_run_to_its_end(programs):
    with (
        on_demand(programs, 50, WORK_SECONDS=0.005) as program,  # or a busy host's waits hide it
        contextlib.closing(Top(programs.folder / "run")) as top,
    ):
        screen = top.read_until(r"\x1b\[H.*?\x1b\[J")
        lines = re.sub(r"\x1b\[\d*[A-Za-z]", "", screen).splitlines()
        assert len([line for line in lines if line]) <= 24
        assert max(map(len, lines)) <= 80
        for wanted in (
            "train 49",
            "steps/s",
            "tokens/s",
            "work",
            "loss",
            "0.25",
            "in step train:50, inside waiting",
        ):
            assert wanted in screen
        os.write(top.ours, b" ")
        top.read_until("Paused")
        advance(program, 20)
        os.write(top.ours, b" ")
        top.read_until("train 69")
        program.kill()
        top.read_until(re.escape(LEAVE) + ".*killed in step train:70")
        assert top.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("ending", ["q", signal.SIGINT, signal.SIGTERM])
def test_it_gives_the_terminal_back(programs, ending):
    with on_demand(programs, 5), contextlib.closing(Top(programs.folder / "run")) as top:
        top.read_until("waiting")
        assert termios.tcgetattr(top.its) != top.mode
        os.write(top.ours, b"q") if ending == "q" else top.process.send_signal(ending)
        top.read_until(re.escape(LEAVE))
        assert top.process.wait(PATIENCE) == (0 if ending == "q" else -ending)
        assert termios.tcgetattr(top.its) == top.mode


def test_into_a_pipe_it_prints_one_screen(training, everything):
    text = command("top", training).stdout
    assert re.search(r"stall.*log_metrics.*backward.*resident.*rank 0: finished", text, re.S)
    assert "\x1b" not in text
    assert re.search(r"rank 1: killed.*inside main > stuck", command("top", everything).stdout)


def test_it_shows_the_gpu(programs):
    programs.run(
        """
        ss.start("run")
        for _ in ss.steps(range(50)):
            time.sleep(0.02)
        """,
        **with_doubles(STEPSCOPE_SAMPLE_MS=20, CUDA_VISIBLE_DEVICES=0),
    )
    assert re.search(r"gpu0 \d+% busy", command("top", programs.folder / "run").stdout)


@pytest.mark.parametrize("name", ["top", "report"])
def test_escapes_and_markup_stay_text(programs, name):
    programs.run(
        """
        odd = "\\x1b[2J\\x9b\\r[red]x[/red]"
        ss.start("run")
        for number in ss.steps(range(30), name=odd):
            with ss.scope(odd):
                ss.metric(odd, 1, odd)
                ss.work(1, odd)
                time.sleep(0.2 if number == 20 else 0.001)
        with ss.scope(odd):
            os._exit(1)
        """,
        status=1,
    )
    text = command(name, programs.folder / "run", COLUMNS="120").stdout
    assert all(line.isprintable() for line in text.split("\n"))
    assert text.count("\\x1b[2J\\x9b\\r[red]x[/red]") >= 4

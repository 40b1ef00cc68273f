"""The short ways to a result: a notebook's cell, Markdown, and `why` with no step."""

import json
import os
import re
import shlex

import pytest
from jupyter_client.manager import KernelManager

import stepscope as ss
from stepscope import cli
from support import PATIENCE, command

STALLS = """
ss.start("run")
for number in ss.steps(range(40), name="train"):
    with ss.scope("```work"):
        time.sleep({0: 0.9, 25: 0.6}.get(number, 0.002))
"""
CELL = """%%stepscope
import time, torch
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for number in range(COUNT):
    model(torch.ones(4)).sum().backward()
    optimizer.step()
    time.sleep(0.02)
"""


def test_why_takes_the_slowest_step_after_the_warm_up(programs, path):
    programs.run(STALLS)
    for arguments in ([path], [f"{path}@1"], [next(path.glob("*.steps"))]):
        assert json.loads(command("why", *arguments, "--json").stdout)["step"] == 25


def test_markdown_is_the_first_screen_in_one_block(programs, path):
    programs.run(STALLS)
    lines = command("report", path, "--markdown").stdout.splitlines()
    assert (lines[2], lines[-1]) == ("````text", "````")
    assert any("stall" in line for line in lines)
    assert any("```work" in line for line in lines)
    assert "Processes" not in lines


def test_a_report_is_a_dict_that_displays_its_text(programs, path):
    programs.run(STALLS)
    report = ss.open(path).report()
    assert report["steps"][0]["count"] == 40
    assert f"{report!r}\n" == command("report", path, COLUMNS=os.environ.get("COLUMNS", "")).stdout


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_each_command_has_an_example_that_it_takes(name, monkeypatch):
    example = " ".join(command(name, "--help").stdout.partition("Example: stepscope")[2].split())
    monkeypatch.setattr(cli._COMMANDS[name][0], "run", lambda options: 7)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    assert cli.main(shlex.split(example)) == 7


def test_a_cell_is_recorded_in_a_real_kernel(tmp_path):
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel(cwd=tmp_path)
    client = manager.blocking_client()
    client.start_channels()

    def run(cell):
        shown = []
        reply = client.execute_interactive(cell, output_hook=shown.append, timeout=PATIENCE)
        texts = [each["content"].get("data", {}).get("text/plain", "") for each in shown]
        return reply["content"].get("ename"), "".join(texts)

    try:
        client.wait_for_ready(PATIENCE)
        run("%load_ext stepscope")
        for count in (30, 20):
            error, text = run(CELL.replace("COUNT", str(count)))
            assert (error, re.findall(r"train: (\d+) steps", text)) == (None, [str(count)])
            assert ".py:8 <module>" in text
        assert run("number") == (None, "19")
        error, text = run("%%stepscope\n1 / 0")
        assert error == "ZeroDivisionError"
        assert error in text
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert len(ss.open(tmp_path / "stepscope-runs/notebook").info()["attempts"]) == 3

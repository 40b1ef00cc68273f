"""No secret reaches a file or a report. tests/cpp/secrets_test.cpp has the forms that they take."""

import struct
import subprocess

import stepscope as ss
from support import command, report, rows

TOKEN = "hf_" + "FAKE" * 8
ARGUMENTS = ["--hf-token", "FAKEARG1", "--db=postgres://u:FAKEPW2@db/x", "log.password=FAKEPW3"]
ORDINARY = ["--tokenizer", "gpt2", "--max_tokens", "512"]
LEAKY = f"""
import stepscope as ss, os, subprocess, sys
ss.start(tags={{"api_key": "FAKETAG4", "config": {{"password": "FAKETAG5", "lr": 0.1}}}})
for _ in ss.steps(range(3)):
    with ss.scope("get https://h/a?sig=FAKESIG6", args={{"from": "{TOKEN}", "token": "the"}}):
        ss.event("login", secret="FAKEEVENT7")
if os.environ.get("KILL"):
    os.kill(os.getpid(), 9)
try:
    subprocess.run(["false", "--password", "FAKECHILD8"], check=True)
finally:
    given = sys.argv[2], os.environ["WANDB_API_KEY"]
    raise ConnectionError(f"cannot reach s3://b?sig=FAKEEXC9 with {{given}}" + "." * 5000)
"""


def everything_said_of(run, folder):
    said = [command("report", run, *options).stdout for options in ([], ["--json"])]
    said.append(command("top", run).stdout)
    assert command("report", run, "--html", folder / "page.html").returncode == 0
    for name in ("t.json", "t.pftrace", "t.speedscope.json", "t.folded", "t.prom"):
        assert command("export", run, "-o", folder / name).returncode == 0
    assert command("export", run, "--format=csv", "-o", folder).returncode == 0
    return "".join(said).encode() + b"".join(file.read_bytes() for file in folder.iterdir())


def test_nothing_secret_is_stored_or_shown(tmp_path, path):
    (tmp_path / "leaky.py").write_text(LEAKY)
    words = ["run", "-o", path, tmp_path / "leaky.py", *ARGUMENTS, *ORDINARY]
    result = command(*words, WANDB_API_KEY="FAKEENV10")
    assert (result.returncode, "FAKEEXC9" in result.stderr) == (1, True)  # Python's own traceback
    assert b"FAKE" not in b"".join(file.read_bytes() for file in path.iterdir())
    (tmp_path / "out").mkdir()
    assert b"FAKE" not in everything_said_of(path, tmp_path / "out")
    (process,) = report(path)["processes"]
    masked = ["--hf-token", "***", "--db=postgres://u:***@db/x", "log.password=***"]
    assert process["command"][2:] == masked + ORDINARY
    assert process["tags"] == {"api_key": "***", "config": {"password": "***", "lr": 0.1}}
    assert process["ending"]["message"].startswith("ConnectionError: cannot reach s3://b?sig=*** ")
    args = [own for name, own in rows(ss.open(path).scopes(), "name", "args") if "get " in name]
    assert args == ['{"from":"***","token":"the"}'] * 3


def test_a_killed_process_leaves_no_argument_in_its_journal_or_tail(programs, path, journals):
    (programs.folder / "leaky.py").write_text(LEAKY)
    source = f"os.execv(sys.executable, [sys.executable, 'leaky.py', *{ARGUMENTS}])"
    programs.run(source, prelude="import os, sys\n", status=-9, KILL=1, STEPSCOPE_RECORD=path)
    (journal,) = journals.iterdir()
    assert not any(secret in journal.read_bytes() for secret in (b"FAKEARG", b"FAKEPW", b"FAKETAG"))
    assert ss.open(path).steps().num_rows == 3
    assert b"FAKE" not in b"".join(file.read_bytes() for file in path.iterdir())


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def rewrite(capture, replacements):
    data = capture.read_bytes()
    for old, new in replacements.items():
        assert (old in data, len(old)) == (True, len(new))
        data = data.replace(old, new)
    data, at = bytearray(data), 32
    while at < len(data):
        end = at + 64 + struct.unpack_from("<I", data, at + 8)[0]
        struct.pack_into("<I", data, at + 12, crc32c(data[at + 64 : end]))
        struct.pack_into("<I", data, at + 60, crc32c(data[at : at + 60]))
        at = end
    capture.write_bytes(data)


def test_a_capture_that_was_recorded_unmasked_is_masked_as_it_is_read(tmp_path, path):
    source = """
import stepscope as ss, sys
ss.start(tags={"harmless": "FAKETAG"})
for _ in ss.steps(range(3)):
    with ss.scope("get", args={"harmless": "FAKEARGS"}):
        ss.event("login", harmless="FAKEEVENT")
raise ValueError(f"refused {sys.argv[2]}")
"""
    (tmp_path / "old.py").write_text(source)
    command("run", "-o", path, tmp_path / "old.py", "--harmless", "FAKEWORD")
    (capture,) = path.iterdir()
    rewrite(capture, {b"harmless": b"password", b"masked": b"spared"})
    (tmp_path / "out").mkdir()
    assert b"FAKE" not in everything_said_of(path, tmp_path / "out")
    assert report(path)["processes"][0]["ending"]["message"] == "ValueError: refused ***"
    assert rows(ss.open(path).events(), "args") == ['{"password":"***"}'] * 3


def test_the_default_folder_stays_out_of_git(programs):
    def untracked():
        words = ["git", "ls-files", "--others", "--exclude-standard"]
        return subprocess.check_output(words, cwd=programs.folder, text=True).split()

    subprocess.run(["git", "init", "--quiet"], cwd=programs.folder, check=True)
    programs.run("ss.start()\nss.mark_step()")
    assert list(programs.folder.glob("stepscope-runs/program1/*.steps"))
    assert untracked() == ["program1.py"]
    (programs.folder / "stepscope-runs" / ".gitignore").write_text("")
    programs.run("ss.start()\nss.mark_step()")
    assert len(untracked()) == 5  # the user's choice stands

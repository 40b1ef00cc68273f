"""`report --html`, and a run in a notebook."""

import pytest

import stepscope as ss
from support import command
from viewer_support import Viewer


def write_page(run, folder):
    result = command("report", run, "--html", folder / "report.html")
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return folder / "report.html"


def test_the_file_has_the_overview_and_the_notable_steps(browser, training, tmp_path):
    with Viewer(browser, write_page(training, tmp_path).as_uri(), offline=True) as viewer:
        assert viewer.click(".finding:has-text('log_metrics')").pinned in ("train 40", "train 140")
        assert "log_metrics" in viewer.text("#why summary")
        assert "backward" in [row[0] for row in viewer.table("#tree")]
        assert "900" in viewer.press("0").tooltip("#plots", 100.5 / 200, 30)
        held = viewer.page.locator("#why .link").all_inner_texts()
        assert {"40", "140"} < set(held)
        said = [viewer.click(f"#why .link >> nth={n}").text("#why") for n in range(len(held))]
        assert any("It is not slow" in text for text in said)
        other = next(number for number in range(60, 90) if str(number) not in held)
        assert (
            viewer.click_at("#strip", (other + 0.5) / 200, 120).text("#why-title")
            == "Not in this file"
        )
        viewer.page.select_option("#name", label="eval")
        assert viewer.pinned.startswith("eval")


def test_the_file_stays_under_five_megabytes(browser, programs):
    for rank in range(3):
        programs.run(
            """
            import random
            ss.start("run")
            for name in "abcd":
                for number in ss.steps(range(1500), name=name):
                    for index in range(60):
                        ss.metric(f"metric {index}", random.random())
                    for index in range(4000 if number % 300 == 7 else 1):
                        with ss.scope(f"<{index}>" + "é" * 300, args={"n": number}):
                            pass
            """,
            RANK=rank,
            STEPSCOPE_ATTEMPT="one",
            STEPSCOPE_BUFFER_MB=64,
        )
    page = write_page(programs.folder / "run", programs.folder)
    assert 2_000_000 < page.stat().st_size <= 5_000_000
    with Viewer(browser, page.as_uri()) as viewer:
        assert "typically" in viewer.text("#why-title")


def test_a_run_shows_itself_in_a_notebook(browser, training, tmp_path):
    frame = ss.open(training)._repr_html_()
    assert len(frame) < 1_500_000
    (tmp_path / "notebook.html").write_text(f"<body aria-busy=false>{frame}{frame}")
    with Viewer(browser, (tmp_path / "notebook.html").as_uri()) as viewer:
        inner = viewer.page.frame_locator("iframe >> nth=1")
        inner.locator(".finding:has-text('log_metrics')").click()
        inner.locator("#why summary:has-text('log_metrics')").first.wait_for()


@pytest.mark.parametrize(
    ("options", "reason"),
    [(["--html", "/no/such/folder/a.html"], "cannot write"), (["--html=a", "--last=1s"], "--last")],
)
def test_bad_usage_gets_one_line(training, options, reason):
    result = command("report", training, *options)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert reason in result.stderr

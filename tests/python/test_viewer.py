"""The real page, in Chromium."""

import re

import pytest

from support import command
from viewer_support import GUTTER, Viewer, advance, on_demand, serving

HOSTILE = ["<img src=x onerror=alert(1)>", "</script><script>alert(1)</script>", "<!--<script>"]


@pytest.fixture(scope="module")
def url(training):
    with serving(training) as address:
        yield address


@pytest.fixture
def viewer(browser, url):
    with Viewer(browser, url) as opened:
        yield opened


def test_it_starts_from_the_answer_and_a_finding_leads_to_its_steps(viewer):
    assert re.search(r"stall.*log_metrics", viewer.text(".finding:has-text('log_metrics')"), re.S)
    viewer.press("Home").click(".finding:has-text('log_metrics')")
    assert viewer.pinned in ("train 40", "train 140")
    first, last = map(int, viewer.address["view"].split(".."))
    assert 0 < first <= 40 < 140 <= last < 199
    assert "outside any scope" in viewer.text("#why")
    assert viewer.table("#why table")[0][0] == "(untracked)"
    assert "log_metrics" in viewer.text("#why summary")
    assert "<module>" in viewer.click("#why summary").text("#why details[open] pre")


def test_a_click_pins_a_step_a_drag_selects_and_keys_move(viewer):
    assert viewer.click_at("#strip", 100.5 / 200, 120).pinned == "train 100"
    assert viewer.press("ArrowRight", "ArrowRight", "ArrowLeft").pinned == "train 101"
    assert viewer.press("Shift+ArrowRight", "Shift+ArrowLeft").address["steps"] == "100..102"
    viewer.drag(viewer.point("#strip", 59.5 / 200, 120), viewer.point("#strip", 30.5 / 200, 120))
    assert viewer.address["steps"] == "30..59"
    assert "30 steps" in viewer.text("#why")
    assert {row[0]: row[2] for row in viewer.table("#tree")}["attention"] == "60"
    assert viewer.click("#why >> text=Slowest").pinned == "train 40"
    assert viewer.press("End", "ArrowRight").pinned == "train 199"
    assert viewer.press("g", "7", "Enter").pinned == "train 7"
    assert "written like" in viewer.press("g", "x", "Enter").text("#notice")


def test_one_key_walks_through_the_slow_steps(viewer):
    viewer.press("Home")
    seen = []
    while "train 140" not in seen:
        seen.append(viewer.press("n").pinned)
        assert len(seen) < 100
    assert "train 40" in seen
    assert viewer.press("N").pinned == seen[-2]


def test_the_strip_zooms_and_pans(viewer):
    viewer.press("g", "1", "0", "0", "Enter", "+")
    assert viewer.address["view"] == "50..149"
    assert viewer.press("]").address["view"] == "75..174"
    assert viewer.click_at("#strip", 0.005, 120).pinned == "train 75"
    assert "view" not in viewer.press("0").address
    viewer.page.mouse.move(*viewer.point("#strip", 0.999, 120))
    viewer.page.keyboard.down("Control")
    viewer.page.mouse.wheel(0, -100)
    viewer.page.wait_for_url(re.compile(r"view=\d+\.\.199"))


def test_plots_share_the_axis_and_have_units(viewer):
    assert re.fullmatch(r"loss\s+value\s+900", viewer.tooltip("#plots", 100.5 / 200, 30))
    assert "0.5 tok/s" in viewer.tooltip("#plots", 0.3, 84)
    assert re.search(r"rss_bytes.*\d MB", viewer.tooltip("#plots", 0.3, 138), re.S)
    x = GUTTER + round(0.3 * (len(line := viewer.colours("#strip", 2)) - GUTTER))
    assert any(colour[3] > 150 for colour in line[x - 1 : x + 2]), "the strip has no cursor"
    assert viewer.click_at("#plots", 20.5 / 200, 30).pinned == "train 20"
    count = int(viewer.text("#more-plots").split()[1])
    assert viewer.click("#more-plots").page.locator("#plots").bounding_box()["height"] == 54 * count


def test_the_timeline_zooms_pans_finds_and_explains(browser, url):
    with Viewer(browser, url + "#steps=20") as viewer:
        viewer.page.fill("#find", "ATTEN")
        assert viewer.text("#matches") == "2 found"
        viewer.page.press("#find", "Enter")
        first = viewer.address["time"]
        assert viewer.tooltip("#timeline", 0.5, 90, 0).startswith("attention")
        assert re.match(
            r"forward.*peak memory.*batch\s+32", viewer.tooltip("#timeline", 0.5, 70, 0), re.S
        )
        viewer.page.press("#find", "Enter")
        second = viewer.address["time"]
        assert start_of(second) > start_of(first)
        viewer.drag(viewer.point("#timeline", 0.2, 90, 0), viewer.point("#timeline", 0.6, 90, 0))
        assert start_of(viewer.address["time"]) < start_of(second)
        assert "time" not in viewer.press("Escape", "f").address
        middle = viewer.press("w", "w").address["time"]
        assert start_of(viewer.press("d").address["time"]) > start_of(middle) > 0


def start_of(time):
    return int(time.split("..")[0])


def test_the_tree_sorts_and_its_flame_graph_opens(browser, url):
    with Viewer(browser, url + "#steps=20..29") as viewer:
        names = [row[0] for row in viewer.click("#sort-name").table("#tree")]
        assert names[names.index("backward") :][:5] == [
            "backward",
            "data",
            "forward",
            "attention",
            "embed",
        ]
        assert viewer.click("#sort-calls").table("#tree")[0][:3:2] == ["forward/attention", "20"]
        assert "peak memory" in viewer.text("#tree thead")
        assert viewer.tooltip("#flame", 0.01, 10, 0).startswith("MainThread")
        name = viewer.tooltip("#flame", 0.01, 30, 0).split()[0]
        assert name in ("forward", "backward")
        assert (
            viewer.click_at("#flame", 0.01, 30, 0).tooltip("#flame", 0.99, 10, 0).startswith(name)
        )


def test_the_address_holds_what_is_shown(browser, viewer):
    viewer.click_at("#strip", 0.5025, 120).press("+", "w", "t", "/", "b", "Escape")
    with Viewer(browser, viewer.page.evaluate("location.href")) as again:
        assert again.address == viewer.address
        assert set(again.address) == {"name", "steps", "view", "time", "find", "theme"}
        assert (again.pinned, again.text("#matches")) == ("train 100", viewer.text("#matches"))
    viewer.page.select_option("#name", label="eval")
    assert viewer.press("End").pinned == "eval 1"
    viewer.page.evaluate("location.hash = 'name=train&steps=7'")
    viewer.wait_for("#timeline-title", "train 7")


def test_a_wrong_address_still_shows_the_run(browser, url):
    with Viewer(
        browser, url + "#rank=x&attempt=9&name=no&steps=a..b&view=9e99..&time=5..1&theme=x"
    ) as viewer:
        assert viewer.pinned.startswith("train ")


def test_themes_and_help(browser, url):
    with Viewer(browser, url, color_scheme="dark") as viewer:
        read = "getComputedStyle(document.body).backgroundColor"
        assert viewer.page.evaluate(read) == "rgb(15, 18, 23)"
        assert viewer.press("t").page.evaluate(read) == "rgb(243, 244, 246)"
        assert "slow step" in viewer.press("?").text("#help")
        assert not viewer.press("Escape").page.is_visible("#help")
        viewer.click("#text-report summary").wait_for("#text-report pre", "train: 200 steps")


def test_one_slow_step_among_a_million_stays_visible(browser, programs):
    programs.run(
        """
        ss.start("run")
        for number in range(1_000_000):
            with ss.step():
                if number == 654_321:
                    with ss.scope("stuck"):
                        time.sleep(1)
        """,
        STEPSCOPE_BUFFER_MB=256,
    )
    with serving(programs.folder / "run") as url, Viewer(browser, url + "#steps=0") as viewer:
        line = viewer.press("y").colours("#strip", 75)[GUTTER:]
        solid = [
            x / len(line) for x, colour in enumerate(line) if colour == (0x56, 0xB4, 0xE9, 255)
        ]
        assert solid == [pytest.approx(0.654, abs=0.003)] * len(solid) != []
        assert viewer.click_at("#strip", 0.655, 100).pinned == "step 654321"
        assert "in stuck" in viewer.text("#why")
        sizes = viewer.page.evaluate(
            "performance.getEntriesByType('resource').map(e => e.decodedBodySize)"
        )
        assert 0 < max(sizes) < 200_000


def test_the_heat_map_shows_the_late_rank_and_opens_it(browser, programs):
    for rank in range(3):
        programs.run(
            """
            late = os.environ["RANK"] == "2"
            ss.start("run")
            for number in ss.steps(range(40)):
                with ss.scope("work"):
                    time.sleep(0.022 if late else 0.002)
                with ss.scope("all_reduce", "collective"):
                    time.sleep(0 if late else 0.02)
            """,
            RANK=rank,
            STEPSCOPE_ATTEMPT="one",
        )
    with serving(programs.folder / "run") as url, Viewer(browser, url + "#rank=0") as viewer:
        late, even = (viewer.colours("#heat", 27 + 16 * rank)[GUTTER:] for rank in (2, 1))
        orange = (0xD5, 0x5E, 0, 255)
        assert late.count(orange) > 0.7 * len(late) > even.count(orange)
        assert re.match(r"rank 2.*own work", viewer.tooltip("#heat", 0.5125, 59), re.S)
        assert viewer.click_at("#heat", 0.5125, 59).pinned == "step 20 on rank 2"
        assert viewer.press(",").pinned == "step 20 on rank 1"
        viewer.page.fill("#rank", "7")
        assert viewer.press("Enter").text("#notice") == "There is no rank 7."


def test_it_follows_a_live_run_until_it_is_killed_and_restarted(browser, programs):
    with (
        on_demand(programs, 50) as program,
        serving(programs.folder / "run") as url,
        Viewer(browser, url) as viewer,
    ):
        assert (viewer.text("#state"), viewer.pinned) == ("running", "train 49")
        advance(program, 25)
        viewer.wait_for("#timeline-title", "train 74")
        viewer.click("#pause")
        advance(program, 25)
        viewer.page.wait_for_timeout(2500)
        assert viewer.pinned == "train 74"
        viewer.press("p").wait_for("#timeline-title", "train 99")
        program.kill()
        viewer.wait_for("#state", "killed")
        assert "in step train:100, inside waiting" in viewer.text("#alert")
        viewer.wait_for("#why", "It never finished")
        assert re.match(r"waiting\s+still open", viewer.tooltip("#timeline", 0.9, 70, 0))
        with on_demand(programs, 5):
            viewer.wait_for("#timeline-title", "train 4")


@pytest.mark.parametrize("source", ["pass", "with ss.scope('setup'): time.sleep(0.01)"])
def test_a_run_without_steps(browser, programs, source):
    programs.run(f"ss.start('run')\n{source}")
    assert (
        command("report", programs.folder / "run", "--html", programs.folder / "a.html").returncode
        == 0
    )
    with serving(programs.folder / "run") as url:
        for address in (url, (programs.folder / "a.html").as_uri()):
            with Viewer(browser, address) as viewer:
                viewer.press("n", "ArrowRight", "End", "+", "z", "w", "j", ".").click_at(
                    "#strip", 0.5, 20
                )
                assert viewer.text("#why-title") == "No steps"
                assert [row[0] for row in viewer.table("#tree")] == ["setup"] * (source != "pass")


def test_users_text_stays_text(browser, programs):
    programs.run(
        f"""
        names = {HOSTILE}
        ss.start(names[0], tags={{names[1]: names[0]}})
        for number in ss.steps(range(30), name=names[1]):
            for name in names:
                with ss.scope(name, name, args={{name: name}}):
                    ss.metric(name, 1, name)
                    time.sleep(0.3 if number == 20 and name == names[0] else 0.001)
        raise ValueError(names[0])
        """,
        status=1,
    )
    run = programs.folder / HOSTILE[0]
    assert command("report", run, "--html", programs.folder / "a.html").returncode == 0
    with serving(run) as url:
        for address in (url, (programs.folder / "a.html").as_uri()):
            with Viewer(browser, address) as viewer:
                viewer.click(".finding:has-text('stall')")
                for place in ("#title", "#alert", "#findings", "#legend", "#why", "#tree"):
                    assert HOSTILE[0] in viewer.text(place)
                assert viewer.pinned == f"{HOSTILE[1]} 20"
                assert HOSTILE[0] in viewer.tooltip("#timeline", 0.5, 70, 0)
                assert viewer.page.locator("img, main script").count() == 0


def test_every_odd_thing_can_be_shown(browser, everything):
    with (
        serving(everything) as url,
        Viewer(browser, url + "#plots=all&rank=0&name=train&steps=0") as viewer,
    ):
        for number in range(1, 12):
            assert viewer.press("ArrowRight").pinned == f"train {number} on rank 0"
        assert "never finished" in viewer.press(".", "End").text("#why")
        viewer.page.select_option("#name", label="request")
        assert viewer.press("End").pinned == "request 2 on rank 1"

"""Who is answered, and whether the answers are the reader's."""

import contextlib
import http.client
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode, urlsplit

import pytest

import stepscope as ss
from support import command, rows, strict_json, with_doubles
from viewer_support import Viewer, serving


@pytest.fixture(scope="module")
def url(training):
    with serving(training, "--allow-host=Proxy.test") as address:
        yield address


def get(url, path=None, **headers):
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request("GET", path or parts.path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


def ask(url, what, **fields):
    query = urlencode({"attempt": 1, "rank": 0, "name": "train"} | fields)
    response = get(url, f"{urlsplit(url).path}api/{what}?{query}")
    assert response.status == 200, response.body
    return strict_json(response.body)


def lanes(timeline):
    return {
        lane["name"]: [timeline["labels"][each[2]][0] for row in lane["rows"] for each in row]
        for lane in timeline["lanes"]
    }


def test_it_needs_the_token_and_a_known_host(url, training):
    token = urlsplit(url).path
    assert urlsplit(url).hostname == "127.0.0.1"
    for path in ("/", "/api/overview", "/main.js", token[:-2] + "/", "/x" + token[1:]):
        assert get(url, path).status == 403
    for host in ("localhost:9000", "[::1]:1", "proxy.test"):
        assert get(url, Host=host).status == 200
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "", "["):
        assert get(url, Host=host).status == 403
    with serving(training) as other:
        assert urlsplit(other).path != token


def test_it_serves_only_its_own_assets(url):
    token = urlsplit(url).path
    for path in ("../_server.py", "%2e%2e/_server.py", "assets/main.js", "api/", "api/_dumps"):
        assert get(url, token + path).status == 404
    assert "default-src 'none'" in get(url).headers["Content-Security-Policy"]


def test_a_bad_question_gets_its_reason(url):
    for query, reason in (("attempt=1&rank=5", b"no rank 5"), ("attempt=x", b"whole number")):
        response = get(url, f"{urlsplit(url).path}api/strip?{query}")
        assert (response.status, reason in response.body) == (400, True)
    for what in ("strip", "plots", "heat", "selection", "timeline", "tree"):
        for first, end in ((10**18, 5), (199, 10**18), (-3, 0)):
            ask(url, what, first=first, end=end, pixels=0, series="0,9999", until=-1)


@pytest.mark.parametrize("strips_prefix", [True, False])
def test_it_works_under_a_proxys_prefix(browser, url, strips_prefix):
    prefix = "/user/me/proxy/8321"

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(prefix):
                return self.send_error(404)
            response = get(url, self.path[len(prefix) * strips_prefix :], Host=self.headers["Host"])
            self.send_response_only(response.status)
            for header in response.getheaders():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(response.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        outer = f"http://localhost:{proxy.server_port}{prefix}{urlsplit(url).path[:-1]}#steps=7"
        with Viewer(browser, outer) as viewer:
            assert viewer.pinned == "train 7"
        proxy.shutdown()


def test_bad_input_gets_one_line(training, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            "cannot listen": [training, "--port", taken.getsockname()[1]],
            "not a port": [training, "--port=70000"],
            "no captures": [tmp_path],
            "no rank 3": [training, "--ranks=3"],
        }
        for reason, words in cases.items():
            result = command("view", *words)
            assert (result.returncode, result.stderr.count("\n"), result.stdout) == (2, 1, "")
            assert reason in result.stderr


def test_its_numbers_are_those_of_the_tables_and_of_why(url, training):
    steps = ss.open(training).steps(steps="train:0-97")
    walls = [
        a + b for a, b in zip(rows(steps, "duration_ns"), rows(steps, "gap_ns")[1:], strict=False)
    ][:96]
    strip = ask(url, "strip", first=0, end=96, pixels=6)
    groups = [walls[first : first + 16] for first in range(0, 96, 16)]
    assert strip["peak_ns"] == pytest.approx([max(group) for group in groups], rel=1e-5)
    means = [sum(times) for times in zip(*filter(None, strip["mean_ns"]), strict=True)]
    assert means == pytest.approx([sum(group) / 16 for group in groups], rel=1e-5)

    shown = ask(url, "selection", first=40, end=41)["why"]
    printed = strict_json(command("why", training, "train:40", "--json").stdout)
    for key in ("wall_ns", "typical_ns", "slower_steps", "lines", "metrics", "machine"):
        assert shown[key] == printed[key]
    assert sorted(shown["scopes"], key=str) == sorted(printed["scopes"], key=str)


def test_the_timeline_has_threads_tasks_spans_and_events(url):
    shown = lanes(ask(url, "timeline", first=10, end=11, pixels=20_000))
    assert (shown["steps"], shown["helper"], shown["spans"]) == (["train 10"], ["help"], ["upload"])
    assert {"forward", "attention", "saved"} < set(shown["MainThread"])
    assert [names for lane, names in shown.items() if "task" in lane] == [["fetch"]]
    assert any(
        "log_metrics" in line
        for line in lanes(ask(url, "timeline", first=40, end=41))["sampled lines"]
    )


def test_narrow_scopes_are_joined_and_still_counted(url):
    timeline = ask(url, "timeline", first=0, end=200, pixels=20, find="embed")
    slices = [
        each
        for lane in timeline["lanes"]
        if lane["name"] == "MainThread"
        for each in lane["rows"][1]
    ]
    assert len(slices) < 80
    assert sum(each[3] for each in slices if timeline["labels"][each[2]][0] == "embed") == 200


def test_the_timeline_has_workers_operators_and_scopes_that_outlast_it(programs):
    programs.run(
        """
        import multiprocessing, torch

        def load():
            with ss.scope("decode"):
                pass

        ss.start("run")
        with ss.scope("epoch"):
            ss.trace_operators(3)
            for number in ss.steps(range(12)):
                torch.ones(4).sum()
                worker = multiprocessing.get_context("fork").Process(target=load)
                worker.start()
                worker.join()
                ss.flush()
        """
    )
    run = ss.open(programs.folder / "run")
    traced = max(
        number for number, name in rows(run.operators(), "step", "name") if name == "aten::sum"
    )
    with serving(programs.folder / "run") as url:
        timeline = ask(url, "timeline", name="step", first=traced, end=traced + 1, pixels=20_000)
    shown = lanes(timeline)
    assert any("aten::sum" in names for lane, names in shown.items() if lane.endswith("operators"))
    assert [names for lane, names in shown.items() if lane.startswith("worker")] == [["decode"]]
    (epoch,) = next(lane for lane in timeline["lanes"] if lane["name"] == "MainThread")["rows"][0]
    assert (epoch[1], epoch[4]) == (dict(rows(run.scopes(), "name", "duration_ns"))["epoch"], 0)


def test_the_timeline_has_the_devices_streams(programs):
    source = """
        import cupy
        ss.start("run")
        cupy.driver.double_use_device(0)
        for _ in ss.steps(range(3), name="train"):
            with ss.scope("forward", device=True):
                cupy.launch(2)
            time.sleep(0.05)
        """
    programs.run(source, **with_doubles())
    with serving(programs.folder / "run") as url:
        shown = lanes(ask(url, "timeline"))
    assert [names for lane, names in shown.items() if lane.startswith("GPU 0")] == [["forward"] * 3]

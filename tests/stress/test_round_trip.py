"""What is recorded is what is read, whatever the threads and the nesting."""

import json
import threading
import time

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import stepscope as ss
from sizes import size
from support import rows

names = st.text(st.characters(codec="utf-8"), max_size=6) | st.sampled_from("abc")
leaves = (
    st.tuples(st.just("event"), names, st.integers())
    | st.tuples(st.just("metric"), st.sampled_from("xyz"), st.floats(allow_nan=False))
    | st.tuples(st.sampled_from(["flush", "yield"]), st.none(), st.none())
)
bodies = st.recursive(
    st.lists(leaves, max_size=2),
    lambda inner: st.lists(leaves | st.tuples(st.just("scope"), names, inner), max_size=4),
)
threads = st.lists(st.lists(bodies, min_size=1, max_size=4), min_size=1, max_size=5)


class Player(threading.Thread):
    def __init__(self, name, steps, gate):
        super().__init__(name=name)
        self.steps, self.gate = steps, gate
        self.scopes, self.events, self.values = [], [], {}

    def run(self):
        self.gate.wait()
        for number, body in enumerate(self.steps):
            with ss.step(name=self.name):
                self.play(body, number, ())

    def play(self, body, step, path):
        for action, name, content in body:
            if action == "scope":
                self.scopes.append((step, (*path, name)))
                with ss.scope(name):
                    self.play(content, step, (*path, name))
            elif action == "event":
                self.events.append((step, name, {"number": content}))
                ss.event(name, number=content)
            elif action == "metric":
                self.values[step, name] = content
                ss.metric(name, content)
            elif action == "flush":
                ss.flush()
            else:
                time.sleep(0)

    def assert_is_in(self, run):
        own = {"steps": f"{self.name}:"}
        assert rows(run.steps(**own), "step") == list(range(len(self.steps)))
        known, scopes = {}, []
        for row in run.scopes(**own).to_pylist():
            parent = known.get(row["parent_id"], {"path": ()})
            known[row["id"]] = row | {"path": (*parent["path"], row["name"])}
            scopes.append((row["step"], known[row["id"]]["path"]))
            assert row["thread"] == self.name
            if parent["path"]:
                assert row["start_ns"] >= parent["start_ns"]
                assert row["start_ns"] + row["duration_ns"] <= (
                    parent["start_ns"] + parent["duration_ns"]
                )
                parent["self_ns"] += row["duration_ns"]
        assert scopes == self.scopes
        assert all(row["self_ns"] == row["duration_ns"] for row in known.values())
        events = rows(run.events(**own), "step", "name", "args")
        assert [(step, name, json.loads(args)) for step, name, args in events] == self.events
        values = rows(run.metrics(**own), "step", "name", "value")
        assert {(step, name): value for step, name, value in values} == self.values


@settings(
    max_examples=size(50, 2000),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(threads)
def test_each_thread_reads_back_its_own_program(tmp_path_factory, programs_of_threads):
    gate = threading.Barrier(len(programs_of_threads))
    players = [Player(f"t{n}", steps, gate) for n, steps in enumerate(programs_of_threads)]
    with ss.start(tmp_path_factory.mktemp("run")) as recording:
        for player in players:
            player.start()
        for player in players:
            player.join()
    run = ss.open(recording.path)
    for player in players:
        player.assert_is_in(run)

"""A loop that repeats its calls is recorded with less work, and exactly as any other."""

import contextlib
import functools
import itertools
import random
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import stepscope as ss
from stepscope import _record
from support import rows


class Model(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, width), nn.Linear(width, 4))
        self.meanwhile = None

    def forward(self, batch):
        result = self.layers(batch)
        if self.meanwhile:
            self.meanwhile(result)
        return result


class Rows(torch.utils.data.IterableDataset):
    size, error = 2, None

    def __iter__(self):
        return self

    def __next__(self):
        if error := vars(self).pop("error", None):
            raise error
        return torch.ones(self.size, 4)


def fail(*_):
    raise KeyError


class Job:
    """A usual step, and each way to depart from it, which may begin after any of its calls."""

    def __init__(self, kind):
        torch.manual_seed(0)
        self.kind, self.rows = kind, Rows()
        self.model, self.other, self.criterion = Model(), Model(), nn.MSELoss()
        self.optimizer, self.second = (
            torch.optim.SGD(model.parameters(), 1e-8) for model in (self.model, self.other)
        )
        self.scaler = torch.amp.GradScaler("cpu", enabled=kind == "scaled")
        self.batch, self.loss, self.iterators = torch.ones(2, 4), None, []
        self.new_epoch()

    def calls(self):
        if self.kind == "two optimizers":
            return [self.forward, self.backward, self.update, self.other_round, self.second.step]
        if self.kind == "adversarial":
            rounds = [self.other_round, self.second.step, self.forward, self.backward]
            return [self.fetch, *rounds, self.update]
        one_round = [self.fetch] * (self.kind != "no loader") + [self.forward, self.backward]
        return [*one_round * (3 if self.kind == "accumulating" else 1), self.update]

    def fetch(self):
        self.batch = next(self.batches)

    def forward(self):
        self.loss = self.criterion(self.model(self.batch), self.batch)

    def backward(self):
        if self.loss is not None:
            self.scaler.scale(self.loss).backward()
        self.loss = None

    def update(self):
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def other_round(self):
        self.other(self.batch).sum().backward()

    def new_epoch(self):
        self.batches = self.keep(iter(DataLoader(self.rows, batch_size=None)))

    def keep(self, iterator):
        """Else the next may have its address in one run and not in the other."""
        self.iterators.append(iterator)
        return iterator

    def evaluate(self):
        with torch.no_grad():
            self.model(self.batch)

    def validate(self):
        with torch.no_grad():
            for batch in self.keep(iter(DataLoader([self.batch] * 2, batch_size=None))):
                self.model(batch)

    def pass_again(self):
        self.model(self.batch).sum().backward()

    def pass_directly(self):
        self.other.forward(self.batch).sum().backward()

    def resize(self):
        self.rows.size = 7 - self.rows.size
        self.batch = torch.ones(self.rows.size, 4)

    def switch_mode(self):
        self.model.train(not self.model.training)

    def run_out(self):
        self.rows.error = StopIteration
        next(self.batches, None)
        self.new_epoch()

    def fail_in_fetch(self):
        self.rows.error = KeyError

    def inside_next_pass(self, action):
        def once(result):
            self.model.meanwhile = None
            action(result)

        self.model.meanwhile = once

    def fail_in_pass(self):
        self.inside_next_pass(fail)

    def fail_in_backward(self):
        self.inside_next_pass(lambda result: result.register_hook(fail))

    def backward_in_pass(self):
        self.inside_next_pass(lambda result: result.sum().backward(retain_graph=True))

    def fail_in_update(self):
        def once(*_):
            handle.remove()
            raise KeyError

        handle = self.second.register_step_pre_hook(once)
        self.second.step()

    def use_closure(self):
        self.second.step(self.other_round)

    def take_gradient(self):
        torch.autograd.grad(self.model(self.batch).sum(), [*self.model.parameters()])


KINDS = ["loader", "no loader", "accumulating", "two optimizers", "adversarial", "scaled"]
DEPARTURES = [
    *("fetch", "other_round", "new_epoch", "evaluate", "validate", "pass_again", "pass_directly"),
    *("resize", "switch_mode", "run_out", "fail_in_fetch", "fail_in_pass", "fail_in_backward"),
    *("backward_in_pass", "fail_in_update", "use_closure", "take_gradient"),
]


def recorded(path, program, follows):
    before = _record.acts_followed()
    with ss.start(path, auto=True):
        _record.listen_to_edges(None if follows else lambda *_: None)  # that sees every call
        program()
    assert (_record.acts_followed() > before) == follows
    run = ss.open(path)
    steps = run.steps().to_pylist()
    for name in {step["step_name"] for step in steps}:
        for a, b in itertools.pairwise(step for step in steps if step["step_name"] == name):
            assert a["start_ns"] + a["duration_ns"] <= b["start_ns"] + 1000
    columns = ("step_name", "step", "batch_samples", "model_flops", "backpropagated_loss")
    scopes = rows(run.scopes(), "step_name", "step", "name", "depth")
    return (
        [[step.get(name) for name in columns] for step in steps],
        [scope for scope in scopes if scope[2] != "gc" and "stepscope" not in scope[2]],
    )


def assert_alike(tmp_path, program):
    steps, scopes = recorded(tmp_path / "followed", program, follows=True)
    inferred_steps, inferred_scopes = recorded(tmp_path / "inferred", program, follows=False)
    assert steps == inferred_steps
    assert scopes == inferred_scopes
    return steps


def attempt(call):
    with contextlib.suppress(KeyError):
        call()


def train(job, steps):
    for call in job.calls() * steps:
        attempt(call)


@pytest.mark.parametrize("kind", KINDS)
def test_each_departure_after_each_call(tmp_path, kind):
    def program():
        job = Job(kind)
        for name in DEPARTURES:
            for at in range(len(job.calls())):
                train(job, 9)
                calls = job.calls()
                calls.insert(at, getattr(job, name))
                for call in calls:
                    attempt(call)

    assert len(assert_alike(tmp_path, program)) > 9 * 3 * len(DEPARTURES)


@pytest.mark.parametrize("kind", KINDS)
def test_departures_at_random_and_an_end_amid_a_step(tmp_path, kind):
    def program():
        job, chance = Job(kind), random.Random(kind)
        for call in (job.calls() * 600)[:-1]:
            attempt(call)
            while chance.random() < 0.015:
                attempt(getattr(job, chance.choice(DEPARTURES)))

    assert_alike(tmp_path, program)


def test_layers_that_are_frozen_later_are_counted_again(tmp_path):
    def program():
        job = Job("loader")
        train(job, 40)
        job.model.layers[0].requires_grad_(False)
        train(job, 40)

    steps = assert_alike(tmp_path, program)
    assert steps[-1][3] < steps[30][3]


def test_a_change_that_another_thread_finds_is_counted_too(tmp_path):
    def program():
        job = Job("loader")
        train(job, 70)
        job.model.layers[0].requires_grad_(False)
        thread = threading.Thread(target=job.evaluate)
        thread.start()
        thread.join()
        train(job, 10)

    steps = assert_alike(tmp_path, program)
    assert steps[-1][3] < steps[30][3]


def test_a_batch_can_be_swapped_after_its_update(tmp_path):
    def program():
        job = Job("loader")
        for _ in range(30):
            torch.utils.swap_tensors(job.batch, next(job.batches))
            job.forward(), job.backward(), job.update()

    assert len(assert_alike(tmp_path, program)) == 30


@pytest.mark.parametrize("in_thread", [False, True])
def test_a_batch_can_be_swapped_amid_accumulation(tmp_path, in_thread):
    def program():
        job = Job("loader")
        with ThreadPoolExecutor(1) as prefetcher:
            for micro_batch in range(60):
                swap = functools.partial(torch.utils.swap_tensors, job.batch, next(job.batches))
                prefetcher.submit(swap).result() if in_thread else swap()
                job.forward(), job.backward()
                if micro_batch % 2:
                    job.update()

    assert len(assert_alike(tmp_path, program)) == 30


def test_passes_that_lead_to_no_backward_pass(tmp_path):
    def program():
        job = Job("no loader")
        train(job, 14)
        for _ in range(14):
            job.forward(), job.update()
        train(job, 2)

    assert_alike(tmp_path, program)


def test_a_stop_at_the_edge_of_a_step_keeps_that_step(tmp_path):
    def stop_at_the_edge(frame, event, _):
        if event == "call" and frame.f_code.co_name == "before_step_end":
            sys.setprofile(None)
            ss.stop()

    def program():
        job = Job("loader")
        train(job, 25)
        _record.watch_frameworks(True, None)  # the allocators' counters are then due
        sys.setprofile(stop_at_the_edge)
        job.fetch()
        assert sys.getprofile() is None

    assert [step[2] for step in assert_alike(tmp_path, program)] == [2] * 25


def test_a_model_is_not_kept_nor_taken_for_the_next_at_its_address(tmp_path):
    def program():
        job = Job("no loader")
        for width in (4, 8, 16, 32):
            gone = weakref.ref(job.model)
            job.model = None
            assert gone() is None
            job.model = Model(width)
            train(job, 12)

    assert len({step[3] for step in assert_alike(tmp_path, program)}) == 4


@pytest.mark.parametrize("interrupt", [ss.mark_step, ss.stop])
def test_another_thread_ends_the_inference_amid_a_pass(tmp_path, interrupt):
    def from_a_thread(_):
        thread = threading.Thread(target=interrupt)
        thread.start()
        thread.join()

    def program():
        job = Job("loader")
        train(job, 28)
        job.inside_next_pass(from_a_thread)
        train(job, 5)

    assert [step[0] for step in assert_alike(tmp_path, program)].count("train") == 28

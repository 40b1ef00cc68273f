"""The rule that gives an unedited PyTorch loop its steps."""

import collections
import gc
import threading
import time
import warnings

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import stepscope as ss
from stepscope._auto import _model_state
from support import assert_tree_adds_up, report, rows

PHASES = ["data", "forward", "forward", "backward", "optimizer"]


class Job:
    def __init__(self, path):
        self.path = path
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Linear(8, 1))
        self.loss = nn.MSELoss()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.x, self.y = torch.randn(12, 4), torch.randn(12, 1)
        self.loader = DataLoader(TensorDataset(self.x, self.y), batch_size=2)
        ss.start(path, auto=True)

    def backward(self, x=None, y=None):
        x, y = (self.x, self.y) if x is None else (x, y)
        loss = self.loss(self.model(x), y)
        loss.backward()
        return loss

    def update(self, *batch):
        self.optimizer.zero_grad()
        self.backward(*batch)
        self.optimizer.step()

    def finish(self):
        """Each name's steps, as the names of their scopes."""
        ss.stop()
        self.run = ss.open(self.path)
        self.rule = self.run.info()["processes"][0]["step_rule"]
        steps = collections.defaultdict(dict)
        for name, number, duration in rows(self.run.steps(), "step_name", "step", "duration_ns"):
            assert duration is not None
            assert number == len(steps[name])
            steps[name][number] = []
        for name, number, scope in rows(self.run.scopes(), "step_name", "step", "name"):
            if name is not None and scope != "gc":
                steps[name][number].append(scope)
        return {name: list(found.values()) for name, found in steps.items()}


@pytest.fixture
def job(path):
    return Job(path)


def test_a_step_runs_from_one_fetch_to_the_next(job):
    for _ in range(2):
        for batch in job.loader:
            job.update(*batch)
    epoch = [["data", *PHASES]] + [PHASES] * 5  # the first also makes the iterator
    assert job.finish() == {"train": epoch * 2}
    assert job.rule == "optimizer"
    assert_tree_adds_up(job.run)


def test_a_loop_without_a_loader_has_a_step_for_each_update(job):
    for _ in range(7):
        job.update()
    assert job.finish() == {"train": [PHASES[1:]] * 7}


@pytest.mark.parametrize("with_loader", [True, False])
def test_accumulation_makes_one_step(job, with_loader):
    for index, batch in enumerate(job.loader if with_loader else [()] * 6):
        job.backward(*batch)
        if index % 3 == 2:
            job.optimizer.step()
            job.optimizer.zero_grad()
    steps = job.finish()["train"]
    assert [(s.count("backward"), s.count("optimizer")) for s in steps] == [(3, 1)] * 2


@pytest.mark.parametrize("with_loader", [True, False])
def test_a_gans_two_optimizers_make_one_step(job, with_loader):
    generator = nn.Linear(4, 4)
    other = torch.optim.Adam(generator.parameters())
    for _ in job.loader if with_loader else range(6):
        job.model(generator(job.x).detach()).mean().backward()
        job.optimizer.step()
        job.model(generator(job.x)).mean().backward()
        other.step()
    steps = job.finish()
    half = ["forward", "forward", "backward", "optimizer"]
    assert [[s for s in step if s != "data"] for step in steps["train"]] == [half * 2] * 6
    assert list(steps) == ["train"]


def test_a_generator_that_steps_now_and_then_adds_no_step(job):
    generator = nn.Linear(4, 4)
    other = torch.optim.Adam(generator.parameters())
    for index, batch in enumerate(job.loader):
        job.update(*batch)
        if index % 3 == 1:
            job.model(generator(job.x)).mean().backward()
            other.step()
    assert [step.count("optimizer") for step in job.finish()["train"]] == [1, 2, 1, 1, 2, 1]


def test_a_closure_is_one_step_and_not_the_optimizers_time(job):
    optimizer = torch.optim.LBFGS(job.model.parameters(), max_iter=4)
    calls = []

    def closure():
        optimizer.zero_grad()
        calls.append(job.backward())
        return calls[-1]

    for _ in range(3):
        optimizer.step(closure)
    steps = job.finish()["train"]
    assert len(steps) == 3
    assert sum(step.count("backward") for step in steps) == len(calls) > 3
    assert {depth for name, depth in rows(job.run.scopes(), "name", "depth") if name != "gc"} == {0}


def test_a_step_that_the_scaler_skips_counts(job):
    scaler = torch.amp.GradScaler("cpu")
    for index in range(5):
        job.optimizer.zero_grad()
        loss = job.model(job.x).mean() * (float("inf") if index in (0, 2) else 1)
        scaler.scale(loss).backward()
        scaler.step(job.optimizer)
        scaler.update()
    assert scaler.get_scale() == 2**14
    assert job.finish() == {"train": [["forward", "backward", "optimizer"]] * 5}


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("around_loop", [True, False])
def test_evaluation_between_epochs_has_its_own_steps(job, context, around_loop):
    for _ in range(2):
        for batch in job.loader:
            job.update(*batch)
        with context() if around_loop else torch.enable_grad():
            for x, y in job.loader:
                with context():
                    job.loss(job.model(x), y)
    steps = job.finish()
    assert steps["train"] == ([["data", *PHASES]] + [PHASES] * 5) * 2
    assert steps["eval"] == ([["data", *PHASES[:3]]] + [PHASES[:3]] * 5) * 2
    assert_tree_adds_up(job.run)


def test_evaluation_that_forgets_no_grad_is_known_by_its_mode(job):
    for batch in job.loader:
        job.update(*batch)
    job.model.eval()
    for x, _ in job.loader:
        job.model(x)
    assert {name: len(steps) for name, steps in job.finish().items()} == {"train": 6, "eval": 6}


def test_inference_has_a_step_for_each_forward_pass_on_each_thread(job):
    def serve():
        with torch.no_grad():
            for _ in range(4):
                job.model(job.x)

    serve()
    thread = threading.Thread(target=serve)
    thread.start()
    thread.join()
    assert job.finish() == {"eval": [["forward"]] * 8}
    assert job.rule == "inference"


def test_a_teachers_pass_nests_in_the_training_step(job):
    teacher = nn.Linear(4, 1)
    for x, _ in job.loader:
        with torch.no_grad():
            target = teacher(x)
        job.update(x, target)
    steps = job.finish()
    assert steps["eval"] == [["forward"]] * 6
    assert steps["train"][1:] == [PHASES] * 5


def test_a_stray_batch_is_no_step(job):
    job.model(next(iter(job.loader))[0])
    for batch in job.loader:
        job.update(*batch)
    next(iter(job.loader))
    assert sum(1 for _ in job.loader) == 6
    assert job.finish() == {"train": [["data", *PHASES]] + [PHASES] * 5}


def test_several_updates_on_one_batch_are_several_steps(job):
    batch = next(iter(job.loader))
    for _ in range(4):
        job.update(*batch)
    assert [step[-4:] for step in job.finish()["train"]] == [PHASES[1:]] * 4


def test_a_loop_that_fetches_ahead_keeps_its_passes_together(job):
    batches = iter(job.loader)
    x, y = next(batches)
    for _ in range(5):
        loss = job.loss(job.model(x), y)
        x, y = next(batches)
        loss.backward()
        job.optimizer.step()
    assert (
        job.finish()["train"][1:] == [["forward", "forward", "data", "backward", "optimizer"]] * 4
    )


def test_a_loader_on_another_thread_makes_no_steps(job):
    batches = []
    thread = threading.Thread(target=lambda: batches.extend(job.loader))
    thread.start()
    thread.join()
    for batch in batches:
        job.update(*batch)
    assert job.finish() == {"train": [PHASES[1:]] * 6}


def test_recomputed_activations_are_part_of_the_backward_pass(job):
    from torch.utils.checkpoint import checkpoint

    class Saving(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = job.model

        def forward(self, x):
            return checkpoint(self.inner, x, use_reentrant=True)

    model = Saving()
    for _ in range(3):
        model(job.x.requires_grad_()).sum().backward()
        job.optimizer.step()
    assert job.finish() == {"train": [["forward", "backward", "optimizer"]] * 3}


@pytest.mark.parametrize("style", ["steps", "step", "mark_step"])
def test_the_programs_own_steps_and_scopes_take_over(job, style):
    for batch in ss.steps(job.loader, "mine") if style == "steps" else job.loader:
        if style == "step":
            with ss.step(name="mine"), ss.scope("forward"):
                job.update(*batch)
        else:
            job.update(*batch)
        if style == "mark_step":
            ss.mark_step(name="mine")
    ss.stop()
    run = ss.open(job.path)
    finished = [name for name, ns in rows(run.steps(), "step_name", "duration_ns") if ns]
    assert finished == ["mine"] * 6
    expected = ["forward", "backward", "optimizer"] if style == "step" else PHASES
    assert [n for n in rows(run.scopes(steps=3), "name") if n != "gc"] == expected
    assert run.info()["processes"][0]["step_rule"] == "marks"


def test_an_optimizer_that_fails_does_not_swallow_the_steps_after_it(job):
    class Failing(torch.optim.SGD):
        def step(self):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        Failing(job.model.parameters()).step()
    for _ in range(3):
        job.update()
    assert [step[-4:] for step in job.finish()["train"]] == [PHASES[1:]] * 3


def test_tracing_a_model_does_not_take_the_probe_away(job):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.fx.symbolic_trace(job.model)
    with torch.no_grad():
        for model in (job.model, traced, job.model, traced):
            model(job.x)
    assert job.finish() == {"eval": [["forward"]] * 4}


def test_checkpoints_collections_and_the_loss_are_recorded(job, tmp_path):
    losses = []
    for batch in job.loader:
        job.optimizer.zero_grad()
        losses.append(job.backward(*batch).item())
        job.optimizer.step()
    for _ in job.loader:
        job.update()
        torch.save(job.model.state_dict(), tmp_path / "model.pt")
        gc.collect(1)
    job.finish()
    scopes = rows(job.run.scopes(steps=8), "name", "cat", "args")
    assert ("checkpoint", "checkpoint", None) in scopes
    assert ("gc", "gc", '{"generation":1}') in scopes
    assert rows(job.run.steps(), "backpropagated_loss")[:6] == losses


@pytest.mark.parametrize(("layers", "looks"), [(200, 0), (300, 2)])
def test_the_look_at_a_large_model_is_not_the_programs_time(tmp_path, layers, looks):
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(layers)))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    with ss.start(tmp_path / "run", auto=True):
        for _ in range(20):
            model(torch.ones(1, 2)).sum().backward()
            optimizer.step()
    scopes = rows(ss.open(tmp_path / "run").scopes(), "name", "cat")
    assert scopes.count(("stepscope", "idle")) == looks


def test_the_look_is_no_part_of_the_scope_or_the_line_that_it_falls_in(tmp_path, monkeypatch):
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(300)))
    monkeypatch.setattr(_model_state, "note_trained", lambda *_: time.sleep(1))
    with ss.start(tmp_path / "run", auto=True):
        for _ in ss.steps(range(20)):
            with ss.scope("collect", cat="data"):
                model(torch.ones(1, 2))
    run = ss.open(tmp_path / "run")
    ours = sum(ns for name, ns in rows(run.scopes(), "name", "duration_ns") if name == "stepscope")
    rest = sum(rows(run.steps(), "duration_ns")) - ours
    assert ours >= 2e9
    assert sum(found["cost_ns"] for found in run.findings()) < rest + ours / 4
    assert sum(rows(run.lines(), "duration_ns")) < rest + ours / 2
    assert report(tmp_path / "run")["overhead"]["estimate_ns"] > 0.99 * ours


def test_a_recording_without_auto_gets_none_of_it(job, tmp_path):
    job.update()
    ss.start(tmp_path / "plain")
    job.update()
    gc.collect(0)
    ss.stop()
    plain = ss.open(tmp_path / "plain")
    assert (plain.scopes().num_rows, plain.steps().num_rows) == (0, 0)
    assert not plain.info()["processes"][0]["auto"]
    assert ss.open(job.path).steps().num_rows == 1


BY_HAND = """
import torch
ss.start("run", auto=True)
model, x = torch.nn.Linear(4, 1), torch.randn(8, 4)
w = torch.randn(4, requires_grad=True)
for index in range(12):
"""


@pytest.mark.parametrize(
    ("body", "passes", "rule"),
    [
        (
            """
    model(x).sum().backward()
    with torch.no_grad():
        for p in model.parameters():
            p -= 0.1 * p.grad
            p.grad.zero_()""",
            1,
            "parameters",
        ),
        (
            """
    model(x).sum().backward()
    if index % 3 == 2:
        for p in model.parameters():
            p.data -= 0.1 * p.grad.data
            p.grad.data.zero_()""",
            3,
            "parameters",
        ),
        (
            """
    (x @ w).square().sum().backward()
    w = (w - 0.01 * w.grad).detach().requires_grad_()""",
            1,
            "parameters",
        ),
        ("    model(x).sum().backward()", 1, "backward"),
    ],
    ids=["in place", "accumulated through data", "no module", "no update"],
)
def test_a_loop_without_an_optimizer(programs, path, body, passes, rule):
    programs.run(BY_HAND + body)
    run = ss.open(path)
    count = 12 // passes
    assert rows(run.steps(), "step_name", "step") == [("train", n) for n in range(count)]
    owners = [step for name, step in rows(run.scopes(), "name", "step") if name == "backward"]
    assert owners == [index // passes for index in range(12)]
    assert run.info()["processes"][0]["step_rule"] == rule

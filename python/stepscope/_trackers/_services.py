"""W&B and MLflow. Each finds the run that the program has made, and never makes one."""

from __future__ import annotations

import atexit
import functools
import json
import re
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

# MLflow refuses a whole batch for one name with such a character.
_REFUSED = re.compile(r"[^\w./ -]|\.(?=[./]|$)|(?<=/)/")


class Service(Protocol):
    began_ns: int | None  # of a run that is not the first; on the monotonic clock

    def has_run(self) -> bool: ...
    def log(self, figures: dict[str, float], step: int) -> None: ...
    def log_report(self, findings: list[dict[str, Any]], text: str, page: str) -> None: ...


def _wrap(owner: type, name: str, around: Callable[..., Any]) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(method, *args, **kwargs)

    setattr(owner, name, wrapper)


class Wandb:
    def __init__(self, on_run: Callable[[], None], before_finish: Callable[[], None]) -> None:
        self._wandb: Any = sys.modules["wandb"]
        self._defined_for: object = None
        self._unsent: list[dict[str, float]] = []
        self.began_ns: int | None = None

        def make(method: Any, *args: Any, **kwargs: Any) -> None:
            method(*args, **kwargs)
            self.began_ns = time.monotonic_ns() if self._defined_for else None
            self._unsent.clear()
            atexit.register(before_finish)  # so that it runs before W&B's own
            on_run()

        def finish(method: Any, run: Any, *args: Any, **kwargs: Any) -> Any:
            if run is self._wandb.run:
                before_finish()
            return method(run, *args, **kwargs)

        def log(method: Any, run: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
            # They join the program's own row, as one of ours would move its step on.
            if self._unsent and isinstance(data, dict) and run is self._defined_for:
                unsent, self._unsent = self._unsent, []
                data = {key: own for figures in unsent for key, own in figures.items()} | data
            return method(run, data, *args, **kwargs)

        kind = self._wandb.sdk.wandb_run.Run
        _wrap(kind, "__init__", make)
        _wrap(kind, "finish", finish)
        _wrap(kind, "_log", log)  # `wandb.log` may have been bound already
        if self.has_run():
            atexit.register(before_finish)
            on_run()

    def has_run(self) -> bool:
        return self._wandb.run is not None and not self._wandb.run.disabled

    def log(self, figures: dict[str, float], step: int) -> None:
        run = self._wandb.run
        if self._defined_for is not run:
            self._defined_for = run
            run.define_metric("stepscope/*", step_metric="stepscope/step")
        self._unsent = [{"stepscope/step": step, **figures}]
        run.summary.update({"stepscope/step": step, **figures})

    def log_report(self, findings: list[dict[str, Any]], text: str, page: str) -> None:
        run = self._wandb.run
        keys = ("kind", "cause", "share", "where", "summary", "advice")
        run.summary["stepscope/findings"] = [{key: own[key] for key in keys} for own in findings]
        html = self._wandb.Html(page, inject=False, data_is_not_path=True)
        run.summary["stepscope/report"] = html


class Mlflow:
    def __init__(self, on_run: Callable[[], None], before_finish: Callable[[], None]) -> None:
        self._mlflow: Any = sys.modules["mlflow"]
        self._run: tuple[Any, str] | None = None  # the last that the program has made or logged to

        self._last_id = ""
        self.began_ns: int | None = None

        def note(client: Any, run_id: str) -> None:
            if self._last_id not in ("", run_id):
                self.began_ns = time.monotonic_ns()
            self._last_id = run_id
            self._run = client, run_id
            on_run()

        def make(method: Any, client: Any, *args: Any, **kwargs: Any) -> Any:
            run = method(client, *args, **kwargs)
            note(client, run.info.run_id)
            return run

        def log(method: Any, client: Any, run_id: str, *args: Any, **kwargs: Any) -> Any:
            note(client, run_id)
            return method(client, run_id, *args, **kwargs)

        def end(method: Any, client: Any, run_id: str, *args: Any, **kwargs: Any) -> Any:
            if self._run is not None and self._run[1] == run_id:
                before_finish()  # at exit, a client for a cloud's storage can start no threads
                self._run = None
            return method(client, run_id, *args, **kwargs)

        kind = self._mlflow.MlflowClient
        self._log_batch = kind.log_batch
        for name, around in (("create_run", make), ("log_batch", log), ("log_metric", log)):
            _wrap(kind, name, around)
        _wrap(kind, "set_terminated", end)
        if active := self._mlflow.active_run():
            note(kind(), active.info.run_id)

    def has_run(self) -> bool:
        return self._run is not None

    def log(self, figures: dict[str, float], step: int) -> None:
        assert self._run is not None
        now = int(time.time() * 1000)
        metric = self._mlflow.entities.Metric
        metrics = [
            metric(_REFUSED.sub("_", key)[:250], own, now, step) for key, own in figures.items()
        ]
        self._log_batch(*self._run, metrics=metrics, synchronous=True)

    def log_report(self, findings: list[dict[str, Any]], text: str, page: str) -> None:
        assert self._run is not None
        client, run_id = self._run
        client.log_text(run_id, json.dumps(findings, indent=1), "stepscope/findings.json")
        client.log_text(run_id, text, "stepscope/report.md")
        client.log_text(run_id, page, "stepscope/report.html")


SERVICES: dict[str, Callable[[Callable[[], None], Callable[[], None]], Service]] = {
    "wandb": Wandb,
    "mlflow": Mlflow,
}

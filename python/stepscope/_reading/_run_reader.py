"""Reading a run."""

from __future__ import annotations

import contextlib
import os
import warnings

from .. import _read
from .._errors import CaptureWarning
from ._completeness import missing_parts
from ._mfu import add_mfu
from ._run_names import locate
from ._selection import Numbers, one_step, select
from ._thinned import describe_thinning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping
    from typing import Any

    import pyarrow as pa

SCHEMA_VERSION = 1
_SUFFIXES_OF_A_RUN = (".steps", ".tail", ".ending", ".scopes", ".window.json")


class RunReader:
    """All that can be asked of a run. The public `Run` adds what needs the viewer."""

    def __init__(
        self, path: str | os.PathLike[str] | None = None, attempt: int | str | None = None
    ) -> None:
        self._path, self._attempt = locate(path, attempt)
        chosen = "" if self._attempt is None else str(self._attempt)
        self._reader = _read.Run(os.fsencode(self._path), os.fsencode(chosen))
        self._warned: set[str] = set()

    def info(self) -> dict[str, Any]:
        """The attempts, and for each process its identity, tags and how it ended."""
        return self._describe(select())

    def steps(self, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """A row for each step, with a column for each counter and metric."""
        return self._table(self._reader.steps, steps, ranks)

    def scopes(self, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """A row for each scope and span."""
        return self._table(self._reader.scopes, steps, ranks)

    def metrics(self, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """A row for each metric, and each unit of work, of each step."""
        return self._table(self._reader.metrics, steps, ranks)

    def events(self, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """A row for each instant."""
        return self._table(self._reader.events, steps, ranks)

    def samples(self, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """A row for each reading of each counter."""
        return self._table(self._reader.samples, steps, ranks)

    def stacks(self, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """A row for each stored Python stack: a frame a line, the outermost first."""
        return self._table(self._reader.stacks, steps, ranks)

    def lines(self, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """The line profile: a row for each sum of samples with the same Python stack."""
        return self._table(self._reader.lines, steps, ranks)

    def operators(self, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """A row for each operator, kernel and annotation in the run's operator windows."""
        return self._table(self._reader.operators, steps, ranks)

    def tree(self, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """Scopes summed by step name, thread and path."""
        return self._table(self._reader.tree, steps, ranks)

    def findings(self, *, ranks: Numbers = None) -> list[dict[str, Any]]:
        """Why time was lost, the largest gain first, as `stepscope report --json` has them."""
        found: list[dict[str, Any]] = _read.diagnose(self._reader, select(None, ranks))["findings"]
        missing = self._missing(self._describe(select(None, ranks)), ranks)
        self._warn(self._warnings(missing), stacklevel=3)
        return found

    def what_if(
        self, factors: Mapping[str, float], *, step_name: str | None = None, ranks: Numbers = None
    ) -> dict[str, Any]:
        """A step's mean wall time if each name's time were multiplied by its factor.

        A name is a scope's name or path, "host", "device", "communication" or "kernel:PATTERN".
        The result is that of `stepscope what-if --json`. Raises ValueError for an unknown name.
        """
        found = self._what_if(factors, step_name, ranks)
        self._warn(found["warnings"], stacklevel=3)
        return found

    def export(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        steps: Numbers = None,
        ranks: Numbers = None,
        table: str | None = None,
    ) -> None:
        """Write the run in another tool's format, by default the one that the suffix names.

        The formats are perfetto, chrome, speedscope, folded, parquet, csv, tensorboard and
        prometheus. The output appears whole or not at all.
        """
        target = os.path.expanduser(os.fsdecode(path))
        self._warn(self._export(target, format, steps, ranks, table, _quietly), stacklevel=3)

    def sql(self, query: str, *, steps: Numbers = None, ranks: Numbers = None) -> pa.Table:
        """Query `steps`, `scopes`, `metrics`, `events`, `samples`, `lines` and `operators` in SQL.

        Only the result has to fit in memory. Raises ValueError for bad SQL.
        """
        problems: list[str] = []
        with self._query(query, steps, ranks, problems, _quietly) as result:
            table = result.read_all()
        self._warn(problems, stacklevel=3)
        return table

    def __repr__(self) -> str:
        return f"<stepscope.Run {self._path!r}>"

    def _table(
        self, read: Callable[[_read.Selection], _read.Table], steps: Numbers, ranks: Numbers
    ) -> pa.Table:
        from ._arrow import to_arrow

        table = read(select(steps, ranks))
        self._warn(self._reader.warnings() + table.warnings(), stacklevel=4)
        return to_arrow(table)

    def _warn(self, problems: list[str], stacklevel: int) -> None:
        for problem in problems:
            if problem not in self._warned:
                self._warned.add(problem)
                warnings.warn(problem, CaptureWarning, stacklevel=stacklevel)

    def _select_some(self, steps: Numbers, ranks: Numbers) -> _read.Selection:
        selection = select(steps, ranks)
        if not self._reader.has_ranks(selection):
            raise ValueError(f"{self._path} has no rank {ranks}")
        if steps is not None and not self._reader.has_steps(selection):
            raise ValueError(f"{self._path} has no step {steps}")
        return selection

    def _export(
        self,
        path: str,
        format: str | None,
        steps: Numbers,
        ranks: Numbers,
        table: str | None,
        progress: Callable[[float], None],
        scheduler: str | None = None,
    ) -> list[str]:
        """Returns the warnings."""
        from ._export import Job, export

        self._refuse_to_replace(path)
        job = Job(self._reader, self._select_some(steps, ranks), path, table, progress)
        if scheduler is None:
            export(job, format)
        else:
            from ._cluster._parquet import export_parts

            export_parts(job, format, steps, scheduler)
        if thinned := describe_thinning(job.processes):
            job.warnings.append(f"the run is thinned: {thinned}")
        return self._warnings(self._missing(self._describe(job.selection), ranks)) + job.warnings

    def _refuse_to_replace(self, path: str) -> None:
        """Raises ValueError if writing there would replace a recording, or pass for one."""
        real = os.path.realpath(path)
        if not path or real.endswith(_SUFFIXES_OF_A_RUN):
            raise ValueError(f"an export cannot be named {path!r}, as the files of a run are")
        if not os.path.isfile(real):
            return
        if _read.is_capture(os.fsencode(real)):
            raise ValueError(f"{path} is a recording, and would be lost; choose another name")
        # A profiler's trace that is being read has the name and the form of an export.
        own = [self._path]
        for process in RunReader(self._path, "all").info()["processes"]:
            own.append(os.path.join(self._path, process["capture"]))
            for window in process["operator_windows"]:
                own += filter(None, (window["trace"], window["memory_snapshot"]))
        if any(os.path.isfile(file) and os.path.samefile(file, path) for file in own):
            raise ValueError(f"{path} is part of the run, and would be lost; choose another name")

    def _missing(self, info: dict[str, Any], ranks: Numbers) -> list[str]:
        """Why the run is not whole. Damage shows only in what has been read, so call it last."""
        return [*self._reader.losses(), *missing_parts(info, ranks is None)]

    def _warnings(self, missing: list[str]) -> list[str]:
        return list(dict.fromkeys(missing + self._reader.warnings()))

    @contextlib.contextmanager
    def _query(
        self,
        sql: str,
        steps: Numbers,
        ranks: Numbers,
        problems: list[str],
        progress: Callable[[float], None],
    ) -> Iterator[pa.RecordBatchReader]:
        from ._sql import query

        with query(
            self._reader, self._select_some(steps, ranks), sql, problems, progress
        ) as result:
            yield result
        problems += self._reader.warnings()

    def _describe(self, selection: _read.Selection) -> dict[str, Any]:
        described = self._reader.describe(selection)
        processes = described["processes"]
        for process in processes:
            process["tags"] = {key: _from_json(text) for key, text in process["tags"].items()}
            peak, deaths = process["memory_peak"], process["worker_deaths"]
            peak, deaths = peak and _from_json(peak), deaths and _from_json(deaths)
            process["memory_peak"] = peak if isinstance(peak, dict) else None
            hardware = process["flops_hardware"] and _from_json(process["flops_hardware"])
            process["flops_hardware"] = hardware if isinstance(hardware, dict) else None
            process["worker_deaths"] = deaths if isinstance(deaths, list) else []
        shown = {process["attempt"] for process in processes}
        return {
            "path": os.path.abspath(self._path),
            "attempt": shown.pop() if len(shown) == 1 else "all",
            "dropped": sum(process["dropped"] for process in processes),
            "tags": {key: value for p in reversed(processes) for key, value in p["tags"].items()},
            **described,
            "warnings": self._reader.warnings(),
        }

    def _report(
        self, ranks: Numbers = None, last_ns: int | None = None, scheduler: str | None = None
    ) -> dict[str, Any]:
        """What `stepscope report --json` prints."""
        info = self._describe(self._select_some(None, ranks))
        end_ns = max(process["ending"]["last_seen_ns"] for process in info["processes"])
        since_ns = None if last_ns is None else max(end_ns - last_ns, 0)
        selection = select(ranks=ranks, since_ns=since_ns)
        if scheduler is None:
            summary = _read.report(self._reader, selection)
        else:
            from ._cluster import report

            summary = report(self._reader, selection, since_ns, scheduler)
        for failure in summary["out_of_memory"]:
            failure["args"] = _from_json(failure["args"])
        missing = list(dict.fromkeys(summary.pop("damage") + self._missing(info, ranks)))
        whole = {
            "schema_version": SCHEMA_VERSION,
            "complete": not missing,
            "missing": missing,
            "findings": summary.pop("findings"),
            **info,
            "since_ns": since_ns,
            **summary,
            "warnings": self._warnings(missing) + summary["warnings"],
        }
        add_mfu(whole)
        return whole

    def _what_if(
        self, factors: Mapping[str, float], step_name: str | None, ranks: Numbers
    ) -> dict[str, Any]:
        from ._what_if import checked, say_unknown

        factors = checked(factors)
        info = self._describe(self._select_some(None, ranks))
        steps = None if step_name is None else f"{step_name}:"
        found = _read.what_if(self._reader, select(steps, ranks), factors)
        if "unknown" in found:
            raise ValueError(say_unknown(found["unknown"][0], found["known"]))
        missing = self._missing(info, ranks)
        return {
            "schema_version": SCHEMA_VERSION,
            "factors": factors,
            **found,
            "complete": not missing,
            "warnings": self._warnings(missing),
        }

    def _why(self, step: str, ranks: Numbers = None) -> dict[str, Any]:
        """What `stepscope why --json` prints."""
        info = self._describe(self._select_some(None, ranks))
        number = one_step(step)
        found = _read.why(self._reader, select(step, ranks), number)
        missing = self._missing(info, ranks)
        return {
            "schema_version": SCHEMA_VERSION,
            **found,
            "complete": not missing,
            "warnings": self._warnings(missing),
        }


def _quietly(done: float) -> None:
    pass


def _from_json(text: str) -> object:
    import json

    try:
        return json.loads(text)
    except (ValueError, RecursionError):  # the C interface stores what it is given
        return text

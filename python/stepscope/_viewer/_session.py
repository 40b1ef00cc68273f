"""What the viewer knows of a run, kept up to date while the run goes on."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from .. import _read
from .._reading._comparison import stored_sides
from .._reading._follow import Follower, Json, is_live, life_of
from .._reading._run_reader import RunReader
from .._reading._selection import Numbers, select

_Kept = TypeVar("_Kept", _read.Sheet, _read.Heat)

_MOST_FINDINGS = 24
_MOST_SHEETS = 6
_SHORTEST_POLL_S = 0.2
_DIAGNOSE_EVERY_S = 3
_RECENT_NS = 60 * 10**9
# Reading all again only after such growth keeps the work in proportion to what is new.
_GROWTH = 1.25
_MOST_REFRESHES = 50_000


class Place(NamedTuple):
    attempt: int
    rank: int
    name: str | None


class Session:
    """Only one thread may use it at a time."""

    def __init__(self, run: RunReader, ranks: Numbers = None, report: Json | None = None) -> None:
        self.revision = 0  # counts changes
        self.generation = 0  # counts whole readings
        self.traces = _read.Traces()
        self._ranks = ranks
        self._begin(run, report or run._report(ranks))

    def _begin(self, run: RunReader, report: Json) -> None:
        self.whole_report = report
        self._follower = Follower(
            run, self._ranks, next((s["mean_ns"] for s in report["steps"]), None)
        )
        self._findings: dict[object, Json] = {}
        self.comparison = stored_sides(run, report)
        self.sides: dict[str, Json] = {}
        if self.comparison:  # the launch of the attempt that was opened
            launches = zip(
                self.comparison["attempts_a"], self.comparison["attempts_b"], strict=True
            )
            attempts = next(launch for launch in launches if report["attempt"] in launch)
            self.sides = {
                side: RunReader(run._path, attempt)._report(self._ranks)
                for side, attempt in zip("AB", attempts, strict=True)
            }
        findings = [each for own in self.sides.values() or [report] for each in own["findings"]]
        for index, finding in enumerate(findings):
            self._findings[index if _cause(finding) in self._findings else _cause(finding)] = (
                finding
            )
        self._names = dict.fromkeys(steps["name"] for steps in report["steps"])
        self._sheets: dict[Place, tuple[_read.Sheet, int]] = {}
        self._heats: dict[Place, tuple[_read.Heat, int]] = {}
        self._longest: dict[int, int] = {}
        self._polled = self._diagnosed = time.monotonic()
        self._refreshes = 0
        self.generation += 1

    def poll(self) -> None:
        if time.monotonic() - self._polled < _SHORTEST_POLL_S:
            return
        before = _progress(self._follower.info)
        self._follower.refresh()
        info = self._follower.info
        if _progress(info) != before:
            self.revision += 1
            self._refreshes += 1
            (start, end), (old_start, old_end) = life_of(info), life_of(self.whole_report)
            grown = end - start > _GROWTH * (old_end - old_start) or start != old_start
            if grown or not is_live(info) or self._refreshes > _MOST_REFRESHES:
                run = RunReader(self._follower.run._path, self._follower.run._attempt)
                self._begin(run, run._report(self._ranks))
            elif time.monotonic() - self._diagnosed > _DIAGNOSE_EVERY_S:
                self._diagnose_recent()
        self._polled = time.monotonic()

    def _diagnose_recent(self) -> None:
        recent = self._follower.recent(_RECENT_NS)
        self._names.update(dict.fromkeys(steps["name"] for steps in recent["steps"]))
        # A hang may be over; the other findings stay true.
        self._findings = {
            key: each
            for key, each in self._findings.items()
            if each["kind"] not in ("hang", "mismatch")
        }
        for finding in recent["findings"]:
            if self._findings.get(_cause(finding), {"recent": True}).get("recent"):
                self._findings[_cause(finding)] = {**finding, "recent": True}
        self._diagnosed = time.monotonic()

    @property
    def findings(self) -> list[Json]:
        return sorted(self._findings.values(), key=lambda each: -each["cost_ns"])[:_MOST_FINDINGS]

    @property
    def report(self) -> Json:
        return {**self.whole_report, **self._follower.info, "findings": self.findings}

    @property
    def is_live(self) -> bool:
        return is_live(self._follower.info)

    @property
    def step_names(self) -> list[str]:
        endings = [process["ending"] for process in self._follower.info["processes"]]
        latest = (each[key] for each in endings for key in ("last_finished_step_name", "step_name"))
        self._names.update(dict.fromkeys(name for name in latest if name is not None))
        return list(self._names)

    def sheet(self, place: Place) -> _read.Sheet:
        def read() -> _read.Sheet:
            reader = self._reader_of(place.attempt)
            if not reader.has_ranks(select(ranks=place.rank)):
                raise ValueError(f"attempt {place.attempt} has no rank {place.rank}")
            self._heats.pop(place, None)  # it grows only with the sheet that it was made of
            return _read.Sheet(reader, *place)

        return self._up_to_date(self._sheets, place, read)

    def heat(self, place: Place) -> _read.Heat:
        selection = select(ranks=self._ranks)
        if place.attempt not in self._longest:
            reader = self._reader_of(place.attempt)
            self._longest[place.attempt] = _read.longest_rank(reader, place.attempt, selection)
        place = place._replace(rank=self._longest[place.attempt])
        columns = self.sheet(place)
        return self._up_to_date(self._heats, place, lambda: _read.Heat(columns, selection))

    def _reader_of(self, attempt: int) -> _read.Run:
        """A page that is paused may still show the attempt before a restart."""
        run = self._follower.run
        shown = self._follower.info["attempt"] in (attempt, "all")
        return (run if shown else RunReader(run._path, attempt))._reader

    def _up_to_date(
        self, cache: dict[Place, tuple[_Kept, int]], place: Place, read: Callable[[], _Kept]
    ) -> _Kept:
        kept, revision = cache.pop(place) if place in cache else (read(), self.revision)
        if revision != self.revision:
            kept.extend()
        cache[place] = kept, self.revision
        if len(cache) > _MOST_SHEETS:
            del cache[next(iter(cache))]
        return kept


def _progress(info: Json) -> object:
    return [(p["ending"]["state"], p["ending"]["last_seen_ns"]) for p in info["processes"]]


def _cause(finding: Json) -> object:
    return tuple(finding[key] for key in ("kind", "attempt", "step_name", "scope", "where"))

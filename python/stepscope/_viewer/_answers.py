"""The page's questions, each answered as JSON text. assets/data.js has the shapes."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping

from .._reading._follow import Json
from .._render._json import strict
from .._render._why_text import largest_scopes
from . import _overview
from ._session import Place, Session

_MOST_PIXELS = 20_000
_MOST_TREE_ROWS = 1500
_FRAMES = 4  # a stack takes the room of so many rows
_MOST_BANDS = 128
_LARGEST = 2**61
_TREE_COLUMNS = (
    *("step_name", "thread", "name", "path", "kind", "depth", "calls", "total_ns", "self_ns"),
    *("p50_ns", "max_ns", "device_ns", "memory_delta", "memory_peak", "memory_peak_exact"),
)


class Question:
    def __init__(self, fields: Mapping[str, object]) -> None:
        self._fields = fields

    def text(self, name: str) -> str:
        return str(self._fields.get(name, ""))

    def number(
        self, name: str, default: int | None = None, least: int = 0, most: int = _LARGEST
    ) -> int:
        if name not in self._fields and default is not None:
            return default
        if not re.fullmatch(r"-?[0-9]{1,19}", self.text(name)):
            raise ValueError(f"{name} must be a whole number")
        return max(least, min(int(self.text(name)), most))

    @property
    def place(self) -> Place:
        name = self.text("name") if "name" in self._fields else None
        return Place(self.number("attempt"), self.number("rank", least=-_LARGEST), name)

    @property
    def rows(self) -> tuple[int, int]:
        return self.number("first", 0), self.number("end", _LARGEST)

    @property
    def pixels(self) -> int:
        return self.number("pixels", 1000, 1, _MOST_PIXELS)


def _dumps(value: object) -> str:
    return json.dumps(strict(value), separators=(",", ":"))


def overview(session: Session, question: Question) -> str:
    if question.number("poll", 0):
        session.poll()
    described = _overview.describe(session.report, session.step_names)
    if session.comparison:
        described |= _overview.describe_sides(session.comparison, session.sides)
    return _dumps({**described, "revision": session.revision, "generation": session.generation})


def text_report(session: Session, question: Question) -> str:
    return _dumps(_overview.report_as_text(session.whole_report))


def _concerns(finding: Json, place: Place) -> bool:
    # A straggler slows the steps of every rank.
    on_rank = finding["kind"] == "straggler" or place.rank in finding["ranks"]
    return on_rank and (finding["attempt"], finding["step_name"]) == (place.attempt, place.name)


def sheet(session: Session, question: Question) -> str:
    place = question.place
    own = session.sheet(place)
    marks = [
        own.marks(finding["steps"]) if _concerns(finding, place) else []
        for finding in session.findings
    ]
    worst = [own.slowest_row(each) for each in marks]
    warm_up = [w["steps"] for w in session.whole_report["warm_up"] if w["step_name"] == place.name]
    last = len(own) - 1
    if session.is_live:
        suggested = max(last if own.finished(max(last, 0)) else last - 1, 0)
    elif last >= 0 and not own.finished(last):
        suggested = last
    else:
        suggested = next((row for row in worst if row is not None), None) or own.typical_row()
    described = json.loads(own.describe())
    return _dumps(
        {
            **described,
            "marks": marks,
            "worst_rows": worst,
            "warm_up": own.marks(warm_up),
            "suggested_row": suggested,
        }
    )


def strip(session: Session, question: Question) -> str:
    return session.sheet(question.place).strip(question.rows, question.pixels)


def plots(session: Session, question: Question) -> str:
    series = [int(index) for index in re.findall(r"[0-9]{1,4}", question.text("series"))]
    return session.sheet(question.place).plots(question.rows, question.pixels, series[:256])


def heat(session: Session, question: Question) -> str:
    own = session.sheet(question.place)
    return session.heat(question.place).draw(
        own, question.rows, min(question.pixels, 2000), _MOST_BANDS
    )


def selection(session: Session, question: Question) -> str:
    own = session.sheet(question.place)
    first, end = question.rows
    if (rows := json.loads(own.describe_rows((first, end)))) is not None:
        rows["why"] = why = own.why(first) if end == first + 1 else None
        if why:
            why["scopes"] = largest_scopes(why)
        rows["finished"] = own.finished(rows["end"] - 1)
    return _dumps(rows)


def timeline(session: Session, question: Question) -> str:
    part = question.number("from", 0), question.number("until", _LARGEST)
    wanted = question.text("find").encode(errors="replace").lower().decode()
    own = session.sheet(question.place)
    return own.timeline(question.rows, part, question.pixels, wanted, session.traces)


def tree(session: Session, question: Question) -> str:
    place, report = question.place, session.whole_report
    places = {(process["attempt"], process["rank"]) for process in report["processes"]}
    if question.rows == (0, _LARGEST) and places == {place[:2]}:
        rows = [row for row in report["tree"] if row["step_name"] == place.name]
    else:
        rows = session.sheet(place).tree(question.rows)["tree"]
    most = question.number("most", _MOST_TREE_ROWS, 1, _MOST_TREE_ROWS)
    # No child is larger than its parent, so what is kept is still a tree.
    largest = sorted(range(len(rows)), key=lambda i: (-rows[i]["total_ns"], rows[i]["depth"]))[
        :most
    ]
    kept = [{key: rows[index][key] for key in _TREE_COLUMNS} for index in sorted(largest)]
    sums = session.sheet(place).stacks(question.rows)
    sums.sort(key=lambda own: -own["time_ns"])
    stacks = [[own["time_ns"], own["thread"], *own["frames"]] for own in sums[: most // _FRAMES]]
    return _dumps({"rows": kept, "left_out": len(rows) - len(kept), "stacks": stacks})


def locate(session: Session, question: Question) -> str:
    match = re.fullmatch(r"(-?[0-9]{1,19})(?:~([0-9]{1,9}))?", question.text("key"))
    if match is None or abs(int(match[1])) >= 2**63:
        return "null"
    return _dumps(session.sheet(question.place).locate(int(match[1]), int(match[2] or 0)))


def next_slow(session: Session, question: Question) -> str:
    forward = bool(question.number("forward"))
    return _dumps(
        session.sheet(question.place).next_slow(question.number("row") + forward, forward)
    )


ANSWERS: dict[str, Callable[[Session, Question], str]] = {
    answer.__name__: answer
    for answer in (
        overview,
        text_report,
        sheet,
        strip,
        plots,
        heat,
        selection,
        timeline,
        tree,
        locate,
        next_slow,
    )
}

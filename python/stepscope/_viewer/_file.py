"""The viewer's page as one file, with the answers that matter most inside it."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import re
from collections.abc import Callable
from typing import Any

from .._reading._follow import Json
from .._reading._run_reader import RunReader
from .._reading._selection import Numbers
from . import _answers
from ._answers import Question
from ._assets import assets
from ._session import Place, Session

_MOST_BYTES = 5_000_000
_MOST_BYTES_IN_NOTEBOOK = 1_000_000
_MOST_SHEETS = 8
_MOST_NAMES = 4
_MOST_PLOTS = 48
_SLOWEST_STEPS = 6
_LONGEST_TEXT = 400


def as_page(
    run: RunReader, ranks: Numbers = None, report: Json | None = None, most_bytes: int = _MOST_BYTES
) -> str:
    session = Session(run, ranks, report)
    room = most_bytes - len(_page("").encode())
    scale = most_bytes / _MOST_BYTES
    while len(data := _encode(_Contents(session, scale).collect(room))) > room:
        if (scale := scale / 2) < 1e-3:
            raise ValueError("the run has too many ranks for one file; choose some with --ranks")
    return _page(data)


def as_frame(run: RunReader) -> str:
    page = html.escape(as_page(run, most_bytes=_MOST_BYTES_IN_NOTEBOOK))
    style = 'style="width: 100%; height: 820px; border: 0"'
    return f'<iframe title="stepscope" sandbox="allow-scripts" {style} srcdoc="{page}"></iframe>'


def _encode(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


class _Contents:
    def __init__(self, session: Session, scale: float) -> None:
        self._session = session
        self._scale = scale

    def _some(self, most: int, least: int = 1) -> int:
        return max(round(most * self._scale), least)

    def _shorten(self, value: Any) -> Any:
        if isinstance(value, str):
            longest = min(self._some(10 * _LONGEST_TEXT, 40), _LONGEST_TEXT)
            return value if len(value) <= longest else value[:longest] + "…"
        if isinstance(value, dict):
            return {key: self._shorten(item) for key, item in value.items()}
        if isinstance(value, list) and not (value and isinstance(value[0], (int, float))):
            return [self._shorten(item) for item in value]
        return value

    def _ask(
        self,
        answer: Callable[[Session, Question], str],
        place: Place | None = None,
        **fields: object,
    ) -> Any:
        known = {
            key: value
            for key, value in (place._asdict() if place else {}).items()
            if value is not None
        }
        return self._shorten(json.loads(answer(self._session, Question(known | fields))))

    def collect(self, room: int) -> Json:
        overview = self._ask(_answers.overview)
        text = json.loads(_answers.text_report(self._session, Question({})))
        contents = {"overview": overview, "text_report": text[: self._some(100_000)], "sheets": []}
        steps = []
        for order, place in enumerate(self._places(overview)):
            sheet = self._sheet(place, overview)
            room_left = room - len(_encode(contents))
            if order > 0 and len(_encode(sheet)) > room_left - room / 2:
                continue
            contents["sheets"].append(sheet)
            rows = self._notable_rows(place, sheet["sheet"])
            steps += [(turn, order, place, row, sheet) for turn, row in enumerate(rows)]
        room -= len(_encode(contents))
        for _, _, place, row, sheet in sorted(steps, key=lambda step: step[:2]):
            room -= self._add_step(place, row, sheet["steps"], room // 4)
        return contents

    def _places(self, overview: Json) -> list[Place]:
        names: list[str | None] = [*self._session.step_names] or [None]
        latest = overview["attempts"][-1]
        attempt, ranks = latest["attempt"], latest["ranks"]
        places = [
            Place(finding["attempt"], finding["rank"], finding["step_name"])
            for finding in self._session.findings
            if finding["steps"]
        ]
        sides = [each for each in overview["attempts"] if "side" in each]
        places[:0] = [Place(side["attempt"], side["ranks"][0], names[0]) for side in sides]
        places += [Place(attempt, ranks[0], name) for name in names[:_MOST_NAMES]]
        places += [Place(attempt, rank, names[0]) for rank in ranks[:_MOST_SHEETS]]
        return list(dict.fromkeys(places))[:_MOST_SHEETS]

    def _sheet(self, place: Place, overview: Json) -> Json:
        sheet = self._ask(_answers.sheet, place)
        sheet["marks"] = [each[:: len(each) // self._some(2000) + 1] for each in sheet["marks"]]
        # Metrics come before counters.
        series = sorted(
            range(len(sheet["series"])),
            key=lambda i: sheet["series"][i]["kind"] in ("level", "change"),
        )
        several = any(
            a["attempt"] == place.attempt and len(a["ranks"]) > 1 for a in overview["attempts"]
        )
        return {
            "place": self._shorten(place._asdict()),
            "sheet": sheet,
            "strip": self._ask(_answers.strip, place, pixels=self._some(4096, 256)),
            "plots": self._ask(
                _answers.plots,
                place,
                pixels=self._some(512, 32),
                series=series[: self._some(_MOST_PLOTS, 8)],
            ),
            "heat": self._ask(_answers.heat, place, pixels=self._some(256, 8)) if several else None,
            "tree": self._ask(_answers.tree, place, most=self._some(400)),
            "steps": {},
        }

    def _notable_rows(self, place: Place, described: Json) -> list[int]:
        sheet = self._session.sheet(place)
        rows = [described["suggested_row"], sheet.typical_row(), *described["worst_rows"]]
        rest = [(0, len(sheet))]
        for _ in range(_SLOWEST_STEPS):
            if (row := sheet.slowest_row(rest)) is not None:
                rows.append(row)
                rest = [
                    part
                    for a, b in rest
                    for part in ([(a, row), (row + 1, b)] if a <= row < b else [(a, b)])
                ]
        rows += [
            marks[index][0]
            for index in range(8)
            for marks in described["marks"]
            if index < len(marks)
        ]
        return [row for row in dict.fromkeys(rows) if row is not None]

    def _add_step(self, place: Place, row: int, steps: dict[int, Json], room: int) -> int:
        """Returns the room that it took."""
        for pixels in (8000, 1000, 100):
            step = {
                "selection": self._ask(_answers.selection, place, first=row, end=row + 1),
                "timeline": self._ask(
                    _answers.timeline, place, first=row, end=row + 1, pixels=pixels
                ),
                "tree": self._ask(_answers.tree, place, first=row, end=row + 1, most=pixels // 10),
            }
            if (size := len(_encode({row: step}))) <= room:
                steps[row] = step
                return size
        return 0


def _allowing(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _page(data: str) -> str:
    """Modules cannot be files beside it, so an import map gives each as a URL that holds it."""
    files = assets()
    modules = {}
    for name in (name for name in files if name.endswith(".js")):
        source = re.sub(r'from "\./', 'from "stepscope/', files[name])
        modules[f"stepscope/{name}"] = (
            "data:text/javascript;base64," + base64.b64encode(source.encode()).decode()
        )
    imports, start, style = (
        json.dumps({"imports": modules}),
        'import "stepscope/main.js";',
        files["style.css"],
    )
    policy = (
        f"default-src 'none'; script-src data: {_allowing(imports)} {_allowing(start)};"
        f" style-src {_allowing(style)}; img-src data:"
    )
    head = f'<meta http-equiv="Content-Security-Policy" content="{policy}"><style>{style}</style>'
    scripts = (
        f'<script type="application/json" id="contents">{data}</script>'
        f'<script type="importmap">{imports}</script><script type="module">{start}</script>'
    )
    page = re.sub(r'<link rel="stylesheet"[^>]*>', lambda _: head, files["index.html"])
    return re.sub(r'<script type="module"[^>]*></script>', lambda _: scripts, page, count=1)

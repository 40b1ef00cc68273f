"""Finds the one line of the program's that adds to a holder."""

from __future__ import annotations

import dis
import re
from collections.abc import Callable, Iterator
from types import CodeType

_ADDERS = {"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put"}
_ADDERS |= {"write", "put_nowait", "heappush", "insort", "STORE_SUBSCR"}
_MOST_CODES = 5000
_LONGEST_CODE = 100_000


def _with_inner(codes: list[CodeType]) -> Iterator[CodeType]:
    seen: set[int] = set()
    while codes and len(seen) < _MOST_CODES:
        if id(code := codes.pop()) not in seen:
            seen.add(id(code))
            codes += [each for each in code.co_consts if type(each) is CodeType]
            yield code


def _words_by_line(code: CodeType) -> dict[int, set[str]]:
    """The names, texts and operations of each line. `=NAME` stands for an assignment."""
    starts = dict(dis.findlinestarts(code))
    lines: dict[int, set[str]] = {}
    words: set[str] = set()
    for instruction in dis.get_instructions(code):
        if line := starts.get(instruction.offset):
            words = lines.setdefault(line, set())
        words.add(instruction.opname)
        names = instruction.argval if type(instruction.argval) is tuple else (instruction.argval,)
        for place, name in enumerate(names):
            stores = instruction.opname.startswith("STORE") and (
                place == 0 or "LOAD" not in instruction.opname
            )
            if type(name) is str:
                words.add("=" * stores + name)
    return lines


def line_of(
    running: list[CodeType], is_programs: Callable[[str], bool], holder: str, met: list[CodeType]
) -> str:
    """As `FILE:LINE FUNCTION`, or empty unless exactly one line fits."""
    names = re.findall(r"[^\W\d]\w*", re.sub(r"\[.*?\]", "", holder))
    if not names:
        return ""
    name, keys = names[-1], set(re.findall(r'\["(.*?)"\]', holder.rpartition(names[-1])[2]))
    adders = _ADDERS
    if name.endswith("_hooks"):  # PyTorch's table goes by the method that fills it
        name = f"register{name.removesuffix('s')}"
        adders = {name}
    found: dict[str, bool] = {}
    defined = []
    for code in _with_inner([code for code in running + met if is_programs(code.co_filename)]):
        if code.co_name == name:  # a function with a cache
            defined.append(f"{code.co_filename}:{code.co_firstlineno} {name}")
        known = (*code.co_names, *code.co_varnames, *code.co_freevars, *code.co_cellvars)
        if name not in known or len(code.co_code) > _LONGEST_CODE:
            continue
        for line, words in _words_by_line(code).items():
            if name in words and (words & adders or f"={name}" in words):
                found[f"{code.co_filename}:{line} {code.co_name}"] = keys <= words
    lines = [line for line, has_keys in found.items() if has_keys] or [*found] or defined
    return lines[0] if len(lines) == 1 else ""

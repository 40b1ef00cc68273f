"""Writes the public interface to tests/golden: stubs, command-line options and the C interface."""

from __future__ import annotations

import argparse
import ast
import copy
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path

from stepscope.cli import _COMMANDS

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "python"


def is_public(name: str) -> bool:
    return not name.startswith("_") or name.endswith("__")


def file_of(module: str) -> Path | None:
    stem = SOURCE / module.replace(".", "/")
    candidates = (stem / "__init__.py", stem.with_suffix(".py"), stem.with_suffix(".pyi"))
    return next(filter(Path.exists, candidates), None)


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """As a type checker sees them."""
    for node in body:
        if isinstance(node, ast.If):
            yield from statements(node.body)
        else:
            yield node


def name_of(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return getattr(node, "name", "_")


def definitions(module: str, name: str) -> Iterator[tuple[str, ast.stmt]]:
    """Each with its module, found by following imports inside the package."""
    if (file := file_of(module)) is None:
        return
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    for node in statements(ast.parse(file.read_text()).body):
        if name_of(node) == name:
            yield module, node
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                if (alias.asname or alias.name) == name and origin != module:
                    yield from definitions(origin, alias.name)


def members(module: str, node: ast.ClassDef) -> list[ast.stmt]:
    """With those of its bases, which may be private."""
    found = [each for each in statements(node.body) if is_public(name_of(each))]
    for base in node.bases:
        for origin, parent in definitions(module, ast.unparse(base).partition("[")[0]):
            if isinstance(parent, ast.ClassDef):
                taken = set(map(name_of, found))
                found += [each for each in members(origin, parent) if name_of(each) not in taken]
    return [each for each in found if name_of(each) not in ("__slots__", "__module__")]


def as_stub(module: str, node: ast.stmt) -> ast.stmt:
    stub = copy.copy(node)
    nothing: list[ast.stmt] = [ast.Expr(ast.Constant(...))]
    if isinstance(stub, ast.ClassDef):
        stub.body = [as_stub(module, each) for each in members(module, stub)] or nothing
    elif isinstance(stub, ast.FunctionDef | ast.AsyncFunctionDef):
        stub.body = nothing
    return stub


def stub_of(module: str) -> str:
    parts: list[str] = []
    for _, listing in definitions(module, "__all__"):
        assert isinstance(listing, ast.Assign)
        for name in ast.literal_eval(listing.value):
            found = [as_stub(*each) for each in definitions(module, name)]
            # Callers see the overloads of a function, and not its implementation.
            found = [node for node in found if "@overload" in ast.unparse(node)[:9]] or found
            for node in found:
                if hasattr(node, "name"):
                    node.name = name
                elif isinstance(node, ast.AnnAssign):
                    node.target = ast.Name(name)
            parts += map(ast.unparse, found) if found else [f"from . import {name}"]
    return "".join(
        re.sub(r":\n +\.\.\.", ": ...", part).replace("\n\n", "\n") + "\n" for part in parts
    )


def command_lines() -> Iterator[str]:
    for name, (command, _) in _COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        command.add_arguments(parser)
        yield name
        for action in parser._actions:
            yield "  " + " ".join(
                [*(action.option_strings or [action.dest]), *map(str, action.choices or ())]
            )


def c_declarations() -> Iterator[str]:
    header = (ROOT / "include" / "stepscope" / "stepscope.h").read_text()
    code = re.sub(r"(?s)/\*.*?\*/", "", header)
    kinds = (
        r"^STEPSCOPE_API .*?\)|^(?:typedef struct|enum) .*?}|^typedef .*?;"
        r"|^#define STEPSCOPE_NEXT.*?$"
    )
    for found in re.findall(kinds, code, re.MULTILINE | re.DOTALL):
        yield " ".join(found.removeprefix("STEPSCOPE_API").split())


def interface() -> dict[str, str]:
    """The text of each golden file."""
    files = {}
    for file in sorted((SOURCE / "stepscope").rglob("*.py")):
        parts = file.relative_to(SOURCE).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        if all(map(is_public, parts)) and (stub := stub_of(module)):
            files[f"{module}.pyi"] = stub
    files["commands.txt"] = "\n".join(command_lines()) + "\n"
    files["c_interface.txt"] = "\n".join(c_declarations()) + "\n"
    return files


if __name__ == "__main__":
    for name, text in interface().items():
        (ROOT / "tests" / "golden" / name).write_text(text)

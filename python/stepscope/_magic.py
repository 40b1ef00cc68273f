"""The cell magic `%%stepscope`, after `%load_ext stepscope`."""

from __future__ import annotations

import os
from typing import Any

from . import _record
from ._open import Run
from ._reading._run_names import DEFAULT_FOLDER
from ._recording._session import start

_ATTEMPT = "STEPSCOPE_ATTEMPT"


def load_ipython_extension(shell: Any) -> None:
    from IPython.core.error import UsageError
    from IPython.display import display

    def stepscope(line: str, cell: str) -> None:
        """Record this cell as `stepscope run` would, into the directory on its first line."""
        if _record.enabled():
            raise UsageError("stepscope is recording already; call stepscope.stop() first")
        source = "\n" + shell.transform_cell(cell)  # the magic has the first line
        code = compile(source, shell.compile.cache(source), "exec", dont_inherit=True)
        # Each run of the cell is an attempt, so that `stepscope diff` compares the last two.
        before, attempt = os.environ.get(_ATTEMPT), f"cell-{os.urandom(4).hex()}"
        os.environ[_ATTEMPT] = attempt
        recording = None
        try:
            path = os.path.expanduser(line.strip()) or f"{DEFAULT_FOLDER}/notebook"
            with start(path, auto=True) as recording:
                exec(code, shell.user_global_ns, shell.user_ns)
        finally:
            os.environ.pop(_ATTEMPT, None)
            os.environ.update({} if before is None else {_ATTEMPT: before})
            if recording is not None:
                display(Run(recording.path, attempt).report())  # type: ignore[no-untyped-call]

    shell.register_magic_function(stepscope, "cell")

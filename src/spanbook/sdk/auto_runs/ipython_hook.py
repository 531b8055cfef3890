"""The cells of IPython, and so of Jupyter and other notebooks."""

from functools import wraps
from typing import Any

from spanbook.sdk import activities
from spanbook.sdk.auto_runs.auto_run import AutoRun, is_needed


class _Cells:
    """Follows one shell's cells. A cell that a magic such as `%%capture` runs is part of the one around it."""

    def __init__(self, shell: Any) -> None:
        self._cell: AutoRun | None = None
        self._info: Any = None
        shell.events.register("pre_run_cell", self.begin)
        shell.events.register("post_run_cell", self.end)

    def begin(self, info: Any) -> None:
        if self._cell is None and is_needed():
            self._cell, self._info = AutoRun("cell"), info
            self._cell.begin()

    def end(self, result: Any) -> None:
        # A cell that was cancelled has no result.
        is_inner = result is not None and self._info is not None and result.info is not self._info
        if self._cell is None or is_inner:
            return
        cell, self._cell, self._info = self._cell, None, None
        if result is not None and result.execution_count is not None:
            cell.name = f"cell {result.execution_count}"
        cell.end(KeyboardInterrupt() if result is None else result.error_in_exec)
        activities.variable.set(None)


def patch(module: Any) -> None:
    shell_type = module.InteractiveShell
    init_events = shell_type.init_events

    @wraps(init_events)
    def init_followed(shell: Any) -> None:
        init_events(shell)
        _Cells(shell)

    shell_type.init_events = init_followed
    if shell_type.initialized():
        # `init` was called in a cell, whose rest is a run too.
        _Cells(shell_type.instance()).begin(None)

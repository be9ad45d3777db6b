"""Messages and progress bars, all on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from oncorisk.jobs import logs

_listeners: list[Callable[[int, int], None]] = []


def say(text: str) -> None:
    logs.write("info", "message", text)


def warn(text: str) -> None:
    logs.write("warning", "message", text)


@contextmanager
def stage(label: str) -> Iterator[None]:
    """Show a bar while a stage runs, then one line with its time. The engines move the bar."""
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    began = time.monotonic()
    logs.write("info", "stage_started", "", stage=label)
    hidden = logs.is_json() or not logs.console.is_terminal
    with Progress(
        *columns, console=logs.console, transient=True, redirect_stdout=False, disable=hidden
    ) as bars:
        bar = bars.add_task(label, total=None)
        _listeners.append(lambda done, total: bars.update(bar, completed=done, total=total))
        try:
            yield
        finally:
            _listeners.pop()
    seconds = time.monotonic() - began
    logs.write("info", "stage", f"{label} ({seconds:.1f} s)", stage=label, seconds=round(seconds, 2))


def report(done: int, total: int) -> None:
    """Tell the innermost stage, if there is one, how far its work has got."""
    if _listeners:
        _listeners[-1](done, total)

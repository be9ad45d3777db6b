"""Runs `oncorisk`, and kills it or fills its disk at a given step.

A step is a call of one of the driver's own functions, such as `records.Records.commit#1` for the first.
Unlike a time, it is the same place in the work on a quiet machine and a busy one.

    python -P tripwire.py kill STEP DELAY LATEST_STEP ARGUMENT...
    python -P tripwire.py fill STEP FILE ARGUMENT...

A kill comes DELAY seconds after STEP, or at LATEST_STEP if that is sooner, so it never misses the command.
"""

import inspect
import os
import re
import signal
import sys
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from oncorisk import jobs

_ROOT = re.escape(str(Path(jobs.__file__).parents[1]))
# How often the progress bar moves depends on the clock.
_WATCHED = re.compile(
    rf"{_ROOT}/(?:jobs/|warehouse/(?:sql/)?|ingest/bulk/|core/(?=storage))(?!progress|logs)(\w+)\.py"
)


@contextmanager
def at_each_step(react):
    """Of other threads only the history's is followed, since the rest keep to the clock."""
    calls, driver = Counter(), threading.get_ident()

    @cache
    def module_of(path):
        return (match := _WATCHED.fullmatch(path)) and match[1]

    def called(frame, *_):
        code = frame.f_code
        is_named_function = code.co_flags & inspect.CO_OPTIMIZED and "<" not in code.co_qualname
        module = is_named_function and module_of(code.co_filename)
        if module and (module == "history" or threading.get_ident() == driver):
            calls[name := f"{module}.{code.co_qualname}"] += 1
            react(f"{name}#{calls[name]}")

    sys.settrace(called)
    threading.settrace(called)
    try:
        yield
    finally:
        sys.settrace(None)
        threading.settrace(None)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _fill(path):
    with open(path, "wb", buffering=0) as ballast, suppress(OSError):  # noqa: PTH123
        while True:
            ballast.write(bytes(1 << 20))


def _reactions(arguments):
    match arguments:
        case ["kill", step, delay, latest, *rest]:
            return {
                step: threading.Timer(float(delay), _die).start if float(delay) else _die,
                latest: _die,
            }, rest
        case ["fill", step, path, *rest]:
            return {step: lambda: _fill(path)}, rest


if __name__ == "__main__":
    from oncorisk.jobs.cli import main

    reactions, sys.argv[1:] = _reactions(sys.argv[1:])
    with at_each_step(lambda step: step in reactions and reactions[step]()):
        main()

"""How a command ends: the last lines of its log, and an exit code that a scheduler can act on."""

import errno
import os
import time
from collections.abc import Callable

import typer

from oncorisk.core.errors import OncoriskError
from oncorisk.jobs import logs

# Arrow, deltalake, Spark and Ray each wrap the system's error in their own, and keep only its words.
_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


def exit_code_of(command: Callable[[], int | None]) -> int:
    began = time.monotonic()
    try:
        code = command() or 0
    except BaseException as error:  # noqa: BLE001
        code = _tell(error)
    seconds = round(time.monotonic() - began, 2)
    logs.write("error" if code else "info", "exit", "", exit_code=code, seconds=seconds)
    return code


def _tell(error: BaseException) -> int:
    causes = list(logs.causes(error))
    # A supervisor signals the engines too, and stopping one that has died then fails.
    if stop := next((each for each in causes if isinstance(each, SystemExit)), None):
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    if isinstance(error, OncoriskError):
        logs.write("error", "error", str(error) if logs.is_json() else f"Error: {error}")
        return error.exit_code
    if isinstance(error, typer.TyperException):
        return _tell_usage(error)
    if isinstance(error, typer.Abort) and not error.__cause__:
        return _tell(OncoriskError("Aborted."))
    if any(words in logs.text_of(each) for each in causes for words in _FULL):
        return _tell(OncoriskError("A disk is full. Make room, then run the same command again."))
    advice = "`oncorisk --debug` adds its text, which may hold patient data."
    logs.write("error", "error", f"Internal error: {type(error).__name__}. {advice}", error=error)
    return 1


def _tell_usage(error: typer.TyperException) -> int:
    if logs.is_json():
        logs.write("error", "error", error.format_message())
    else:
        from typer.rich_utils import rich_format_error

        rich_format_error(error)  # type: ignore[arg-type]
    return error.exit_code

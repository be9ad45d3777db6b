"""The log on stderr, as plain text or as one JSON object a line."""

import io
import json
import logging
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TextIO

from rich.console import Console

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
# Spark and Ray put a worker's frames and exception types in the text of the exception that they raise.
_FRAME = re.compile(r'File "[^"\n]+\.py", line \d+, in [\w<>]+|\b[A-Z]\w*(?:Error|Exception)\b')


@dataclass
class _Log:
    json_lines: TextIO | None = None
    debug: bool = False
    command: str | None = None
    run_id: str | None = None


_log = _Log()


def gather_libraries() -> None:
    """Send Python's `logging` and `warnings` here. Only for a process that is ours."""
    logging.basicConfig(handlers=[_Handler()])
    logging.captureWarnings(True)


def choose_format(name: str) -> str:
    if name == "json" and not _log.json_lines:
        _log.json_lines, sys.stderr = sys.stderr, _StrayOutput(sys.stderr)
    elif name != "json" and _log.json_lines:
        _log.json_lines, sys.stderr = None, _log.json_lines
    return name


def is_json() -> bool:
    return _log.json_lines is not None


def begin(command: str | None, *, debug: bool) -> None:
    _log.command, _log.debug, _log.run_id = command, debug, None


def name_run(run_id: str) -> None:
    _log.run_id = run_id


def write(
    level: str, event: str, message: str, *, error: BaseException | None = None, **facts: object
) -> None:
    """As text, a line with no message is left out."""
    frames = error and _traceback(error)
    if not _log.json_lines:
        if message or event == "message":
            console.print(f"{frames}\n{message}" if frames else message)
        return
    line = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "level": level,
        "command": _log.command,
        "run_id": _log.run_id,
        "event": event,
        "message": message.strip() or None,
        "traceback": frames,
    } | facts
    if line["message"] or event != "message":
        _log.json_lines.write(json.dumps({k: v for k, v in line.items() if v is not None}) + "\n")
        _log.json_lines.flush()


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception, then each that led to it."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def text_of(error: BaseException) -> str:
    with suppress(Exception):  # py4j asks the JVM for it, which may have stopped
        return str(error)
    return ""


def _traceback(error: BaseException) -> str:
    """An exception's text can quote a record or a password, so the log gets only its type and place."""
    if _log.debug:
        return "".join(traceback.format_exception(error)).rstrip()
    parts = (
        "Traceback (most recent call last):\n"
        + "".join(traceback.format_tb(each.__traceback__))
        + "".join(f"  quoting {frame}\n" for frame in _FRAME.findall(text_of(each)))
        + type(each).__name__
        + (f": {each.strerror}" if isinstance(each, OSError) and each.filename else "")
        for each in reversed([*causes(error)])
    )
    return "\n".join(parts)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A library fills its messages in with whatever it was handling, so only the wording is kept.
        trusted = _log.debug or record.name.startswith("oncorisk")
        message = record.getMessage() if trusted else str(record.msg)
        error = record.exc_info[1] if record.exc_info else None
        write(record.levelname.lower(), "log", message.rstrip(), error=error, logger=record.name)


class _StrayOutput(io.TextIOBase):
    """Stands in for stderr, so that a library which prints there cannot break the stream of objects."""

    encoding = "utf-8"

    def __init__(self, stderr: TextIO) -> None:
        self._stderr = stderr

    def write(self, text: str) -> int:
        if text.strip():
            write("warning", "output", text)
        return len(text)

    def fileno(self) -> int:
        return self._stderr.fileno()  # Ray hands it to faulthandler

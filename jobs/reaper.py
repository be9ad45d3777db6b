"""Clearing up after a command that was killed. Ray's two agents would outlive it by a minute.

This file also runs as a program, on the standard library alone.
"""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def reaping(*folders: Path) -> Iterator[None]:
    """However this process ends, any other that writes in these folders ends too, and they go."""
    command = [sys.executable, "-I", "-S", __file__, str(os.getpid()), *map(os.path.realpath, folders)]
    # In a session of its own, so that a signal to our process group does not take it along.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def _writers(folders: list[str]) -> set[int]:
    """Empty where there is no /proc. Ray then runs a reaper of its own."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            if any(_writes_in(folders, descriptor) for descriptor in (process / "fd").iterdir()):
                found.add(int(process.name))
    return found


def _writes_in(folders: list[str], descriptor: Path) -> bool:
    """The link's own mode tells how the file was opened, so somebody who reads a log is left alone."""
    with suppress(FileNotFoundError):
        inside = str(descriptor.readlink()).startswith(tuple(f"{folder}/" for folder in folders))
        return inside and bool(descriptor.lstat().st_mode & stat.S_IWUSR)
    return False


def _reap(command: int, folders: list[str]) -> None:
    sys.stdin.read()  # returns when the command closes the pipe, or dies
    while writers := _writers(folders) - {command}:
        for pid in writers:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.1)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(int(sys.argv[1]), sys.argv[2:])

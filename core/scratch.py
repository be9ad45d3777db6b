"""Local folders that only their owner can open, and that a later command wipes if theirs was killed."""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from oncorisk.core.errors import UsageError

# A workspace can be made in a folder that already has a `scratch` of its own, and only ours may be wiped.
PREFIX = "oncorisk-"


@contextmanager
def local_scratch(parent: Path | None = None) -> Iterator[Path]:
    """In `parent`, or else below the system's temporary folder."""
    parent = parent or _own_temporary_folder()
    parent.mkdir(mode=0o700, exist_ok=True)
    # The parent's lock keeps another command from wiping our folder before we have locked it.
    with _locked(parent, fcntl.LOCK_EX):
        _wipe_abandoned(parent)
        folder = Path(mkdtemp(prefix=PREFIX, dir=parent))
        ours = os.open(folder, os.O_RDONLY)
        fcntl.flock(ours, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(ours)


def _own_temporary_folder() -> Path:
    folder = Path(gettempdir(), f"{PREFIX}{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o007:
        raise UsageError(f"{folder} is not a private folder of this user's. Remove it, or set TMPDIR.")
    return folder


def _wipe_abandoned(parent: Path) -> None:
    """A folder that nobody holds was left by a command that was killed."""
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(BlockingIOError, FileNotFoundError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, flags: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, flags)
        yield
    finally:
        os.close(descriptor)

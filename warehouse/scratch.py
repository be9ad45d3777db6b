"""Scratch folders. They hold patient data, so they lie inside the workspace and never outlive a command."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from oncorisk.core import storage
from oncorisk.core.errors import OncoriskError, WorkspaceBusyError
from oncorisk.core.scratch import PREFIX, local_scratch
from oncorisk.warehouse.locks import exclusive
from oncorisk.warehouse.workspace import Workspace


def private_scratch(workspace: Workspace) -> AbstractContextManager[Path]:
    """Taking one also wipes those that killed commands left."""
    return _on_s3(workspace) if storage.is_remote(workspace.root) else local_scratch(workspace.scratch)


def new_folder(parent: Path) -> Path:
    (folder := parent / secrets.token_hex(8)).mkdir()
    return folder


def subfolder(parent: Path) -> AbstractContextManager[Path]:
    """A part of a scratch folder that is wiped sooner."""
    return _wiped(new_folder(parent))


@contextmanager
def _on_s3(workspace: Workspace) -> Iterator[Path]:
    for folder in list(workspace.scratch.glob(f"{PREFIX}*")):
        with suppress(WorkspaceBusyError), exclusive(workspace, folder.name):
            storage.remove(folder)
    name = PREFIX + secrets.token_hex(8)
    with exclusive(workspace, name), _wiped(workspace.scratch / name) as folder:
        yield folder


@contextmanager
def _wiped(folder: Path) -> Iterator[Path]:
    try:
        yield folder
    finally:
        with suppress(OSError, OncoriskError):  # the next command will do it
            storage.remove(folder)

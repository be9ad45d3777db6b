"""A consistent copy of a workspace and its warehouse, taken while a server and streams go on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from oncorisk.core import storage
from oncorisk.core.errors import UsageError
from oncorisk.core.records import Kind
from oncorisk.jobs.progress import say, stage
from oncorisk.jobs.retention import UNFINISHED_RUNS
from oncorisk.warehouse import backups, locks
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.sql import Warehouse, copying, tables
from oncorisk.warehouse.sql.audit import operator
from oncorisk.warehouse.workspace import FORMAT_VERSION, Workspace

# Only a run, a rescoring or `forget` changes these.
_KEPT_BY_RUNS = ("tables/history", "models", "studies", UNFINISHED_RUNS)
# A load can change these.
_KEPT_BY_LOADS = ("tables/records/_delta_log", "kafka")
DATA = (*_KEPT_BY_RUNS, "tables", "kafka", "pull", "forgotten.bin")
_UNFINISHED = "unfinished-backup"


def backup(workspace: Workspace, folder: Path) -> None:
    folder = _check_target(workspace, folder)
    root = workspace.root

    def copy(files: Iterable[Path]) -> None:
        storage.copy_files({f: folder / backups.FILES / f.relative_to(root).as_posix() for f in files})

    with _filling(folder), Warehouse.open(workspace) as warehouse:
        with stage("Copying"), locks.between_runs(workspace, wait=True):
            warehouse.audit(operator(), "backup")
            # Before the records: a pull that starts from an earlier time only fetches some of them twice.
            copy([*_existing(root, "oncorisk.toml", "codes.csv"), *(root / "pull").glob("*/state.json")])
            with locks.append_lock(workspace):
                records = Records(workspace)
                stored = [file.path for kind in Kind for file in records.files(kind)]
                copy([*_under(root, _KEPT_BY_LOADS), *_existing(root, "forgotten.bin")])
            copy([*stored, *_under(root, _KEPT_BY_RUNS)])
            with warehouse.reading() as connection:
                last_ids = copying.dump_tables(connection, folder / backups.SQL)
            runs = warehouse.runs()
            locks.confirm()
        with stage("Taking checksums"):
            formats = FORMAT_VERSION, tables.FORMAT_VERSION
            files = backups.contents(folder)
            about = backups.FORMAT_VERSION, datetime.now(UTC), version("oncorisk")
            backups.seal(folder, backups.Manifest(*about, *formats, last_ids, len(files)))
    size = sum(file.stat().st_size for file in files)
    say(f"Backed up to {folder}: {size / 1e6:,.1f} MB. Runs: {len(runs):,}. It is not encrypted.")


def _check_target(workspace: Workspace, given: Path) -> Path:
    if storage.is_remote(folder := storage.locate(given)):
        raise UsageError("A backup is written to a local folder. Copy it elsewhere afterwards.")
    if Records(workspace).version is None:
        raise UsageError(f"{workspace.root} holds no records. Is it the workspace that you meant?")
    if not storage.is_remote(workspace.root) and folder.is_relative_to(workspace.root):
        raise UsageError("A backup cannot lie in the workspace. Name a folder on another disk.")
    if folder.exists() and not (
        folder.is_dir() and ((folder / _UNFINISHED).exists() or not any(folder.iterdir()))
    ):
        raise UsageError(f"{given} is not empty, and a backup replaces nothing. Name a new folder.")
    return folder


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    """A failure leaves no part of a backup, and the next try clears what a kill left."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        (folder / _UNFINISHED).touch()
    except OSError as error:
        raise UsageError(f"Cannot write in {folder}: {error.strerror}.") from None
    backups.clear(folder)
    try:
        yield
    except BaseException:
        backups.clear(folder)
        raise
    finally:
        (folder / _UNFINISHED).unlink()


def _existing(root: Path, *names: str) -> list[Path]:
    return [root / name for name in names if (root / name).exists()]


def _under(root: Path, folders: Iterable[str]) -> list[Path]:
    files = (file for folder in folders for file in storage.files_under(root / folder))
    return [
        file for file in files if not any(part.endswith(".draft") for part in file.relative_to(root).parts)
    ]

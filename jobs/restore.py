"""A backup into an empty workspace, without the patients who have been forgotten since."""

import secrets
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import sqlalchemy as sa

from oncorisk.core import storage
from oncorisk.core.errors import InputError, UsageError
from oncorisk.core.records import Domain
from oncorisk.jobs.backup import DATA
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.progress import say, stage, warn
from oncorisk.jobs.purging import PATIENT_DATA
from oncorisk.warehouse import backups
from oncorisk.warehouse.forgotten import Forgotten, Named
from oncorisk.warehouse.locks import append_lock, run_lock
from oncorisk.warehouse.records import Records, read_file
from oncorisk.warehouse.sql import Warehouse, copying, tables
from oncorisk.warehouse.sql.audit import operator, record
from oncorisk.warehouse.workspace import FORMAT_VERSION, Workspace

_LIST, _UNFINISHED = "forgotten.bin", "unfinished-restore"
_KEY_BYTES, _HASH_BYTES = 32, 8


def restore(target: Path, folder: Path, newest_list: Path | None) -> None:
    """Until it has finished, other commands refuse the workspace, and the same command goes on with it."""
    with stage("Checking the backup"):
        manifest, names = backups.verify(folder)
    if (manifest.workspace_format, manifest.sql_format) != (FORMAT_VERSION, tables.FORMAT_VERSION):
        raise UsageError(
            f"Restore this backup with oncorisk {manifest.oncorisk}, which took it. Then upgrade."
        )
    files = folder / backups.FILES
    forgotten = _longer_list(files / _LIST, newest_list)

    workspace = Workspace.open(target, restoring=True)
    mark = workspace.root / _UNFINISHED
    if not mark.exists() and any((workspace.root / name).exists() for name in DATA):
        raise UsageError(
            f"{workspace.root} holds data, and a restore replaces nothing. Name a new workspace."
        )
    # Nothing may have read the settings before this.
    _take_settings(workspace, files)
    with run_lock(workspace), append_lock(workspace), Warehouse.open(workspace) as warehouse:
        attempt = mark.read_text() if mark.exists() else secrets.token_hex(4)
        entry = f"the backup of {manifest.taken.isoformat()}, attempt {attempt}"
        if not _has_loaded(warehouse, entry):
            storage.write_whole(mark, attempt)
            with stage("Copying"):
                _copy_files(workspace, files, names)
                with warehouse.writing() as connection:
                    copying.load_tables(connection, folder / backups.SQL, manifest.last_ids)
                    record(connection, operator(), "restore", entry)
        if forgotten:
            storage.write_whole(workspace.root / _LIST, forgotten)
            _forget_again(workspace)
        mark.unlink()
    say(f"Restored {workspace.root} as it was at {manifest.taken:%F %T} UTC.")


def _take_settings(workspace: Workspace, files: Path) -> None:
    """Settings that are already there stay, so that the new workspace can name a warehouse of its own."""
    theirs, ours = files / workspace.settings_file.name, workspace.settings_file.read_bytes()
    if not theirs.exists() or theirs.read_bytes() == ours:
        return
    if all(not line.strip() or line.startswith(b"#") for line in ours.splitlines()):
        storage.copy_file(theirs, workspace.settings_file)
    else:
        warn(f"{workspace.settings_file} stays as it is. The backup's settings are in {theirs}.")


def _has_loaded(warehouse: Warehouse, entry: str) -> bool:
    """Whether an earlier attempt got as far as the SQL tables, which come last and in one transaction."""
    ours = sa.select(tables.audit).where(tables.audit.c.action == "restore", tables.audit.c.detail == entry)
    with warehouse.reading() as connection:
        if copying.is_empty(connection):
            return False
        if connection.execute(ours).first():
            return True
    raise UsageError(
        "The SQL warehouse holds data, and a restore replaces nothing. "
        "Name a new workspace, and for PostgreSQL an empty database in warehouse.url."
    )


def _copy_files(workspace: Workspace, files: Path, names: list[str]) -> None:
    for name in DATA:
        storage.remove(workspace.root / name)  # an interrupted attempt's
    wanted = (name for name in names if name != workspace.settings_file.name)
    storage.copy_files({files / name: workspace.root / name for name in wanted})
    storage.make_durable(*(workspace.root / name for name in DATA if (workspace.root / name).exists()))


def _longer_list(in_backup: Path, newest: Path | None) -> bytes | None:
    """The newest list of forgotten patients, unless it has nobody that the backup's lacks."""
    if newest is None:
        return None
    try:
        later = storage.locate(newest).read_bytes()
    except OSError as error:
        raise UsageError(
            f"Cannot read {newest}: {error.strerror}. Name a workspace's {_LIST}. "
            "A site that has never run `forget` has none, and passes --nobody-forgotten."
        ) from None
    earlier = in_backup.read_bytes() if in_backup.exists() else later[:_KEY_BYTES]
    if not _continues(later, earlier):
        raise InputError(
            f"{newest} is not this workspace's {_LIST}, is damaged, or is older than the backup."
        )
    return None if later == earlier else later


def _continues(later: bytes, earlier: bytes) -> bool:
    if len(later) <= _KEY_BYTES or len(later) % _HASH_BYTES or later[:_KEY_BYTES] != earlier[:_KEY_BYTES]:
        return False
    new, old = (np.frombuffer(each[_KEY_BYTES:], "<u8") for each in (later, earlier))
    return bool((new[1:] > new[:-1]).all() and np.isin(old, new).all())


def _forget_again(workspace: Workspace) -> None:
    from oncorisk.jobs.forget import erase

    records, listed = Records(workspace), defaultdict(set)
    for file in (file for kind in PATIENT_DATA for file in records.files(kind)):
        rows = read_file(file, ["source", "domain", "id", "subject"])
        names = pc.if_else(pc.equal(rows["domain"], Domain.PATIENT.value), rows["id"], rows["subject"])
        for source in pc.unique(rows["source"]).to_pylist():
            theirs = pc.unique(names.filter(pc.equal(rows["source"], source)))
            listed[source].update(
                theirs.filter(Forgotten.of(workspace, source).lists(Named.PATIENT, theirs)).to_pylist()
            )
    with Engines(workspace) as engines:
        erased = sum(erase(workspace, engines, source, ids) for source, ids in listed.items() if ids)
    Records(workspace).vacuum()  # an interrupted attempt may have got as far as the commit
    say(f"Erased again: {erased:,} record versions of patients who were forgotten after the backup.")

"""Workspace locks: the kernel's on a disk, and PostgreSQL's for S3. Both die with their process."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import blake2b
from typing import Any

from oncorisk.core import storage
from oncorisk.core.errors import OncoriskError, WorkspaceBusyError
from oncorisk.warehouse.workspace import Workspace

_AT_ONCE = fcntl.LOCK_EX | fcntl.LOCK_NB
# No timeout of the server's may end a lock, but a machine that vanishes must lose its own within a minute.
_SESSION = """SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0;
SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"""
_sessions: list[Any] = []  # the connections on which this process holds locks
_using_sessions = threading.Lock()


@contextmanager
def run_lock(workspace: Workspace) -> Iterator[None]:
    """Held while scoring or training. A second run is refused, and a stream's rescoring is waited for."""
    with _hold(workspace, "run.lock", _AT_ONCE), _hold(workspace, "score.lock", fcntl.LOCK_EX):
        yield


def between_runs(workspace: Workspace, *, wait: bool = False) -> AbstractContextManager[None]:
    """Held by a stream while it rescores or vacuums. Refused during a run, so that it can go on loading."""
    return _hold(workspace, "score.lock", fcntl.LOCK_EX if wait else _AT_ONCE)


def append_lock(workspace: Workspace) -> AbstractContextManager[None]:
    """Held while adding records. A second ingest waits its turn."""
    return _hold(workspace, "append.lock", fcntl.LOCK_EX)


def reading_lock(workspace: Workspace) -> AbstractContextManager[None]:
    """Held by any number of commands while they read the files of one records version."""
    return _hold(workspace, "read.lock", fcntl.LOCK_SH)


def between_readers(workspace: Workspace) -> AbstractContextManager[None]:
    return _hold(workspace, "read.lock", _AT_ONCE)


def timelines_lock(workspace: Workspace, *, replacing: bool) -> AbstractContextManager[None]:
    """Held while copying the kept timelines, in or out, so that nobody gets a mixture of two."""
    return _hold(workspace, "timelines.lock", fcntl.LOCK_EX if replacing else fcntl.LOCK_SH)


def warehouse_lock(workspace: Workspace) -> AbstractContextManager[None]:
    """SQLite's own waiting polls, and would seldom find the gap between two of a night's transactions."""
    return _hold(workspace, "warehouse.lock", fcntl.LOCK_EX)


def exclusive(workspace: Workspace, name: str) -> AbstractContextManager[None]:
    """A lock on something that only one command may use. A second is refused."""
    return _hold(workspace, name, _AT_ONCE)


def confirm() -> None:
    """Call before a commit or a delete. A lock ends with its connection, and another run may then have it."""
    with _using_sessions:
        for session in _sessions:
            try:
                session.execute("SELECT 1")
            except session.Error:
                raise OncoriskError(
                    "The connection that held the workspace's lock was lost, so this command stopped "
                    "before its next commit. Check PostgreSQL, then run it again."
                ) from None


def _hold(workspace: Workspace, name: str, flags: int) -> AbstractContextManager[None]:
    return (_in_postgres if storage.is_remote(workspace.root) else _in_kernel)(workspace, name, flags)


def _busy(workspace: Workspace) -> WorkspaceBusyError:
    return WorkspaceBusyError(f"Another run holds {workspace.root}. Try again when it ends.")


@contextmanager
def _in_kernel(workspace: Workspace, name: str, flags: int) -> Iterator[None]:
    with (workspace.root / name).open("a") as file:
        try:
            fcntl.flock(file, flags)
        except BlockingIOError:
            raise _busy(workspace) from None
        yield


@contextmanager
def _in_postgres(workspace: Workspace, name: str, flags: int) -> Iterator[None]:
    from oncorisk.warehouse.sql.database import Database

    # Advisory locks belong to one database, and a database to one workspace.
    key = int.from_bytes(blake2b(f"oncorisk {name}".encode(), digest_size=8).digest(), signed=True)
    waits, shared = not flags & fcntl.LOCK_NB, "_shared" if flags & fcntl.LOCK_SH else ""
    with Database(workspace).session() as session:
        session.execute(_SESSION)
        answer = session.execute(f"SELECT pg{'' if waits else '_try'}_advisory_lock{shared}(%s)", [key])
        if not (waits or answer.fetchone()[0]):
            raise _busy(workspace)
        with _using_sessions:
            _sessions.append(session)
        try:
            yield
        finally:
            with _using_sessions:
                _sessions.remove(session)
            with suppress(session.Error):  # closing alone would free it a moment too late for the next try
                session.execute("SELECT pg_advisory_unlock_all()")

"""Connections and transactions, alike on SQLite and PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from oncorisk.core.errors import OncoriskError, UsageError
from oncorisk.warehouse import locks
from oncorisk.warehouse.sql.tables import FORMAT_VERSION
from oncorisk.warehouse.workspace import Workspace, require_format

_CONNECTIONS = 8
_PATIENCE_SECONDS = 60


class WarehouseError(OncoriskError):
    """The database failed. Drivers quote addresses and rows, so only the kind of failure is told."""


class Database:
    def __init__(self, workspace: Workspace) -> None:
        url = workspace.settings.warehouse.url
        self.is_sqlite = url is None
        self._workspace = workspace
        self.engine = _postgres(url.get_secret_value()) if url else _sqlite(workspace.root / "warehouse.db")

    def migrate(self) -> None:
        with self.reading() as connection:
            version = _version(connection)
        require_format("The SQL warehouse", version, FORMAT_VERSION)
        if version < FORMAT_VERSION:
            from oncorisk.warehouse.sql.migrations import upgrade

            with locks.warehouse_lock(self._workspace), self._transaction("BEGIN IMMEDIATE") as connection:
                upgrade(connection)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One snapshot. It waits for no writer, and no writer waits for it."""
        with self._transaction("BEGIN") as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction. Keep it short: SQLite has one writer at a time."""
        if self.is_sqlite:
            with locks.warehouse_lock(self._workspace), self._transaction("BEGIN IMMEDIATE") as connection:
                yield connection
        else:
            with self._transaction() as connection:
                yield connection
                locks.confirm()

    @contextmanager
    def session(self) -> Iterator[Any]:
        """A psycopg connection outside the pool and outside any transaction, to hold a lock on."""
        with self._connect() as connection:
            session: Any = connection.connection.driver_connection
            connection.detach()
            session.autocommit = True
            try:
                yield session
            finally:
                connection.invalidate()
                session.close()

    def compact(self) -> None:
        """Rewrite the files, so that deleted rows are gone from them."""
        with locks.warehouse_lock(self._workspace), self._connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("VACUUM")
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise WarehouseError("A long query keeps old rows in the warehouse. Repeat when it ends.")
            else:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                for table in sa.inspect(connection).get_table_names():
                    name = connection.dialect.identifier_preparer.quote(table)
                    connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {name}")

    @contextmanager
    def _transaction(self, sqlite_begin: str = "BEGIN") -> Iterator[sa.Connection]:
        with self._connect() as connection, connection.begin():
            if self.is_sqlite:
                connection.exec_driver_sql(sqlite_begin)
            yield connection

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = getattr(error, "orig", error)
            kind = getattr(cause, "sqlite_errorname", type(cause).__name__)
            if kind in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "DiskFull"):
                raise WarehouseError(
                    "The SQL warehouse's disk is full. Make room, then run the same command again."
                ) from None
            if self.is_sqlite:
                raise WarehouseError(f"Cannot use {self.engine.url.database}: {kind}.") from None
            raise WarehouseError(
                f"Cannot use the PostgreSQL warehouse: {kind}. "
                "Check that the server is up, and the database, user and password in warehouse.url."
            ) from None


def _version(connection: sa.Connection) -> int:
    if not sa.inspect(connection).has_table("alembic_version"):
        return 0
    return int(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one())


def _sqlite(path: Path) -> sa.Engine:
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its log the same mode
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": _PATIENCE_SECONDS},
        pool_size=_CONNECTIONS,
        max_overflow=-1,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Zeroing each night's old rows would double the writing; erasure rewrites the file instead.
        connection.executescript(
            "PRAGMA page_size=16384; "  # for a new file, into which a night then writes a third faster
            "PRAGMA journal_mode=WAL; PRAGMA secure_delete=OFF; PRAGMA journal_size_limit=67108864"
        )

    return engine


def _postgres(address: str) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise UsageError("warehouse.url must look like postgresql://user:password@host/name.")
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        # Without the second, a request to a machine that has vanished would wait for a quarter of an hour.
        connect_args={"connect_timeout": 10, "tcp_user_timeout": 1000 * _PATIENCE_SECONDS},
        pool_size=_CONNECTIONS,
        max_overflow=4 * _CONNECTIONS,
        pool_pre_ping=True,
        hide_parameters=True,
    )

"""Every SQL table to Parquet and back, alike for SQLite and PostgreSQL."""

import json
from datetime import date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from oncorisk.core.storage import writing
from oncorisk.warehouse.sql.tables import Instant, metadata

_ROWS_AT_ONCE = 5_000
_ARROW = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.large_binary(),
    date: pa.date32(),
    datetime: pa.timestamp("us", "UTC"),
}
_SEQUENCE = "pg_get_serial_sequence(:table, :column)"


def dump_tables(connection: sa.Connection, folder: Path) -> dict[str, int]:
    """Returns the last id that each table gave out. Its row may be erased, but the audit log names it."""
    for table in metadata.tables.values():
        schema = pa.schema({column.name: _ARROW[_python_type(column)] for column in table.c})
        query = sa.select(*(sa.cast(c, sa.Text) if _is_json(c) else c for c in table.c))
        with (
            writing(folder / f"{table.name}.parquet") as file,
            pq.ParquetWriter(file, schema, compression="zstd", write_statistics=False) as writer,
        ):
            for rows in connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).partitions():
                writer.write(pa.record_batch(list(zip(*rows, strict=True)), schema))
    if connection.dialect.name == "sqlite":
        return dict(connection.exec_driver_sql("SELECT name, seq FROM sqlite_sequence").all())
    query_last = sa.text(f"SELECT pg_sequence_last_value({_SEQUENCE}::regclass)")
    return {name: connection.scalar(query_last, where) or 0 for name, where in _counters().items()}


def load_tables(connection: sa.Connection, folder: Path, last_ids: dict[str, int]) -> None:
    for table in metadata.tables.values():
        with pq.ParquetFile(folder / f"{table.name}.parquet") as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE):
                rows = batch.to_pylist()
                for name in (column.name for column in table.c if _is_json(column)):
                    rows = [row | {name: json.loads(row[name])} for row in rows]
                connection.execute(table.insert(), rows)
    for name, where in _counters().items():
        highest = connection.scalar(sa.func.max(metadata.tables[name].c[where["column"]])) or 0
        values = where | {"last": max(highest, last_ids.get(name, 0))}
        if connection.dialect.name == "sqlite":
            connection.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
            connection.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)
        elif values["last"]:
            connection.execute(sa.text(f"SELECT setval({_SEQUENCE}, :last)"), values)


def is_empty(connection: sa.Connection) -> bool:
    return not any(connection.execute(table.select().limit(1)).first() for table in metadata.tables.values())


def _counters() -> dict[str, dict[str, str]]:
    return {
        name: {"table": name, "column": table.autoincrement_column.name}
        for name, table in metadata.tables.items()
        if table.autoincrement_column is not None
    }


def _is_json(column: sa.Column) -> bool:
    return isinstance(column.type, sa.JSON)


def _python_type(column: sa.Column) -> type:
    return (
        datetime if isinstance(column.type, Instant) else str if _is_json(column) else column.type.python_type
    )

"""Adding many rows at once, by each database's quickest way."""

from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from pyarrow.csv import WriteOptions, write_csv

# SQLite spends more on starting a statement than on storing a row.
_ROWS_A_STATEMENT = 25


def load(connection: sa.Connection, table: sa.Table, rows: pa.Table) -> None:
    """`rows` has every column of `table`, and may have more."""
    if rows.num_rows:
        write = _insert if connection.dialect.name == "sqlite" else _copy
        write(connection.connection.cursor(), table.name, rows.select(table.c.keys()))


def _insert(cursor: Any, name: str, rows: pa.Table) -> None:
    values = np.empty(rows.shape, object)
    for index, column in enumerate(rows.columns):
        values[:, index] = _bindable(column.combine_chunks())
    row = f"({','.join('?' * rows.num_columns)})"
    grouped = len(values) - len(values) % _ROWS_A_STATEMENT
    for some, count in ((values[:grouped], _ROWS_A_STATEMENT), (values[grouped:], 1)):
        statement = f"INSERT INTO {name} VALUES {','.join([row] * count)}"
        cursor.executemany(statement, some.reshape(-1, count * rows.num_columns).tolist())


def _bindable(column: pa.Array) -> np.ndarray:
    """SQLite stores NaN as NULL, and Python binds a float several times faster than None or a bool."""
    if column.type in (pa.string(), pa.date32()):
        coded = column.cast(pa.string()).dictionary_encode()
        distinct = np.append(coded.dictionary.to_numpy(zero_copy_only=False), np.nan)
        return distinct[coded.indices.fill_null(-1).to_numpy()]
    return (column.cast(pa.int8()) if column.type == pa.bool_() else column).to_numpy(zero_copy_only=False)


def _copy(cursor: Any, name: str, rows: pa.Table) -> None:
    """Arrow quotes every text and leaves a null bare, which is how PostgreSQL tells them apart."""
    columns = [_as_bytea(each) if each.type == pa.large_binary() else each for each in rows.columns]
    text = pa.BufferOutputStream()
    write_csv(pa.table(columns, rows.column_names), text, WriteOptions(include_header=False))
    with cursor.copy(f"COPY {name} FROM STDIN (FORMAT csv, ENCODING 'UTF8')") as copy:
        copy.write(memoryview(text.getvalue()))


def _as_bytea(column: pa.ChunkedArray) -> pa.Array:
    return pa.array(
        [None if each is None else f"\\x{each.hex()}" for each in column.to_pylist()], pa.string()
    )

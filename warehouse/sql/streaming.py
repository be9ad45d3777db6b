"""The live run's tables, as streams of Arrow batches.

Every batch of a stream comes from one snapshot, whatever is published while they are read.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from oncorisk.warehouse.sql import tables
from oncorisk.warehouse.sql.database import Database
from oncorisk.warehouse.sql.patient import last_number
from oncorisk.warehouse.sql.runs import live_run

_BATCH_ROWS, _BATCH_PATIENTS = 5_000, 500
_ARROW_TYPES = {
    sa.Text: pa.string(),
    sa.String: pa.string(),
    sa.Integer: pa.int32(),
    sa.Double: pa.float64(),
    sa.Boolean: pa.bool_(),
    sa.Date: pa.date32(),
}
WORKLIST = tables.WORKLIST_VIEW.order_by(*tables.NAVIGATOR_ORDER)


def stream(database: Database, query: sa.Select[Any]) -> pa.RecordBatchReader:
    def batches() -> Iterator[pa.RecordBatch]:
        with database.reading() as connection:
            for rows in connection.execute(query.execution_options(yield_per=_BATCH_ROWS)).partitions():
                yield _batch(query, rows)

    return pa.RecordBatchReader.from_batches(_schema(query), batches())


def risk_scores(database: Database) -> pa.RecordBatchReader:
    """The view's rows, joined here: the driver would make each patient's id and date anew for every row."""
    schema = _schema(tables.RISK_SCORES_VIEW)
    whose = _of_some_patients(tables.patients, schema.names)
    scores = _of_some_patients(tables.scores, schema.names).order_by(tables.scores.c.position)

    def batches() -> Iterator[pa.RecordBatch]:
        with database.reading() as connection:
            if (run := live_run(connection)) is None:
                return
            for first in range(0, last_number(connection) + 1, _BATCH_PATIENTS):
                span = {"first": first, "last": first + _BATCH_PATIENTS - 1}
                people, rows = (
                    _batch(each, connection.execute(each, span).all()) for each in (whose, scores)
                )
                people = people.take(pc.index_in(rows["number"], people["number"]))
                constants = (pa.repeat(each, len(rows)) for each in (run.run_id, run.as_of))
                yield pa.record_batch([*constants, *people.columns[1:], *rows.columns[1:]], schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _of_some_patients(table: sa.Table, names: Iterable[str]) -> sa.Select[Any]:
    number = table.c.number
    return (
        sa.select(number, *(table.c[name] for name in names if name in table.c))
        .where(
            table.c.run_key == tables.LIVE_KEY, number.between(sa.bindparam("first"), sa.bindparam("last"))
        )
        .order_by(number)
    )


def _schema(query: sa.Select[Any]) -> pa.Schema:
    return pa.schema([(column.name, _ARROW_TYPES[type(column.type)]) for column in query.selected_columns])


def _batch(query: sa.Select[Any], rows: Sequence[sa.Row[Any]]) -> pa.RecordBatch:
    return pa.RecordBatch.from_struct_array(pa.array(list(map(tuple, rows)), pa.struct(_schema(query))))

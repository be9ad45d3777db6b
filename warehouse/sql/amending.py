"""Replacing some patients in the live run: rows are loaded unseen, then exchanged in one transaction."""

from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from oncorisk.warehouse.sql import tables
from oncorisk.warehouse.sql.database import Database
from oncorisk.warehouse.sql.publishing import RUN_TABLES, drop_all_but_live, stage_shards
from oncorisk.warehouse.sql.raising import Raising
from oncorisk.warehouse.sql.runs import Run

Patient = tuple[str, str]  # source and id
_AT_ONCE = 500
_patients, _raised, _runs = tables.patients, tables.raised, tables.runs


def amend(
    database: Database, run: Run, touched: Sequence[Patient], shards: Iterable[Path]
) -> tuple[int, int]:
    """`run` is the live one, as it will now read. A touched patient that no shard holds leaves it.

    Returns how many tasks are new, and how many closed. The caller keeps any run from publishing meanwhile.
    """
    drop_all_but_live(database)
    with database.reading() as connection:
        live_key = connection.scalar(sa.select(tables.LIVE_KEY))
        staged_key = connection.scalar(sa.func.max(_runs.c.run_key)) + 1
    raising = Raising(database, run, staged_key, run)
    stage_shards(raising, shards)

    with database.reading() as connection:
        numbers, their_tasks = _as_they_stand(connection, live_key, touched)
        last = connection.scalar(
            sa.select(sa.func.max(_patients.c.number)).where(_patients.c.run_key == live_key)
        )
        staged = connection.execute(
            sa.select(*_patients.c["number", "source", "patient_id"]).where(_patients.c.run_key == staged_key)
        ).all()
    closed = [task_id for task_id in raising.closed() if task_id in their_tasks]
    unused = count((last or 0) + 1)
    moves = [
        {"staged": number, "live": numbers[source, name] if (source, name) in numbers else next(unused)}
        for number, source, name in staged
    ]
    with database.writing() as connection:
        raising.settle(connection, closed)
        for table in RUN_TABLES:
            if numbers:
                hers = (table.c.run_key == live_key) & (table.c.number == sa.bindparam("live"))
                connection.execute(table.delete().where(hers), [{"live": n} for n in numbers.values()])
            if moves:
                hers = (table.c.run_key == staged_key) & (table.c.number == sa.bindparam("staged"))
                move = table.update().where(hers).values(run_key=live_key, number=sa.bindparam("live"))
                connection.execute(move, moves)
        connection.execute(
            _runs.update()
            .where(_runs.c.run_key == live_key)
            .values(records_version=run.records_version, synthetic=run.synthetic, summary=run.summary)
        )
    return raising.added, len(closed)


def _as_they_stand(
    connection: sa.Connection, live_key: int, touched: Sequence[Patient]
) -> tuple[dict[Patient, int], set[int]]:
    """The touched patients' numbers in the live run, and the ids of their tasks."""
    numbers: dict[Patient, int] = {}
    tasks = set()
    for start in range(0, len(touched), _AT_ONCE):
        some = set(touched[start : start + _AT_ONCE])
        found = connection.execute(
            sa.select(*_patients.c["source", "patient_id", "number"], _raised.c.task_id)
            .outerjoin_from(_patients, _raised, tables.same_patient(_patients, _raised))
            .where(_patients.c.run_key == live_key, _patients.c.patient_id.in_([name for _, name in some]))
        )
        for row in found:
            if (row.source, row.patient_id) in some:
                numbers[row.source, row.patient_id] = row.number
                tasks.add(row.task_id)
    return numbers, tasks - {None}

"""What retention does to the list of runs. The live run is never touched."""

from collections.abc import Iterable
from datetime import date

import sqlalchemy as sa

from oncorisk.warehouse.sql.database import Database
from oncorisk.warehouse.sql.runs import Run
from oncorisk.warehouse.sql.tables import runs

HISTORY_DELETED = "history_deleted"  # in a run's summary: the day


def mark_history_deleted(database: Database, expired: Iterable[Run], day: date) -> None:
    for run in expired:
        with database.writing() as connection:
            summary = run.summary | {HISTORY_DELETED: day.isoformat()}
            connection.execute(runs.update().where(_past(run)).values(summary=summary))


def unlist(database: Database, expired: Iterable[Run]) -> None:
    for run in expired:
        with database.writing() as connection:
            connection.execute(runs.delete().where(_past(run)))


def _past(run: Run) -> sa.ColumnElement[bool]:
    return (runs.c.run_id == run.run_id) & ~runs.c.live

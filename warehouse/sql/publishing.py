"""Publishing a run: load its rows unseen, make it live in one transaction, then drop the old run's rows.

One long transaction would hold SQLite's only writer, and with it every navigator's edit and every audited
page view, for as long as the load takes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from oncorisk.core.storage import read_parquet
from oncorisk.warehouse.sql import tables
from oncorisk.warehouse.sql.database import Database
from oncorisk.warehouse.sql.folding import fold
from oncorisk.warehouse.sql.loading import load
from oncorisk.warehouse.sql.raising import Raising
from oncorisk.warehouse.sql.runs import Run, live_run, task_counts
from oncorisk.warehouse.sql.trends import extend_trends

# Few enough that no transaction keeps another writer waiting for more than some tens of milliseconds.
_PATIENTS_AT_ONCE = 250
# Patients go last, so that an interrupted drop can still be found and finished.
RUN_TABLES = (tables.scores, tables.charts, tables.raised, tables.merged_ids, tables.patients)
_LIVE_TRENDS = (
    sa.select(*tables.patients.c["source", "patient_id"], tables.charts.c.trends)
    .join_from(tables.patients, tables.charts, tables.same_patient(tables.patients, tables.charts))
    .where(tables.patients.c.run_key == tables.LIVE_KEY)
    .where(tables.patients.c.patient_id.in_(sa.bindparam("ids")))
)


@dataclass(frozen=True)
class Publication:
    published: bool  # False for a back-dated run, which is only recorded
    live: Run
    patients: int = 0
    open_tasks: int = 0
    new_tasks: int = 0
    closed_tasks: int = 0


def publish(database: Database, run: Run, shards: Iterable[Path], ready: Callable[[], object]) -> Publication:
    with database.reading() as connection:
        live = live_run(connection)
        run_key = (connection.scalar(sa.func.max(tables.runs.c.run_key)) or 0) + 1
    drop_all_but_live(database)
    if live and run.as_of < live.as_of:
        ready()
        with database.writing() as connection:
            _record(connection, replace(run, published=False), run_key)
        return Publication(published=False, live=live)

    run = replace(run, published=True)
    raising = Raising(database, run, run_key, live)
    patients = stage_shards(raising, shards)
    closed = raising.closed()
    if not database.is_sqlite:
        with database.writing() as connection:
            connection.exec_driver_sql(f"ANALYZE {', '.join(each.name for each in RUN_TABLES)}, tasks")
    ready()
    with database.writing() as connection:
        raising.settle(connection, closed)
        connection.execute(tables.runs.update().where(tables.runs.c.live).values(live=False))
        _record(connection, run, run_key)

    drop_all_but_live(database)
    with database.reading() as connection:
        open_tasks = sum(task_counts(connection).values())
    return Publication(True, run, patients, open_tasks, raising.new, len(closed))


def stage_shards(raising: Raising, shards: Iterable[Path]) -> int:
    """Load the rows under a key that is not live, and count the patients."""
    patients = 0
    for folder in shards:
        for part in _parts(folder, first_number=patients):
            _stage(raising, *part)
            patients += part[0].num_rows
    return patients


def _record(connection: sa.Connection, run: Run, run_key: int) -> None:
    connection.execute(tables.runs.insert(), asdict(run) | {"run_key": run_key, "live": run.published})


def _parts(folder: Path, *, first_number: int) -> Iterator[list[pa.Table]]:
    """A shard's patients, scores, tasks and packed facts, numbered by patient, a few patients at a time."""
    patients, scores, tasks, facts = (
        read_parquet(folder / f"{name}.parquet") for name in ("patients", "scores", "tasks", "facts")
    )
    edges = np.arange(0, patients.num_rows + _PATIENTS_AT_ONCE, _PATIENTS_AT_ONCE) + first_number
    cut = []
    for table in (patients, scores, tasks, facts):
        number = pc.add(pc.index_in(_identity(table), _identity(patients)), first_number)
        rows = _without_nul(table).append_column("number", number).filter(number.is_valid()).sort_by("number")
        cut.append((rows, np.searchsorted(rows["number"].to_numpy(), edges)))
    for part in range(len(edges) - 1):
        yield [rows[starts[part] : starts[part + 1]] for rows, starts in cut]


def _identity(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["source"], table["patient_id"], "\0")


def _without_nul(table: pa.Table) -> pa.Table:
    """PostgreSQL cannot store that character, and one stray byte in a name must not stop the night."""
    for index, column in enumerate(table.columns):
        if column.type == pa.string() and pc.any(pc.match_substring_regex(column, r"\x00")).as_py():
            table = table.set_column(index, table.field(index), pc.replace_substring(column, "\0", "\ufffd"))
    return table


def _stage(raising: Raising, patients: pa.Table, scores: pa.Table, tasks: pa.Table, facts: pa.Table) -> None:
    people = patients.select(["number", "source", "patient_id", "name", "mrn", "merged_ids"]).to_pylist()
    search = {
        each["number"]: fold(" ".join(filter(None, (each["name"], each["mrn"], each["patient_id"]))))
        for each in people
    }
    merged = [each for each in people if each["merged_ids"]]
    aliases = [
        {"number": each["number"], "merged_id": other} for each in merged for other in set(each["merged_ids"])
    ]
    loads = {
        tables.patients: patients.append_column("search", pa.array(search.values(), pa.string())),
        tables.scores: scores.append_column("position", pa.arange(0, scores.num_rows)),
        tables.charts: _charts(raising, people, scores, facts),
        tables.merged_ids: pa.Table.from_pylist(aliases),
    }
    with raising.database.writing() as connection:
        for table, rows in loads.items():
            load(connection, table, rows.append_column("run_key", pa.repeat(raising.run_key, rows.num_rows)))
    if tasks.num_rows:
        raising.stage(
            [task | {"search": search[task["number"]]} for task in tasks.to_pylist()],
            {(each["source"], each["patient_id"]): each["merged_ids"] for each in merged},
        )


def _charts(raising: Raising, people: list[dict[str, Any]], scores: pa.Table, facts: pa.Table) -> pa.Table:
    risks = _longest_risks(scores)
    scored = [each["patient_id"] for each in people if each["number"] in risks]
    with raising.database.reading() as connection:
        found = connection.execute(_LIVE_TRENDS, {"ids": scored}).all()
    earlier: dict[tuple[str, str], bytes] = {(row[0], row[1]): row[2] for row in found}
    day = raising.run.as_of.isoformat()
    trends = [
        extend_trends(earlier.get((each["source"], each["patient_id"])), day, risks.get(each["number"], ()))
        for each in people
    ]
    numbers = pa.array([each["number"] for each in people], facts["number"].type)
    packed = facts["packed"].take(pc.index_in(numbers, facts["number"]))
    return pa.table({"number": numbers, "trends": pa.array(trends, pa.large_binary()), "facts": packed})


def _longest_risks(scores: pa.Table) -> dict[int, list[tuple[str, str | None, float]]]:
    """By patient: each `model/outcome`, with its model's version and its risk at the longest horizon."""
    key = pc.binary_join_element_wise(scores["model"], scores["outcome"], "/")
    scored = scores.select(["number", "horizon_months", "model_version", "risk"]).append_column("key", key)
    longest = (
        scored.filter(scored["risk"].is_valid())
        .sort_by("horizon_months")
        .group_by(["number", "key"], use_threads=False)
        .aggregate([("model_version", "last"), ("risk", "last")])
    )
    risks = defaultdict(list)
    for number, name, version, risk in zip(*longest.to_pydict().values(), strict=True):
        risks[number].append((name, version, risk))
    return risks


def drop_all_but_live(database: Database) -> None:
    """Drop the rows of the run before, and of any run that died while loading."""
    patients = tables.patients
    with database.reading() as connection:
        spans = connection.execute(
            sa.select(patients.c.run_key, sa.func.max(patients.c.number))
            .where(patients.c.run_key.is_distinct_from(tables.LIVE_KEY))
            .group_by(patients.c.run_key)
        ).all()
    for run_key, last in spans:
        for first in range(0, last + 1, _PATIENTS_AT_ONCE):
            with database.writing() as connection:
                for table in RUN_TABLES:
                    numbers = table.c.number.between(first, first + _PATIENTS_AT_ONCE - 1)
                    connection.execute(table.delete().where(table.c.run_key == run_key, numbers))

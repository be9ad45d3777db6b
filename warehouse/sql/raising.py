"""Matches the tasks that tonight's charts call for with the tasks that navigators already hold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from oncorisk.warehouse.sql.database import Database
from oncorisk.warehouse.sql.loading import load
from oncorisk.warehouse.sql.runs import Run
from oncorisk.warehouse.sql.tables import LIVE_KEY, raised, tasks

_IDENTITY = ("source", "patient_id", "reason", "episode")
# These are due some days after the run's date, whichever that is, so they would never fall due.
_KEEP_FIRST_DUE = {"cardiac_risk"}
_KNOWN = (
    sa.select(
        *tasks.c[("task_id", *_IDENTITY)], *raised.c["run_key", "evidence_date", "priority", "due", "change"]
    )
    .outerjoin_from(tasks, raised, (raised.c.run_key == LIVE_KEY) & (raised.c.task_id == tasks.c.task_id))
    .where(tasks.c.patient_id.in_(sa.bindparam("ids")))
    .order_by(tasks.c.task_id)
)
_CLOSED = (
    sa.select(raised.c.task_id)
    .where(raised.c.run_key == LIVE_KEY)
    .except_(sa.select(raised.c.task_id).where(raised.c.run_key == sa.bindparam("tonight")))
)


def tier(priority: int, *, new_or_overdue: bool) -> int:
    """New and overdue tasks come first, except that nothing comes before priority 1."""
    return 2 * (priority > 1) + (not new_or_overdue)


@dataclass
class Raising:
    database: Database
    run: Run
    run_key: int
    live: Run | None
    new: int = 0  # marked so, which a task stays for as long as the date does
    added: int = 0  # not in the live run
    # Where patients were merged, the ids of the tasks that are now one. The first is the one staged.
    _twins: list[list[int]] = field(default_factory=list)

    def stage(self, called: Sequence[dict[str, Any]], merged: Mapping[tuple[str, str], list[str]]) -> None:
        """Add TASKS rows, each with its patient's `number` and `search`, to the run."""
        by_identity = {tuple(task[name] for name in _IDENTITY): task for task in called}
        known = self._known(list(by_identity), merged)
        if unknown := [identity for identity in by_identity if not known[identity]]:
            opened = [dict(zip(_IDENTITY, each, strict=True), opened=self.run.finished) for each in unknown]
            with self.database.writing() as connection:
                connection.execute(tasks.insert(), opened)
            known |= self._known(unknown, merged)
        rows = pa.Table.from_pylist([self._row(task, known[key]) for key, task in by_identity.items()])
        with self.database.writing() as connection:
            load(connection, raised, rows)

    def closed(self) -> list[int]:
        """The live tasks that the charts no longer call for."""
        twins = {task_id for ids in self._twins for task_id in ids}
        with self.database.reading() as connection:
            return [
                each for each in connection.scalars(_CLOSED, {"tonight": self.run_key}) if each not in twins
            ]

    def settle(self, connection: sa.Connection, closed: Sequence[int]) -> None:
        """Finish, inside the transaction that makes the run live, so that no edit made meanwhile is lost."""
        if closed:
            close = tasks.update().where(tasks.c.task_id == sa.bindparam("id"))
            connection.execute(close.values(resolved_on=self.run.as_of), [{"id": each} for each in closed])
        for ids in self._twins:
            # The task worked last speaks for them all. The others stay as they are, in case of an un-merge.
            twins = connection.execute(
                sa.select(tasks.c.task_id, tasks.c.owner)
                .where(tasks.c.task_id.in_(ids))
                .order_by(tasks.c.worked.desc().nulls_last(), tasks.c.task_id)
                .with_for_update()
            ).all()
            chosen = twins[0].task_id
            owner = next((twin.owner for twin in twins if twin.owner), None)
            connection.execute(tasks.update().where(tasks.c.task_id == chosen).values(owner=owner))
            staged = (raised.c.run_key == self.run_key) & (raised.c.task_id == ids[0])
            connection.execute(raised.update().where(staged).values(task_id=chosen))

    def _known(
        self, identities: Sequence[tuple[str, ...]], merged: Mapping[tuple[str, str], list[str]]
    ) -> dict[tuple[str, ...], list[Any]]:
        survivor = {
            (source, other): patient_id
            for source, patient_id, *_ in identities
            for other in (patient_id, *merged.get((source, patient_id), ()))
        }
        known: dict[tuple[str, ...], list[Any]] = defaultdict(list)
        with self.database.reading() as connection:
            for row in connection.execute(_KNOWN, {"ids": [other for _, other in survivor]}):
                if patient_id := survivor.get((row.source, row.patient_id)):
                    known[row.source, patient_id, row.reason, row.episode].append(row)
        return known

    def _row(self, task: dict[str, Any], known: list[Any]) -> dict[str, Any]:
        if len(known) > 1:
            self._twins.append([each.task_id for each in known])
        before = next((each for each in known if each.run_key is not None), None)
        if before and task["reason"] in _KEEP_FIRST_DUE and not _has_newer_evidence(task, before):
            task = task | {"due": before.due}
        change = self._change(task, before)
        self.new += change == "new"
        self.added += before is None
        overdue = task["due"] is not None and task["due"] < self.run.as_of
        return task | {
            "run_key": self.run_key,
            "task_id": known[0].task_id,
            "tier": tier(task["priority"], new_or_overdue=overdue or change is not None),
            "urgency": task["urgency"] or 0.0,
            "change": change,
        }

    def _change(self, task: dict[str, Any], before: Any) -> str | None:
        if before is None:
            return "new"
        # A second run on the same date must not hide what the first one found.
        if before.change and self.live and self.live.as_of == self.run.as_of:
            return before.change
        return "updated" if _has_newer_evidence(task, before) or task["priority"] < before.priority else None


def _has_newer_evidence(task: dict[str, Any], before: Any) -> bool:
    return (task["evidence_date"] or date.min) > (before.evidence_date or date.min)

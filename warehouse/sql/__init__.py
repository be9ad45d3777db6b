"""The SQL warehouse: the live run, the navigators' work on its tasks, users and the audit log."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from oncorisk.warehouse.sql.audit import record
from oncorisk.warehouse.sql.database import Database
from oncorisk.warehouse.sql.runs import Run, all_runs, live_run, task_counts
from oncorisk.warehouse.workspace import Workspace

if TYPE_CHECKING:
    import pyarrow as pa

    from oncorisk.warehouse.sql.publishing import Publication

__all__ = ["Run", "Warehouse"]


class Warehouse(Database):
    """What the jobs need of it. Arrow is imported only when used, which keeps `status` quick."""

    @classmethod
    def open(cls, workspace: Workspace) -> Self:
        warehouse = cls(workspace)
        warehouse.migrate()
        return warehouse

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    def publish(
        self, run: Run, shards: Iterable[Path], *, ready: Callable[[], object] = lambda: None
    ) -> "Publication":
        """Make a run live, unless the live one is newer. The caller holds the run lock.

        `ready` is called once the rows are loaded. If it raises, the run is neither live nor listed.
        """
        from oncorisk.warehouse.sql.publishing import publish

        return publish(self, run, shards, ready)

    def latest_run(self) -> Run | None:
        with self.reading() as connection:
            return live_run(connection)

    def runs(self) -> list[Run]:
        with self.reading() as connection:
            return all_runs(connection)

    def task_counts(self) -> dict[str, int]:
        with self.reading() as connection:
            return task_counts(connection)

    def risk_scores(self) -> "pa.RecordBatchReader":
        from oncorisk.warehouse.sql.streaming import risk_scores

        return risk_scores(self)

    def worklist(self) -> "pa.RecordBatchReader":
        from oncorisk.warehouse.sql.streaming import WORKLIST, stream

        return stream(self, WORKLIST)

    def erase(self, source: str, patient_ids: Iterable[str]) -> None:
        from oncorisk.warehouse.sql.erasing import erase

        erase(self, source, patient_ids)

    def audit(
        self,
        user: str,
        action: str,
        detail: str = "",
        *,
        source: str | None = None,
        patient_id: str | None = None,
    ) -> None:
        with self.writing() as connection:
            record(connection, user, action, detail, source=source, patient_id=patient_id)

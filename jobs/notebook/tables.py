"""A workspace's tables as DataFrames."""

from pathlib import Path

import pandas as pd

from oncorisk.core.errors import UsageError
from oncorisk.core.storage import locate
from oncorisk.jobs import export
from oncorisk.jobs.engines import Engines
from oncorisk.serving.catalog import CATALOG, TRAINABLE
from oncorisk.warehouse import history
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.sql.audit import operator
from oncorisk.warehouse.workspace import Workspace


class Tables:
    """Each read comes whole into memory, and is entered in the audit log as an export."""

    def __init__(self, workspace: str | Path) -> None:
        # Opening a mistyped folder would make a workspace of it.
        if not (locate(workspace) / "format.json").exists():
            raise UsageError(f"{workspace} is not a workspace. Name the folder that holds oncorisk.toml.")
        self._workspace = Workspace.open(locate(workspace))

    def risk_scores(self) -> pd.DataFrame:
        """The live run's rows for every cohort patient, model, outcome and horizon."""
        return self._exported("risk_scores")

    def worklist(self) -> pd.DataFrame:
        """The open tasks."""
        return self._exported("worklist")

    def runs(self) -> pd.DataFrame:
        """Every run, newest first."""
        return self._exported("runs")

    def quarantine(self) -> pd.DataFrame:
        """Each refused record's file, line and reason."""
        return self._exported("quarantine")

    def timeline(self, *, all_patients: bool = False) -> pd.DataFrame:
        """The cohort's resolved and mapped facts, or everyone's. It may start Spark."""
        return self._exported("timeline", all_patients=all_patients)

    def unmapped_codes(self) -> pd.DataFrame:
        """What no code list maps. It may start Spark."""
        return self._exported("unmapped_codes")

    def history(self, table: str, run_id: str) -> pd.DataFrame:
        """One run's `risk_scores`, `tasks` or `shadow_scores`; or, by a model's name, that model's inputs."""
        _require_one_of(table, ["risk_scores", "tasks", "shadow_scores", *CATALOG])
        with Warehouse.open(self._workspace) as warehouse:
            run = next((each for each in warehouse.runs() if each.run_id == run_id), None)
            if run is None:
                raise UsageError(f"There is no run {run_id}. `runs()` lists them.")
            stored = run.summary["input_tables"].get(table, table)
            if not (rows := history.read(self._workspace, stored, run_id)):
                raise UsageError(f"Run {run_id} stored no rows of {table}, or they are no longer kept.")
            warehouse.audit(operator(), "export", f"{stored} of run {run_id}")
        return rows.to_pandas()

    def examples(self, model: str) -> pd.DataFrame:
        """The inputs and labels that `oncorisk train MODEL` would learn from now. It starts Spark."""
        from oncorisk.jobs.examples import collect

        _require_one_of(model, list(TRAINABLE))
        with Warehouse.open(self._workspace) as warehouse, Engines(self._workspace) as engines:
            rows = collect(self._workspace, engines, TRAINABLE[model].features.examples)
            warehouse.audit(operator(), "export", f"{model} examples")
        return rows.to_pandas()

    def _exported(self, table: str, *, all_patients: bool = False) -> pd.DataFrame:
        with export.reading(self._workspace, table, all_patients=all_patients) as rows:
            return rows.read_pandas()


def _require_one_of(name: str, names: list[str]) -> None:
    if name not in names:
        raise UsageError(f"{name} is not one of {', '.join(names)}.")

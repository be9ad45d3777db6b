"""Why a past run said what it did: its stored inputs, scored again by the model version that it used."""

import json
from math import isclose
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.core.errors import OncoriskError, UsageError
from oncorisk.core.schemas import Status
from oncorisk.serving.catalog import CATALOG, Entry
from oncorisk.warehouse import history
from oncorisk.warehouse.registry import Registry
from oncorisk.warehouse.sql import Run, Warehouse
from oncorisk.warehouse.sql.audit import operator
from oncorisk.warehouse.sql.expiry import HISTORY_DELETED
from oncorisk.warehouse.workspace import Workspace

_TOLERANCE = 1e-5


def explain(
    workspace: Workspace, registry: Registry, patient_id: str, source: str | None, run_id: str | None
) -> None:
    with Warehouse.open(workspace) as warehouse:
        run = (
            next((each for each in warehouse.runs() if each.run_id == run_id), None)
            if run_id
            else warehouse.latest_run()
        )
        if run is None:
            raise UsageError(
                "There is no such run, or retention.runs_days has removed it. See `oncorisk export runs`."
            )
        if day := run.summary.get(HISTORY_DELETED):
            raise UsageError(
                f"The history of run {run.run_id} was deleted on {day}, under retention.history_days. "
                "A backup may have it."
            )
        hers = pc.field("patient_id") == patient_id
        hers = hers & (pc.field("source") == source) if source else hers
        filed, hers = _latest_of(workspace, run, hers)
        scores = history.read(workspace, "risk_scores", filed, hers)
        sources = pc.unique(scores["source"]).to_pylist() if scores else []
        if len(sources) != 1:
            raise UsageError(
                f"That id is in the sources {', '.join(sources)}. Choose one with --source."
                if sources
                else f"Run {run.run_id} has no row for that patient."
            )
        warehouse.audit(operator(), "explain", run.run_id, source=sources[0], patient_id=patient_id)
    hers &= pc.field("source") == sources[0]
    models = {
        name: _one_model(workspace, registry, run, entry, scores, hers, filed)
        for name, entry in CATALOG.items()
    }
    basis = {
        name: getattr(run, name) for name in ("run_id", "as_of", "records_version", "code_lists", "settings")
    }
    print(
        json.dumps(
            basis | {"source": sources[0], "patient_id": patient_id, "models": models}, indent=2, default=str
        )
    )
    if differing := [name for name, model in models.items() if model.get("reproduced") is False]:
        raise OncoriskError(f"Scoring the stored inputs again gave other results for {', '.join(differing)}.")


def _latest_of(workspace: Workspace, run: Run, hers: pc.Expression) -> tuple[str, pc.Expression]:
    """Where the history holds what the run last said of her: the night's rows, or a stream's."""
    filed = history.rescorings_of(run.run_id)
    if rows := history.read(workspace, "risk_scores", filed, hers):
        published = rows.filter(pc.field("records_version") <= run.records_version)
        if len(published):
            return filed, hers & (pc.field("rescored") == pc.max(published["rescored"]))
    return run.run_id, hers


def _one_model(
    workspace: Workspace,
    registry: Registry,
    run: Run,
    entry: Entry,
    scores: pa.Table,
    hers: pc.Expression,
    filed: str,
) -> dict[str, Any]:
    rows = _without(scores.filter(pc.field("model") == entry.name), "as_of", "model", "records_version")
    for row in rows:
        row["explanation"] = row["explanation"] and json.loads(row["explanation"])
    scored = [row for row in rows if row["status"] == Status.SCORED]
    if not scored:
        return {"scores": rows}
    table = run.summary["input_tables"][entry.name]
    inputs = history.read(workspace, table, filed, hers)
    if not inputs:
        return {"scores": rows, "reproduced": None, "why_not": "The run's inputs are no longer kept."}
    found = {"scores": rows, "inputs": _without(inputs, "rescored", "records_version")[0]}
    version = scored[0]["model_version"]
    if table != entry.input_table or version not in (
        [entry.code.VERSION] if entry.published else registry.versions(entry.name)
    ):
        return found | {
            "reproduced": None,
            "why_not": f"This installation no longer has, or can no longer run, {version}.",
        }
    model = (
        entry.code
        if entry.published
        else storage.loaded(registry.get(entry.name, version).folder, entry.code.load)
    )
    again = {(row["outcome"], row["horizon_months"]): row for row in model.score(inputs).to_pylist()}
    return found | {
        "reproduced": all(_same(row, again[row["outcome"], row["horizon_months"]]) for row in scored)
    }


def _without(rows: pa.Table, *columns: str) -> list[dict[str, Any]]:
    hidden = {"run_id", "source", "patient_id", *columns}
    return rows.select([name for name in rows.column_names if name not in hidden]).to_pylist()


def _same(stored: dict[str, Any], again: dict[str, Any]) -> bool:
    return stored["band"] == again["band"] and isclose(
        stored["risk"] or 0, again["risk"] or 0, abs_tol=_TOLERANCE
    )

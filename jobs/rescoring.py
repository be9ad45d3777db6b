"""Rescoring the patients that new records touch, by the night's own steps, into the live run."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from math import ceil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.features.changes import as_array, names_among, names_in
from oncorisk.jobs import gates, shards, timelines
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.logs import name_run
from oncorisk.jobs.progress import say
from oncorisk.jobs.score import Options, models_used, score, write_history
from oncorisk.jobs.scoring_steps import Night, Tally, results_of
from oncorisk.jobs.spreading import quietly_on_spark
from oncorisk.jobs.timelines import Built
from oncorisk.jobs.updating import read_rebuilt
from oncorisk.serving.scoring import Scorer
from oncorisk.warehouse.compaction import compact_history
from oncorisk.warehouse.history import rescorings_of
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.scratch import subfolder
from oncorisk.warehouse.sql import Run, Warehouse
from oncorisk.warehouse.sql.amending import amend
from oncorisk.warehouse.workspace import Workspace

_PATIENTS_WORTH_A_TASK = 1000
# A stream and a night often run with other values of these, and none of them changes a score or a task.
_PLUMBING = (
    "engines",
    "gates",
    "ingest",
    "kafka",
    "operations",
    "pull",
    "push",
    "retention",
    "stream",
    "warehouse",
    "web",
)


def catch_up(workspace: Workspace, engines: Engines, options: Options) -> None:
    """Make the live run what a night would publish now. The caller holds `between_runs`."""
    with Warehouse.open(workspace) as warehouse, subfolder(engines.scratch) as scratch:
        live = warehouse.latest_run()
        if live and live.records_version == Records(workspace).version:
            return
        built = timelines.build(
            workspace,
            engines,
            models=options.models,
            allow_synthetic=options.allow_synthetic,
            scratch=scratch,
        )
        cut = built.cut(workspace)
        if live and cut.as_of < live.as_of:  # a run for that day would be back-dated, and never seen
            cut, options = replace(cut, as_of=live.as_of), replace(options, as_of=live.as_of)
        if live:
            night = Night(rescorings_of(live.run_id), cut, options.scorers(workspace, engines)[0], Scorer())
            if _others_stand(live, built, night):
                gates.check(gates.measure(built, live, None, streaming=True), live, workspace.settings.gates)
                _rescore(workspace, engines, warehouse, live, built, night)
                return
        score(workspace, engines, options, scratch=scratch, streaming=True)


def _others_stand(live: Run, built: Built, night: Night) -> bool:
    """Whether a night would give the untouched patients the rows that they have."""
    settings = night.cut.settings.model_dump(mode="json", exclude=set(_PLUMBING))
    return (
        built.fully_built <= live.records_version
        and night.cut.as_of == live.as_of
        and night.cut.administrations == live.summary["administrations"]
        and built.code_lists == live.code_lists
        and models_used(built, night) == live.models
        and settings == {name: live.settings.get(name) for name in settings}
    )


def _rescore(
    workspace: Workspace, engines: Engines, warehouse: Warehouse, live: Run, built: Built, night: Night
) -> None:
    name_run(live.run_id)
    by_shard = {shard: _touched(shard, live.records_version) for shard in built.shards}
    touched = pa.concat_tables(by_shard.values())
    folders = [shard for shard, rows in by_shard.items() if len(rows)]
    count = min(len(folders), ceil(len(touched) / _PATIENTS_WORTH_A_TASK))
    tasks = [folders[first::count] for first in range(count)]
    work = partial(_score_touched, night, live.records_version)
    synthetic = any(tally["synthetic_rows",] for tally in quietly_on_spark(engines)("", work, tasks))

    results = [results_of(task[0] / "touched") for task in tasks]
    now, version = datetime.now(UTC), built.records.version or 0
    write_history(workspace, night, results, rescored=now, records_version=version)
    run = replace(
        live,
        finished=now,
        records_version=version,
        synthetic=live.synthetic or synthetic,
        summary=live.summary | {"rescored": now.isoformat()},
    )
    patients = list(zip(touched["source"].to_pylist(), touched["patient_id"].to_pylist(), strict=True))
    new, closed = amend(warehouse, run, patients, results)
    say(f"Patients rescored: {len(patients):,}. Tasks: {new:,} new, {closed:,} closed.")
    compact_history(workspace, night.run_id)


def _touched(shard: Path, since_version: int) -> pa.Table:
    return read_rebuilt(shard).filter(pc.field("version") > since_version)


def _score_touched(night: Night, since_version: int, folders: list[Path]) -> Tally:
    """Gather some shards' touched patients into a shard of their own, and give it a night."""
    touched = {name for shard in folders for name in names_in(_touched(shard, since_version), "patient_id")}
    theirs = as_array(touched)
    small = folders[0] / "touched"
    for name in ("patients", "timeline", "phenotypes"):
        tables = (shards.read(shard, name) for shard in folders)
        shards.write(
            small,
            name,
            pa.concat_tables(table.filter(names_among(table, "patient_id", theirs)) for table in tables),
        )
    night.read_charts(small)
    return night.apply_models(small)

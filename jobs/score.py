"""Score the cohort and publish."""

import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.core.errors import UsageError
from oncorisk.features.columns import with_columns
from oncorisk.jobs import gates, phenotypes, retention, shards, timelines
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.logs import name_run
from oncorisk.jobs.monitoring import monitor
from oncorisk.jobs.progress import stage
from oncorisk.jobs.scoring_steps import Night, Tally, results_of
from oncorisk.jobs.spark import map_on
from oncorisk.jobs.summary import tell_night
from oncorisk.serving.catalog import CATALOG, in_service, in_shadow
from oncorisk.serving.scoring import Scorer
from oncorisk.warehouse import history
from oncorisk.warehouse.registry import Registered, Registry
from oncorisk.warehouse.sql import Run, Warehouse
from oncorisk.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Options:
    as_of: date | None = None
    models: Path | None = None
    allow_synthetic: bool = False
    accept_changes: bool = False

    def scorers(self, workspace: Workspace, engines: Engines | None = None) -> tuple[Scorer, Scorer]:
        """The models in service, and those in shadow. With `engines`, in a place that its workers see."""
        folder = storage.locate(self.models or workspace.models)
        if self.models and not folder.is_dir():
            raise UsageError(f"--models {folder} is not a folder. Name a workspace's `models` folder.")

        def scorer(models: dict[str, Registered]) -> Scorer:
            if engines:
                models = {
                    name: replace(each, folder=engines.shared(each.folder)) for name, each in models.items()
                }
            return Scorer(models, self.allow_synthetic)

        return scorer(in_service(Registry(folder))), scorer(in_shadow(Registry(folder)))


def score(
    workspace: Workspace,
    engines: Engines,
    options: Options,
    presented: gates.Delivered | None = None,
    *,
    scratch: Path | None = None,
    streaming: bool = False,
) -> Run:
    """The caller holds the run lock. `presented` counts tonight's files, those already loaded among them."""
    started, scorers = datetime.now(UTC), options.scorers(workspace, engines)
    phenotypes.remove_drafts(workspace)
    with Warehouse.open(workspace) as warehouse:
        built = timelines.build(
            workspace,
            engines,
            models=options.models,
            allow_synthetic=options.allow_synthetic,
            scratch=scratch,
        )
        night = Night(
            f"{started:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}", built.cut(workspace, options.as_of), *scorers
        )
        name_run(night.run_id)
        last_good = warehouse.latest_run()
        figures = gates.measure(built, last_good, presented, streaming=streaming)
        if not options.accept_changes:
            gates.check(figures, last_good, workspace.settings.gates)

        summary = _nested(_score_shards(engines, built.shards, night, streaming))
        if not (options.accept_changes or options.as_of):
            gates.check_activity(summary, last_good, workspace.settings.gates)
        results = [results_of(shard) for shard in built.shards]
        summary["monitoring"] = monitor(
            night.scorer.models, summary, summary.pop("latest"), results, last_good
        )
        run = _describe(built, night, started, summary | {"gates": figures.to_json()})
        with (
            stage("Publishing"),
            retention.unfinished(workspace, run.run_id),
            ThreadPoolExecutor(1) as thread,
        ):
            kept = thread.submit(write_history, workspace, night, results)
            publication = warehouse.publish(run, results, ready=kept.result)
        tell_night(run, publication, warehouse.task_counts(), workspace.settings)
        retention.apply(workspace, warehouse)
    return run


def _score_shards(engines: Engines, folders: list[Path], night: Night, streaming: bool) -> Tally:
    spark = engines.spark
    with stage("Building features"):
        tally = _total(map_on(spark, night.read_charts, folders))
    needs_ray = any(
        tally["eligible", name] and scorer.may_score(name, everyone_simulated=tally["simulated",] > 0)
        for scorer in (night.scorer, night.shadow)
        for name in scorer.models
    )
    # A stream rescores on Spark, and a Ray started for one whole night would idle in a gigabyte ever after.
    ray = engines.ray if needs_ray and not streaming else None
    with stage("Scoring"):
        scored = (
            ray.pool(lambda: night, Night.apply_models, folders)
            if ray
            else map_on(spark, night.apply_models, folders)
        )
    return _total([tally, *scored])


def _total(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.update(tally)  # unlike `+`, this keeps the inputs that nobody has
    return total


def _nested(tally: Tally) -> dict[str, Any]:
    tree: dict[str, Any] = {
        name: {} for name in ("statuses", "flagged", "shadow_flagged", "inputs", "latest")
    }
    for (*path, leaf), count in tally.items():
        branch = tree
        for name in path:
            branch = branch.setdefault(name, {})
        branch[leaf] = count
    return tree


def models_used(built: timelines.Built, night: Night) -> dict[str, Any]:
    tagger = {"phenotypes": built.tagger.model_version} if built.tagger.checkpoint else {}
    return {name: model.version for name, model in night.scorer.models.items()} | tagger


def _describe(built: timelines.Built, night: Night, started: datetime, summary: dict[str, Any]) -> Run:
    overview, cut = built.overview, night.cut
    return Run(
        night.run_id,
        cut.as_of,
        started,
        datetime.now(UTC),
        records_version=built.records.version or 0,
        synthetic=summary.pop("synthetic_rows") > 0
        or (built.tagger.synthetic and built.tagger.reads_real_notes),
        models=models_used(built, night),
        settings=cut.settings.model_dump(mode="json"),
        code_lists=built.code_lists,
        summary=summary
        | {
            "patients": overview.calendar.patients.total(),
            "later_records": overview.calendar.facts_after(cut.as_of),
            "dangling_records": overview.dangling,
            "notes_tagged": built.notes_tagged,
            "administrations": overview.administrations,
            "input_tables": {name: entry.input_table for name, entry in CATALOG.items()},
        },
    )


def write_history(workspace: Workspace, night: Night, results: list[Path], **marks: object) -> None:
    def of_run(table: pa.Table) -> pa.Table:
        constants = {"run_id": night.run_id} | marks
        return with_columns(table, **{name: pa.repeat(each, len(table)) for name, each in constants.items()})

    def inputs(name: str) -> Iterator[pa.Table]:
        for folder in results:
            table, slots = shards.read(folder, f"inputs-{name}"), shards.read(folder, f"slots-{name}")
            owners = slots.take(pc.index_in(pa.array(range(len(table)), pa.int32()), value_set=slots["row"]))
            yield of_run(with_columns(table, source=owners["source"], patient_id=owners["patient_id"]))

    history.append(workspace, "risk_scores", (of_run(shards.read(folder, "scores")) for folder in results))
    history.append(workspace, "tasks", (of_run(shards.read(folder, "tasks")) for folder in results))
    for name, entry in CATALOG.items():
        history.append(workspace, entry.input_table, inputs(name))
    if night.shadow.models:
        history.append(workspace, "shadow_scores", (shards.read(folder, "shadow") for folder in results))

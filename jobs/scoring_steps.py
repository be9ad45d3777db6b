"""What a worker does to one shard on a night: the chart step on Spark, the model step on Ray."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from math import inf
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.days import end_of
from oncorisk.features.chart import Chart, gather
from oncorisk.features.columns import patient_key, with_columns
from oncorisk.features.cut import visible
from oncorisk.features.facts import TOOK_PLACE, Kind
from oncorisk.jobs import shards
from oncorisk.jobs.shards import Cut
from oncorisk.models.contract import HIGH_BANDS
from oncorisk.serving import hindsight
from oncorisk.serving.catalog import CATALOG, TRAINABLE
from oncorisk.serving.drift import latest_values
from oncorisk.serving.scoring import Prepared, Scorer, finish, prepare, stamped

# Patients by a path such as ("statuses", "cardiac", "scored"). Tallies add up across shards.
Tally = Counter[tuple[str, ...]]


@dataclass(frozen=True)
class Night:
    run_id: str
    cut: Cut
    scorer: Scorer
    shadow: Scorer

    def read_charts(self, shard: Path) -> Tally:
        """Write each model's inputs, the published scores, the rules' tasks, and what the pages show."""
        # Importing it brings in SQLAlchemy, which the Ray workers that apply the models should not wait for.
        from oncorisk.warehouse.sql.facts import pack_facts

        patients, timeline, settings = (
            shards.read(shard, "patients"),
            shards.read_timeline(shard),
            self.cut.settings,
        )
        out = results_of(shard)
        out.mkdir(exist_ok=True)
        with self.cut.charts(patients, timeline) as charts:
            prepared = prepare(charts, settings)
            cohort = _contact_details(patients, charts)
            tally = Tally(
                {("cohort",): len(cohort), ("simulated",): sum(chart.patient.simulated for chart in charts)}
            )
            if self.scorer.models:
                tally.update(
                    {("latest", key): count for key, count in latest_values(charts, settings).items()}
                )
            for name, model in self.scorer.models.items():
                trained = end_of(date.fromisoformat(model.manifest.as_of)) if model.manifest.as_of else -inf
                shards.write(
                    out, f"past-{name}", hindsight.past_inputs(CATALOG[name], charts, settings, trained)
                )
            charts.clear()  # before the garbage collector is back on, or it would walk them all
        shards.write(out, "patients", cohort)
        shards.write(out, "facts", pack_facts(visible(timeline, cohort, self.cut.as_of, settings.timezone)))
        shards.write(out, "published", prepared.published)
        shards.write(out, "candidates", prepared.tasks)
        for name, entry in CATALOG.items():
            inputs = prepared.inputs[name]
            shards.write(out, f"slots-{name}", prepared.slots[name])
            shards.write(out, f"inputs-{name}", inputs)
            tally["eligible", name] = len(inputs)
            tally.update(
                {("inputs", name, each): n for each, n in entry.features.known_inputs(inputs).items()}
            )
        return tally

    def apply_models(self, shard: Path) -> Tally:
        out = results_of(shard)
        slots, inputs = (
            {name: shards.read(out, f"{kind}-{name}") for name in TRAINABLE} for kind in ("slots", "inputs")
        )
        prepared = Prepared(slots, inputs, shards.read(out, "published"), shards.read(out, "candidates"))
        scores, tasks = finish(prepared, self.scorer, self.cut.settings, self.run_id, self.cut.as_of)
        shards.write(out, "scores", scores)
        shards.write(out, "tasks", tasks)
        tally = _patients("statuses", scores, "model", "status") + _flagged("flagged", scores)
        tally["synthetic_rows",] = pc.sum(scores["synthetic_model"], min_count=0).as_py()
        for name in self.scorer.models:
            past = shards.read(out, f"past-{name}")
            judged = len(past) and self.scorer.may_score(
                name, everyone_simulated=pc.all(slots[name]["simulated"]).as_py()
            )
            matured = (
                hindsight.results(CATALOG[name], self.scorer.loaded(name), past)
                if judged
                else hindsight.RESULTS.empty_table()
            )
            shards.write(out, f"matured-{name}", matured)
        if self.shadow.models:
            rows = pa.concat_tables(
                self.shadow.score(name, slots[name], inputs[name]) for name in self.shadow.models
            )
            shards.write(out, "shadow", stamped(rows, self.run_id, self.cut.as_of))
            tally.update(dict.fromkeys((("shadow_flagged", name) for name in self.shadow.models), 0))
            tally.update(_flagged("shadow_flagged", rows))
        return tally


def results_of(shard: Path) -> Path:
    return shard / "results"


def _patients(label: str, scores: pa.Table, *columns: str) -> Tally:
    keyed = with_columns(scores.select(columns), patient=patient_key(scores))
    counts = keyed.group_by(columns).aggregate([("patient", "count_distinct")]).to_pylist()
    return Tally({(label, *(row[name] for name in columns)): row["patient_count_distinct"] for row in counts})


def _flagged(label: str, scores: pa.Table) -> Tally:
    high = pc.is_in(scores["band"], pa.array(HIGH_BANDS))
    return _patients(label, scores.select(["source", "patient_id", "model"]).filter(high), "model")


def _contact_details(patients: pa.Table, charts: list[Chart]) -> pa.Table:
    """The charted patients. One with no named clinician gets whoever saw her last."""
    names = pa.array(
        [f"{chart.patient.source}\x1f{chart.patient.patient_id}" for chart in charts], pa.string()
    )
    cohort = patients.take(pc.index_in(names, value_set=patient_key(patients)))
    seen_by: dict[str, int] = {}

    def who(kind: Kind) -> int | None:
        named = kind.concept == "encounter" and kind.mode in TOOK_PLACE
        return seen_by.setdefault(kind.text, len(seen_by)) if named and kind.text else None

    visits = gather(charts, who)
    last = visits.where(visits.is_last)
    hers = pc.index_in(np.arange(len(charts)), value_set=pa.array(last.chart))
    clinician = pa.array(list(seen_by), pa.string()).take(last.label).take(hers)
    return with_columns(cohort, clinician=pc.coalesce(cohort["clinician"], clinician))

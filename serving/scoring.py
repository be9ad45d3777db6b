"""Charts into risk rows and tasks. The nightly job and the HTTP scorer both call these two steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.core.schemas import RISK_SCORES, Status
from oncorisk.core.settings import Settings
from oncorisk.features.chart import Chart
from oncorisk.features.columns import conformed, from_rows, joined, with_columns
from oncorisk.features.contract import Exclusion
from oncorisk.features.standing import absence
from oncorisk.models.contract import Model
from oncorisk.serving.catalog import CATALOG, TRAINABLE, Entry
from oncorisk.serving.worklist import chart_tasks, finish_tasks
from oncorisk.warehouse.registry import Registered

_ROW_KEY = ["row", "outcome", "horizon_months"]
_SLOTS = pa.schema(
    [
        ("row", pa.int32()),  # of the model's inputs; null where she has none
        *map(RISK_SCORES.field, ("source", "patient_id", "outcome", "status", "status_detail")),
        ("simulated", pa.bool_()),
    ]
)


@dataclass(frozen=True)
class Prepared:
    """All that needs the charts. What is left for the trained models needs only these tables."""

    slots: dict[str, pa.Table]  # per model, a row per patient and outcome, with a null status if eligible
    inputs: dict[str, pa.Table]
    published: pa.Table  # the published scores' finished rows
    tasks: pa.Table


@dataclass(frozen=True)
class Scorer:
    """The trained models of one run. Each loads when it first has a patient to score."""

    models: Mapping[str, Registered] = field(default_factory=dict)
    allow_synthetic: bool = False

    def score(self, name: str, slots: pa.Table, inputs: pa.Table) -> pa.Table:
        entry, model = CATALOG[name], self.models.get(name)
        if model is None:
            return _rows(entry, _refused(slots, f"No {name} model is in service at this site."), None)
        if not self.may_score(name, everyone_simulated=False):
            reason = f"The {name} model was trained on simulated patients, so it does not score real ones."
            slots = _refused(slots, reason, unless=slots["simulated"])
        predictions = self.loaded(name).score(inputs) if slots["status"].null_count else None
        return _rows(entry, slots, predictions, model.version, synthetic=model.manifest.synthetic)

    def may_score(self, name: str, *, everyone_simulated: bool) -> bool:
        return everyone_simulated or self.allow_synthetic or not self.models[name].manifest.synthetic

    def loaded(self, name: str) -> Model:
        if name not in self._loaded:
            self._loaded[name] = storage.loaded(self.models[name].folder, CATALOG[name].code.load)
        return self._loaded[name]

    @cached_property
    def _loaded(self) -> dict[str, Model]:
        return {}


def prepare(charts: Sequence[Chart], settings: Settings) -> Prepared:
    absences = [absence(chart, settings.worklist) for chart in charts]
    slots, inputs, published = {}, {}, []
    for name, entry in CATALOG.items():
        slots[name], eligible = _eligibility(entry, charts, absences)
        inputs[name] = entry.features.inputs(eligible, settings)
        if entry.published:
            predictions = entry.code.score(inputs[name]) if eligible else None
            published.append(_rows(entry, slots[name], predictions, entry.code.VERSION))
    scores = pa.concat_tables(published)
    reachable = [chart for chart, absent in zip(charts, absences, strict=True) if not absent]
    return Prepared(slots, inputs, scores, chart_tasks(reachable, scores, settings.worklist))


def finish(
    prepared: Prepared, scorer: Scorer, settings: Settings, run_id: str, as_of: date
) -> tuple[pa.Table, pa.Table]:
    """RISK_SCORES, with a row for every patient, model, outcome and horizon; and TASKS."""
    trained = [scorer.score(name, prepared.slots[name], prepared.inputs[name]) for name in TRAINABLE]
    scores = stamped(pa.concat_tables([*trained, prepared.published]), run_id, as_of)
    return scores, finish_tasks(prepared.tasks, scores, settings.worklist)


def stamped(scores: pa.Table, run_id: str, as_of: date) -> pa.Table:
    ordered = scores.sort_by([("source", "ascending"), ("patient_id", "ascending")])
    return conformed(ordered, RISK_SCORES, run_id=run_id, as_of=as_of)


def _eligibility(
    entry: Entry, charts: Sequence[Chart], absences: Sequence[Exclusion | None]
) -> tuple[pa.Table, list[Chart]]:
    features = entry.features
    eligible: list[Chart] = []
    rows = []
    for chart, absent in zip(charts, absences, strict=True):
        patient = chart.patient
        exclusions = [absent or features.exclusion(chart, outcome) for outcome in features.OUTCOMES]
        row = None if all(exclusions) else len(eligible)
        if row is not None:
            eligible.append(chart)
        rows += [
            (row, patient.source, patient.patient_id, outcome, *(excluded or (None, None)), patient.simulated)
            for outcome, excluded in zip(features.OUTCOMES, exclusions, strict=True)
        ]
    return from_rows(rows, _SLOTS), eligible


def _refused(slots: pa.Table, reason: str, unless: pa.ChunkedArray | bool = False) -> pa.Table:
    refused = pc.and_not(pc.is_null(slots["status"]), unless)
    return with_columns(
        slots,
        status=pc.if_else(refused, Status.NO_MODEL.value, slots["status"]),
        status_detail=pc.if_else(refused, reason, slots["status_detail"]),
    )


def _rows(
    entry: Entry,
    slots: pa.Table,
    predictions: pa.Table | None,
    version: str | None = None,
    *,
    synthetic: bool = False,
) -> pa.Table:
    """Give each slot a row per horizon, filled from the predictions where she is eligible."""
    horizons = pa.array(entry.features.HORIZONS, pa.int32())
    rows = slots.take(np.repeat(np.arange(len(slots)), len(horizons)))
    rows = with_columns(rows, horizon_months=horizons.take(np.tile(np.arange(len(horizons)), len(slots))))
    eligible = pc.is_null(rows["status"])
    if predictions is not None:
        place = pc.if_else(eligible, pc.index_in(_row_keys(rows), value_set=_row_keys(predictions)), None)
        found = predictions.drop_columns(_ROW_KEY).take(place)
        statuses = {name: pc.coalesce(rows[name], found[name]) for name in ("status", "status_detail")}
        rows = with_columns(rows, **dict(zip(found.column_names, found.columns, strict=True)) | statuses)
    if rows["status"].null_count:
        raise RuntimeError(f"The {entry.name} model left an eligible patient without a row.")
    rows = with_columns(
        rows,
        model_version=pc.if_else(eligible, pa.scalar(version, pa.string()), None),
        synthetic_model=pc.and_(eligible, synthetic),
    )
    return conformed(rows, RISK_SCORES, model=entry.name)


def _row_keys(table: pa.Table) -> pa.ChunkedArray:
    return joined(*(table[name].cast(pa.string()).fill_null("") for name in _ROW_KEY))

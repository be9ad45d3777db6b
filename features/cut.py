"""Timelines cut at a prediction time, as charts."""

from collections.abc import Mapping
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.concepts import COHORT_CONCEPTS
from oncorisk.core.days import end_of, start_of
from oncorisk.core.records import Mode
from oncorisk.features.chart import Chart, Patient
from oncorisk.features.columns import distinct, patient_key, ranks
from oncorisk.features.facts import UNDATED, Facts, Kind
from oncorisk.features.instants import local_days

# For each source, when it first charted the administration of a named anticancer drug.
Administrations = Mapping[str, float]


def visible(timeline: pa.Table, patients: pa.Table, as_of: date, zone: ZoneInfo) -> pa.Table:
    """These patients' facts that were known by then, each one's together."""
    owner = _owners(timeline, patients)
    rows = np.flatnonzero((owner >= 0) & ~(local_days(timeline["known"], zone) >= end_of(as_of)))
    return timeline.take(rows[np.argsort(owner[rows], kind="stable")])


def first_administrations(timeline: pa.Table, zone: ZoneInfo) -> dict[str, float]:
    given = timeline.select(["source", "concept", "mode", "text", "known"]).filter(
        pc.field("concept").isin(["chemotherapy", "her2_therapy"])
        & (pc.field("mode") == Mode.DONE.value)
        & pc.field("text").is_valid()
        & pc.field("known").is_valid()
    )
    first = given.group_by("source").aggregate([("known", "min")])
    return dict(zip(first["source"].to_pylist(), local_days(first["known_min"], zone).tolist(), strict=True))


def earliest(*each: Administrations) -> dict[str, float]:
    return {source: min(one.get(source, np.inf) for one in each) for source in set().union(*each)}


def cut_charts(
    patients: pa.Table, timeline: pa.Table, as_of: date, zone: ZoneInfo, administrations: Administrations
) -> list[Chart]:
    """A chart for everyone in the cohort by then. `timeline` is one or more tables in chart order."""
    timelines = _facts(timeline, patients, zone).timelines(len(patients))
    about = patients.select(["source", "patient_id", "sex", "born", "race", "site", "simulated"]).to_pylist()
    charts = []
    for row, hers in zip(about, timelines, strict=True):
        patient = Patient(**row | {"born": row["born"] and start_of(row["born"])})
        charts.append(Chart(patient, end_of(as_of), hers, administrations.get(patient.source, np.inf)))
    return [chart for chart in charts if chart.has(*COHORT_CONCEPTS)]


def _facts(timeline: pa.Table, patients: pa.Table, zone: ZoneInfo) -> Facts:
    owner = _owners(timeline, patients)
    kind, kinds = distinct(timeline.select(Kind._fields))
    concept = ranks(kinds["concept"])

    # Complex numbers sort by one part and then the other, and a stable sort has only to merge sorted tables.
    key = np.empty(len(timeline), complex)
    key.real = owner * (concept.max(initial=0) + 1) + concept[kind]
    key.imag = timeline["time"].cast(pa.int64()).fill_null(np.iinfo(np.int64).min).to_numpy()
    order = np.argsort(key, kind="stable")
    time, known, end = (local_days(timeline[name], zone) for name in ("time", "known", "end"))
    numbers = [np.fmax(time, UNDATED), np.fmax(known, UNDATED), timeline["value"].to_numpy(), end]
    named = list(map(Kind, *kinds.to_pydict().values()))
    return Facts(owner[order], kind[order], named, np.column_stack(numbers).take(order, axis=0))


def _owners(timeline: pa.Table, patients: pa.Table) -> np.ndarray:
    """Each fact's row of `patients`, or -1. A patient's facts come in runs, so each run is looked up once."""
    if not len(timeline):
        return np.zeros(0, int)
    who = timeline.select(["source", "patient_id"])
    changes = pc.or_(*(pc.not_equal(column[1:], column[:-1]) for column in who.columns))
    starts = np.flatnonzero(np.append(True, changes.to_numpy()))
    found = pc.index_in(patient_key(who.take(starts)), value_set=patient_key(patients)).fill_null(-1)
    return np.repeat(found.to_numpy().astype(int), np.diff(starts, append=len(timeline)))

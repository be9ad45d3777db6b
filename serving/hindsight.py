"""Setting a model's risks against what then happened: for monitoring, and for comparing two versions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.days import MONTH
from oncorisk.core.schemas import Status
from oncorisk.core.settings import Settings
from oncorisk.features.chart import Chart
from oncorisk.features.columns import with_columns
from oncorisk.features.standing import absence
from oncorisk.models.contract import Model
from oncorisk.models.evaluation.labels import Labels
from oncorisk.models.evaluation.metrics import auc, auc_gain, calibration_line
from oncorisk.serving.catalog import Entry

_FEWEST_CASES = 10
RESULTS = pa.schema(
    {"outcome": pa.string(), "risk": pa.float64(), "months": pa.float64(), "event": pa.int64()}
)


def past_inputs(entry: Entry, charts: Sequence[Chart], settings: Settings, since: float = -inf) -> pa.Table:
    """Inputs and outcomes of those whose scoring time is after `since` and at least a horizon ago."""
    features, horizon = entry.features, _horizon(entry)
    seen, outcomes = [], []
    for chart in charts:
        until = chart.now - horizon * MONTH
        time = features.scoring_time(chart) if since <= until else None
        if time is None or not since <= time <= until:
            continue
        then = chart.at(time)
        hers = [
            None
            if absence(then, settings.worklist) or features.exclusion(then, name)
            else features.observed(chart, name, time)
            for name in features.OUTCOMES
        ]
        if any(hers):
            seen.append(then)
            outcomes.append([each or (np.nan, 0) for each in hers])
    known = np.array(outcomes, dtype=float).reshape(len(seen), len(features.OUTCOMES), 2)
    columns = {
        f"{part}_to_{name}": pa.array(known[:, number, place])
        for number, name in enumerate(features.OUTCOMES)
        for place, part in enumerate(("months", "event"))
    }
    return with_columns(features.inputs(seen, settings), **columns)


def results(entry: Entry, model: Model, past: pa.Table) -> pa.Table:
    """RESULTS at the shortest horizon: a row per outcome and row of `past`, NaN where unknown."""
    scored = model.score(past).filter(
        (pc.field("status") == Status.SCORED.value) & (pc.field("horizon_months") == _horizon(entry))
    )
    parts = []
    for name in entry.features.OUTCOMES:
        rows, risk = scored.filter(pc.field("outcome") == name), np.full(len(past), np.nan)
        risk[rows["row"].to_numpy()] = rows["risk"].to_numpy()
        columns = [pa.repeat(name, len(past)), risk, past[f"months_to_{name}"], past[f"event_to_{name}"]]
        parts.append(pa.table(columns, names=RESULTS.names).cast(RESULTS))
    return pa.concat_tables(parts)


def describe_calibration(entry: Entry, found: pa.Table) -> Iterator[str]:
    for name, labels, (risk,) in _by_outcome(entry, found):
        predicted, observed = risk.mean(), np.average(labels.case, weights=labels.weight)
        yield (
            f"{name} at {_horizon(entry)} months in {len(risk):,} patients since training: "
            f"predicted {predicted:.1%}, observed {observed:.1%}, "
            f"slope {calibration_line(labels, risk)[1]:.2f}, AUC {auc(labels, risk):.2f}"
        )


@dataclass(frozen=True)
class Comparison:
    worse: bool  # beyond chance
    words: str


def compare(entry: Entry, current: pa.Table, candidate: pa.Table) -> Iterator[Comparison]:
    for name, labels, (old, new) in _by_outcome(entry, current, candidate):
        gain = auc_gain(labels, new, old)
        yield Comparison(
            gain.high < 0,
            f"{name} at {_horizon(entry)} months, {len(old):,} patients, {labels.cases:,} cases: "
            f"AUC {auc(labels, old):.3f} in service, {auc(labels, new):.3f} new "
            f"(difference {gain.low:+.3f} to {gain.high:+.3f})",
        )


def _by_outcome(entry: Entry, *tables: pa.Table) -> Iterator[tuple[str, Labels, np.ndarray]]:
    """The patients that every table scored, for each outcome with enough cases to judge."""
    outcome, months, event = (tables[0][name].to_numpy() for name in ("outcome", "months", "event"))
    risks = np.array([table["risk"].to_numpy() for table in tables])
    for name in entry.features.OUTCOMES:
        rows = (outcome == name) & ~np.isnan(months) & ~np.isnan(risks).any(axis=0)
        if rows.any():
            labels = Labels.at_horizon(months[rows], event[rows], _horizon(entry))
            if labels.both_classes and labels.cases >= _FEWEST_CASES:
                yield name, labels, risks[:, rows]


def _horizon(entry: Entry) -> int:
    return min(filter(None, entry.features.HORIZONS))

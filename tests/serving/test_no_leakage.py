"""Nothing that happens, or reaches the chart, after the prediction time may change what was predicted."""

import json
import random
from datetime import date
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from resources import resolved
from stories import timeline_of

from oncorisk.core.concepts import CONCEPTS
from oncorisk.core.days import end_of
from oncorisk.core.records import Mode, Origin
from oncorisk.core.settings import Settings
from oncorisk.features.chart import Chart, Fact
from oncorisk.features.cut import cut_charts, first_administrations
from oncorisk.jobs.simulate import simulate
from oncorisk.serving.phenotypes import TaggerChoice, phenotype_rows
from oncorisk.serving.scoring import prepare

UTC = ZoneInfo("UTC")
_TIMES = (
    "effectiveDateTime",
    "issued",
    "onsetDateTime",
    "recordedDate",
    "authoredOn",
    "performedDateTime",
    "date",
)


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    simulate(folder, patients=150, seed=5)
    return [
        json.loads(line) for path in sorted(folder.glob("*.ndjson")) for line in path.read_text().splitlines()
    ]


def charts_of(resources, as_of):
    built = resolved(resources)
    timeline = pa.concat_tables([built.timeline, phenotype_rows(built.notes, TaggerChoice().load())])
    return cut_charts(built.patients, timeline, as_of, UTC, first_administrations(timeline, UTC))


def everything(charts):
    """The trained models' inputs, and every status, published score and task. JSON lets NaN equal NaN."""
    prepared = prepare(charts, Settings())
    assert len(prepared.tasks)
    tables = [*prepared.inputs.values(), *prepared.slots.values(), prepared.published, prepared.tasks]
    return [json.dumps(row, default=str) for table in tables for row in table.to_pylist()]


def as_it_stood(resource, day):
    """What an export at the end of that day would have held of this resource."""
    periods = [name for name in ("period", "performedPeriod", "effectivePeriod") if name in resource]
    times = [resource.get(name) for name in _TIMES] + [resource[name].get("start") for name in periods]
    if any(time and time[:10] > day for time in times):
        return None
    open_ended = {
        name: {"start": resource[name]["start"]}
        for name in periods
        if resource[name].get("end", "")[:10] > day
    }
    alive = resource.get("deceasedDateTime", "")[:10] > day
    return {
        name: value for name, value in resource.items() if not (alive and name == "deceasedDateTime")
    } | open_ended


@pytest.mark.parametrize("day", ["2019-03-15", "2023-10-01"])
def test_a_back_dated_run_equals_the_run_of_that_night(resources, day):
    then = list(filter(None, (as_it_stood(each, day) for each in resources)))
    assert len(then) < 0.9 * len(resources)
    as_of = date.fromisoformat(day)
    assert everything(charts_of(resources, as_of)) == everything(charts_of(then, as_of))


def test_any_fact_dated_or_issued_later_changes_no_feature_score_or_task(resources):
    as_of, dice = date(2022, 6, 1), random.Random(0)
    now, charts = end_of(as_of), charts_of(resources, as_of)

    def later(concept):
        time = now + dice.choice([-900, -30, -0.5, 0, 0.5, 200])
        known = max(time, now + dice.choice([0, 10]))
        text = dice.choice(CONCEPTS[concept].values or ["raised", "doxorubicin"])
        return Fact(
            concept,
            time,
            known,
            dice.uniform(1, 99),
            "mg",
            text,
            None,
            dice.choice(list(Mode)),
            dice.choice(list(Origin)),
        )

    def flooded(chart):
        source, runs, _ = chart._timeline
        hers = [fact for run in runs.values() for fact in source.run(run)]
        timeline = timeline_of([*hers, *map(later, CONCEPTS), *map(later, CONCEPTS)])
        return Chart(chart.patient, now, timeline, chart.administrations_since)

    assert everything(list(map(flooded, charts))) == everything(charts)

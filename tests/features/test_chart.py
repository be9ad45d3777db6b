"""Charts are columns underneath. These hold them to plain lists of facts."""

import cProfile
import pstats
import random
from datetime import date
from itertools import count
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, replace
from stories import chart, day

from oncorisk.core.concepts import CONCEPTS
from oncorisk.core.records import Mode, Origin
from oncorisk.core.schemas import PATIENTS, TIMELINE
from oncorisk.core.settings import Settings
from oncorisk.features.chart import UNDATED, Fact, gather
from oncorisk.features.cut import cut_charts, visible
from oncorisk.features.tensors import Events, series
from oncorisk.features.timelines import in_chart_order
from oncorisk.serving.scoring import prepare

UTC = ZoneInfo("UTC")
AS_OF, NOW = date(1970, 1, 10), 10.0
NAMES = ("ldl", "encounter", "statin")
CANCER = Fact("breast_cancer", UNDATED, UNDATED)
PEOPLE = [("a", "1"), ("a", "2"), ("b", "1")]
DAYS = st.integers(0, 12).map(float)


@st.composite
def facts(draw):
    time = draw(DAYS | st.just(UNDATED))
    known, end = time + draw(st.integers(0, 3)), draw(st.none() | DAYS)
    value, text = draw(st.none() | DAYS), draw(st.sampled_from([None, "x", "y"]))
    return Fact(
        draw(st.sampled_from(NAMES)), time, known, value, None, text, end, draw(st.sampled_from(Mode))
    )


def table(owned):
    def row(person, fact):
        times = {name: getattr(fact, name) for name in ("time", "known", "end")}
        instants = {name: None if at in (None, UNDATED) else int(at * 86_400e6) for name, at in times.items()}
        return asdict(fact) | instants | {"source": person[0], "patient_id": person[1]}

    return in_chart_order(pa.Table.from_pylist([row(*each) for each in owned], TIMELINE))


def patients(people):
    return pa.Table.from_pylist([{"source": source, "patient_id": id_} for source, id_ in people], PATIENTS)


def seen(hers, now, until):
    found = [fact for fact in hers if fact.known < now and fact.time < until]
    return [fact if fact.end is None or fact.end < now else replace(fact, end=None) for fact in found]


OWNED = st.lists(st.tuples(st.sampled_from([*PEOPLE, ("b", "stranger")]), facts()), max_size=25)


@settings(max_examples=60, deadline=None)
@given(OWNED, OWNED, DAYS, DAYS)
def test_a_chart_shows_what_filtering_her_facts_would(structured, from_notes, at, before):
    owned = [*structured, *from_notes, *((person, CANCER) for person in PEOPLE)]
    timeline = pa.concat_tables([table(structured), table(owned[len(structured) :])])
    today = cut_charts(patients(PEOPLE[::-1]), timeline, AS_OF, UTC, {})
    assert [(each.patient.source, each.patient.patient_id) for each in today] == PEOPLE[::-1]

    cuts = [(each, NOW, NOW) for each in today]
    cuts += [(each.at(at), min(at, NOW), NOW) for each in today]
    cuts += [(each.happened_before(before), NOW, before) for each in today]
    cuts += [(each.happened_before(before).at(at), min(at, NOW), before) for each in today]
    gathered = gather([each for each, _, _ in cuts], lambda kind: {"ldl": 0, "statin": 7}.get(kind.concept))
    for place, (each, now, until) in enumerate(cuts):
        her = each.patient.source, each.patient.patient_id
        expected = seen([fact for person, fact in owned if person == her], now, until)
        assert each.last_seen == max(fact.time for fact in expected)
        for concept in NAMES:
            entries = each.entries(concept)
            assert [fact.time for fact in entries] == sorted(fact.time for fact in entries)
            assert sorted(map(described, entries)) == sorted(
                described(fact) for fact in expected if fact.concept == concept
            )
            assert each.facts(concept) == [fact for fact in entries if fact.mode in ("done", "reported")]
        hers, listed = gathered.where(gathered.chart == place), each.entries("ldl") + each.entries("statin")
        assert hers.label.tolist() == [7 * (fact.concept == "statin") for fact in listed]
        assert hers.time.tolist() == [fact.time for fact in listed]
        np.testing.assert_equal(hers.value, np.array([fact.value for fact in listed], float))

    shown = visible(timeline, patients(PEOPLE[::-1]), AS_OF, UTC)
    assert list(zip(shown["source"].to_pylist(), shown["patient_id"].to_pylist(), strict=True)) == [
        her for her in PEOPLE[::-1] for person, fact in owned if person == her and fact.known < NOW
    ]


def described(fact):
    return [str(each) for each in asdict(fact).values()]


def test_a_series_is_in_order_of_time_then_variable_then_value():
    rng = np.random.default_rng(0)
    row, variable, value = rng.integers(0, 4, (3, 200))
    ago = rng.choice([0, 0.5, 30, np.inf], 200)
    names, values, agos = series(Events(row, variable, value, ago, value), "abcd", 4, np.array([1.0]))[:3]
    found = [
        (place, -when, name, number)
        for place, *columns in zip(count(), agos.to_pylist(), names.to_pylist(), values.to_pylist())
        for when, name, number in zip(*columns, strict=True)
    ]
    assert found == sorted(zip(row, -ago, np.array([*"abcd"])[variable], value, strict=True))


def crowded(size, *, administrations):
    """Two years in which she has every kind of fact, many times over."""
    dice, start = random.Random(0), day("2020-01-01")
    would_exclude_her = ("death", "hospice", "metastasis", "stage", "m", "tia")
    concepts = [name for name in CONCEPTS if name not in would_exclude_her]
    concepts += ["chemotherapy", "anthracycline", "her2_therapy", "radiation", "weight", "height"] * 20

    def one():
        concept, time = dice.choice(concepts), start + dice.uniform(0, 730)
        text = (
            "doxorubicin" if concept == "anthracycline" else dice.choice(CONCEPTS[concept].values or [None])
        )
        mode, origin = dice.choice(list(Mode)), dice.choice(list(Origin))
        return Fact(concept, time, time, dice.uniform(40, 70), "mg", text, None, mode, origin)

    hers = [Fact("breast_cancer", start, start), *(one() for _ in range(size))]
    return chart(*hers, as_of="2022-01-01", born="1948-01-01", feed_has_administrations=administrations)


def test_the_work_on_a_long_chart_grows_no_faster_than_the_chart():
    def calls(size):
        charts = [crowded(size, administrations=each) for each in (True, False)]
        with cProfile.Profile() as profile:
            prepared = prepare(charts, Settings())
        assert all(len(prepared.inputs[name]) == 2 for name in ("cardiac", "hfa_icos", "predict"))
        return pstats.Stats(profile).total_calls

    calls(100)  # imports
    assert calls(12_000) < 5 * calls(3_000)

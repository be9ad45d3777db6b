"""Builders that let a test read as a patient's story."""

from datetime import date

import numpy as np

from oncorisk.core.days import date_of, end_of, start_of
from oncorisk.core.settings import Settings
from oncorisk.features.chart import UNDATED, Chart, Fact, Patient
from oncorisk.features.facts import Facts, Kind


def day(text):
    """Noon on that date."""
    return start_of(date.fromisoformat(text)) + 0.5


def fact(concept, result=None, *, on, issued=None, until=None, **fields):
    """For example `fact("lvef", 45, on="2020-03-01")` or `fact("stage", "II", on="2020-03-01")`."""
    time = day(on) if on else UNDATED
    if result is not None:
        fields["text" if isinstance(result, str) else "value"] = result
    known = max(time, day(issued)) if issued else time
    return Fact(concept, time, known, end=day(until) if until else None, **fields)


def chart(*facts, as_of, born="1960-01-01", sex="female", patient_id="p1", feed_has_administrations=True):
    patient = Patient("default", patient_id, sex, start_of(date.fromisoformat(born)) if born else None)
    since = UNDATED if feed_has_administrations else float("inf")
    return Chart(patient, end_of(date.fromisoformat(as_of)), timeline_of(facts), since)


def timeline_of(facts):
    facts = sorted(facts, key=lambda each: (each.concept, each.time))
    kinds = [Kind(each.concept, each.unit, each.text, each.mode, each.origin) for each in facts]
    numbers = np.array([(each.time, each.known, each.value, each.end) for each in facts], float)
    return Facts(np.zeros(len(facts), int), np.arange(len(facts)), kinds, numbers.reshape(-1, 4)).timelines(
        1
    )[0]


def night(*charts, scorer=None):
    """The risk rows and the tasks of these charts."""
    from oncorisk.serving.scoring import Scorer, finish, prepare

    settings = Settings()
    tables = finish(
        prepare(charts, settings), scorer or Scorer(), settings, "run", date_of(charts[0].now - 1)
    )
    return [table.to_pylist() for table in tables]

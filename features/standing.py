"""Whether a patient is alive and under this site's care."""

from oncorisk.core.days import MONTH, YEAR, date_of
from oncorisk.core.schemas import Status
from oncorisk.core.settings.nightly import WorklistSettings
from oncorisk.features.chart import UNDATED, Chart
from oncorisk.features.contract import Exclusion
from oncorisk.features.treatment import courses


def absence(chart: Chart, settings: WorklistSettings) -> Exclusion | None:
    """Why no model scores her and nobody should call her, if that is so."""
    if death := chart.first("death"):
        when = "The chart gives no date." if death.time == UNDATED else f"Died on {date_of(death.time)}."
        return Exclusion(Status.DECEASED, when)
    return inactivity(chart, settings)


def inactivity(chart: Chart, settings: WorklistSettings) -> Exclusion | None:
    seen = chart.last_seen
    if seen == UNDATED:
        return Exclusion(Status.INACTIVE, "The chart has no dated record.")
    if chart.now - seen > settings.inactive_months * MONTH:
        return Exclusion(Status.INACTIVE, f"Last seen on {date_of(seen)}.")
    return None


def in_hospice(chart: Chart) -> bool:
    """Some leave hospice alive: a new course shows it, as do visits long after its last record."""
    facts = chart.facts("hospice")
    if not facts:
        return False
    last = max(facts, key=lambda fact: fact.end or fact.time)
    until = last.end or last.time
    if until == UNDATED:
        return True
    treated = (course for each in ("chemotherapy", "her2_therapy") for course in courses(chart, each))
    stay_ended = until - last.time >= 1
    return chart.last_seen - until <= (3 * MONTH if stay_ended else YEAR) and not any(
        course.start > until for course in treated
    )

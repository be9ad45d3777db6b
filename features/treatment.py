"""Courses of anticancer treatment: what was given, and what is only planned."""

from math import sqrt

from oncorisk.core.records import Mode
from oncorisk.features.chart import UNDATED, Chart, Fact, per_chart
from oncorisk.features.tumour import category

# Cycles are at most 4 weeks apart, and a hold for a low LVEF lasts 4 to 8 more.
COURSE_GAP_DAYS = 120
ORDER_LAPSES_DAYS = 90
_HANDOVER_DAYS, _REGIMEN_DAYS = 42, 240
_FIRST_CYCLE_DAYS = 21
NEAR_THE_HEART = ("left_chest", "mediastinum")
# Infusions are charted as they are given. Tablets and radiotherapy often are not.
_INFUSED = frozenset(
    {"chemotherapy", "anthracycline", "cyclophosphamide", "taxane", "platinum", "her2_therapy", "trastuzumab"}
)
_HER2_TABLETS = frozenset({"lapatinib", "neratinib", "tucatinib"})
_DRUG_CLASSES = ("anthracycline", "cyclophosphamide", "taxane", "platinum")
# Compared with every dose, where looking up a member of an enum would cost more than the rest of the rule.
_DONE, _REPORTED, _ORDERED, _PLANNED = (
    mode.value for mode in (Mode.DONE, Mode.REPORTED, Mode.ORDERED, Mode.PLANNED)
)


class Course:
    """Doses with no long gap between them."""

    def __init__(self, doses: list[Fact]) -> None:
        self.doses, self.start = doses, doses[0].time
        self.end = max([dose.end or dose.time for dose in doses])  # the last dose so far

    @property
    def confirmed(self) -> bool:
        """False when only orders show it."""
        return any(dose.mode != _ORDERED for dose in self.doses)

    @property
    def is_open_ended(self) -> bool:
        """One order or medication-list entry, which says when a course began and not when it ended."""
        return self.end - self.start < 1 and all(dose.mode != _DONE for dose in self.doses)

    @property
    def cycle_starts(self) -> list[float]:
        """Treatment days, counting those within five days of a cycle's first as one."""
        starts: list[float] = []
        for dose in self.doses:
            if not starts or dose.time - starts[-1] > 5:
                starts.append(dose.time)
        return starts


@per_chart
def doses(chart: Chart, concept: str) -> list[Fact]:
    """Her dated exposure to a treatment, oldest first. An order and its administration are one dose."""
    entries = chart.entries(concept)
    given = [fact for fact in entries if fact.mode == _DONE and fact.time != UNDATED]
    if len(given) == len(entries):
        return given
    others = [fact for fact in entries if fact.mode != _DONE and fact.time != UNDATED]
    reported = [fact for fact in others if fact.mode == _REPORTED]
    orders = [fact for fact in others if fact.mode == _ORDERED and _is_exposure(chart, fact)]
    for weaker in (reported, orders):
        if weaker:
            given = sorted(given + _not_covered(weaker, given), key=lambda fact: fact.time)
    return given


@per_chart
def courses(chart: Chart, concept: str) -> list[Course]:
    groups: list[list[Fact]] = []
    reach = UNDATED
    for dose in doses(chart, concept):
        if dose.time - reach > COURSE_GAP_DAYS:
            groups.append([])
        groups[-1].append(dose)
        if (end := dose.end or dose.time) > reach:
            reach = end
    return list(map(Course, groups))


@per_chart
def planned(chart: Chart, concept: str) -> Fact | None:
    """The first order or plan for a course that has not begun. It lapses unless it is renewed or given."""
    latest = courses(chart, concept)[-1:]
    after = latest[0].end + COURSE_GAP_DAYS if latest else UNDATED
    return _first_order(chart, concept, after, chart.now)


def decided_at(chart: Chart, concept: str, course: Course) -> float:
    """When the plan that led to a course was made, or else its start."""
    earlier = [each.end + COURSE_GAP_DAYS for each in courses(chart, concept) if each.start < course.start]
    order = _first_order(chart, concept, max(earlier, default=UNDATED), course.start)
    return order.time if order else course.start


def recalled(chart: Chart, history: str, concept: str) -> Fact | None:
    """A "history of" entry for treatment given elsewhere: none of her charted doses comes before it."""
    entry, given = chart.first(history), doses(chart, concept)
    return entry if entry and not (given and given[0].time // 1 <= entry.time) else None


def body_surface(weight: float | None, height: float | None) -> float | None:
    """In m2 from kg and cm, by Mosteller's formula."""
    return sqrt(weight * height / 3600) if weight and height else None


def reached_heart(chart: Chart, radiation: Fact) -> bool | None:
    """Whether radiotherapy was to the left chest or mediastinum; None if the chart cannot say."""
    if radiation.text not in ("chest", None):
        return radiation.text in NEAR_THE_HEART
    return _taken_for_left(chart, radiation.text)


@per_chart
def _taken_for_left(chart: Chart, site: str | None) -> bool | None:
    """With no side or site, radiotherapy is taken to be for her breast cancer, unless she has another."""
    side = category(chart, "laterality")
    if side is None or chart.has("other_cancer") or (site is None and chart.has("metastasis")):
        return None
    return side != "right"


def _first_order(chart: Chart, concept: str, after: float, until: float) -> Fact | None:
    """The first of a run of orders, each written before the last one lapsed, that still stood at `until`."""
    first = None
    for fact in reversed(chart.entries(concept)):
        waiting = fact.mode in (_ORDERED, _PLANNED) and fact.time > after
        if waiting and fact.time <= until <= _lapses(chart, fact):
            first, until = fact, fact.time
    return first


def _lapses(chart: Chart, order: Fact) -> float:
    """A regimen is ordered whole, so its later drugs wait for as long as its earlier ones are being given."""
    lapses = order.time + ORDER_LAPSES_DAYS
    if order.concept == "chemotherapy":
        return lapses
    regimen = (
        course for course in courses(chart, "chemotherapy") if order.time // 1 <= course.start <= lapses
    )
    waited = (min(course.end + _HANDOVER_DAYS, order.time + _REGIMEN_DAYS) for course in regimen)
    return max([lapses, *waited])


def _is_exposure(chart: Chart, order: Fact) -> bool:
    if order.concept not in _INFUSED or order.text in _HER2_TABLETS:
        return True
    if chart.now > chart.administrations_since:
        # Tablets too, but a new order is left as a plan, so that what must come first is still listed.
        return order.text == "capecitabine" and chart.now - order.time > _FIRST_CYCLE_DAYS
    # A request or care plan for "chemotherapy" that names no drug or regimen is not yet a prescription.
    return order.concept != "chemotherapy" or order.text is not None or order.time in _drugs_named_at(chart)


@per_chart
def _drugs_named_at(chart: Chart) -> set[float]:
    return {fact.time for each in _DRUG_CLASSES for fact in chart.entries(each)}


def _not_covered(weaker: list[Fact], stronger: list[Fact]) -> list[Fact]:
    days = {int(fact.time // 30) for fact in stronger}
    # Nothing better is charted from the month before it to three months after.
    return [
        fact for fact in weaker if days.isdisjoint(range(int(fact.time // 30) - 1, int(fact.time // 30) + 4))
    ]

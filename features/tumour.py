"""What the chart says of her breast cancer."""

from collections import Counter

from oncorisk.core.days import YEAR
from oncorisk.core.records import Origin
from oncorisk.features.chart import UNDATED, Chart, Fact, per_chart

CODED_LATE_DAYS = 30  # treatment can start just before the diagnosis is first coded
TRUST = {origin.value: rank for rank, origin in enumerate(Origin)}
_UNASSESSED = frozenset({None, "", "TX", "NX", "MX"})


@per_chart
def diagnosed_at(chart: Chart) -> float | None:
    """The date of invasive disease, or else of in-situ disease. A history code never sets it."""
    concept = "breast_cancer" if chart.has("breast_cancer") else "breast_cancer_in_situ"
    return next((fact.time for fact in chart.facts(concept) if fact.time != UNDATED), None)


def newest_diagnosis(chart: Chart) -> float | None:
    """The date of a later cancer in the other breast, or else of the first."""
    coded = {fact.time for fact in chart.facts("breast_cancer") if fact.time != UNDATED}
    sides: dict[str | None, float] = {}
    for fact in chart.facts("laterality"):
        if fact.time in coded and fact.text != "bilateral":
            sides.setdefault(fact.text, fact.time)
    # Sooner than this, both sides belong to one work-up and one decision.
    if len(sides) > 1 and max(sides.values()) - min(sides.values()) > YEAR:
        return max(sides.values())
    return diagnosed_at(chart)


def is_invasive(chart: Chart) -> bool:
    return chart.has("breast_cancer")


@per_chart
def is_metastatic(chart: Chart) -> bool:
    return chart.has("metastasis") or category(chart, "stage") == "IV" or category(chart, "m") == "M1"


def category(chart: Chart, concept: str) -> str | None:
    """Settle a category by a vote among its most trusted facts. The newest breaks a tie."""
    facts = chart.facts(concept)
    said = {fact.text for fact in facts} - _UNASSESSED
    if len(said) <= 1:
        return said.pop() if said else None
    trusted = _most_trusted([fact for fact in facts if fact.text in said])
    votes = Counter(fact.text for fact in reversed(trusted))
    return max(votes, key=votes.__getitem__)


def largest(chart: Chart, concept: str) -> float | None:
    """Tumour size or node count: a biopsy or a sentinel node shows less than the whole, so take the most."""
    facts = [fact for fact in chart.facts(concept) if fact.value is not None]
    return max([fact.value or 0.0 for fact in _most_trusted(facts)]) if facts else None


def positive_nodes(chart: Chart) -> float | None:
    nodes = largest(chart, "nodes_positive")
    return 0.0 if nodes is None and category(chart, "n") == "N0" else nodes


def _most_trusted(facts: list[Fact]) -> list[Fact]:
    if len(facts) == 1:
        return facts
    best = min([TRUST[fact.origin] for fact in facts])
    return [fact for fact in facts if TRUST[fact.origin] == best]

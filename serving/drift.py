"""Whether tonight's patients still resemble those that a model was trained on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from oncorisk.core.concepts import CONCEPTS
from oncorisk.core.settings import Settings
from oncorisk.features.chart import Chart, gather
from oncorisk.features.facts import TOOK_PLACE
from oncorisk.features.profile import MEASUREMENTS, binned, histograms
from oncorisk.features.standing import absence

# The usual reading of the population stability index: over 0.25 is a large shift.
_LARGE_SHIFT = 0.25
_LARGE_CHANGE_IN_SHARE = 0.2
_FEWEST_PATIENTS = 100
_ACTIVE = "active 0"


def latest_values(charts: Sequence[Chart], settings: Settings) -> Counter[str]:
    """Each active patient's newest value of each measurement, counted in bins."""
    active = [chart for chart in charts if not absence(chart, settings.worklist)]
    places = {concept: place for place, concept in enumerate(MEASUREMENTS)}
    found = gather(active, lambda kind: places.get(kind.concept) if kind.mode in TOOK_PLACE else None)
    newest = found.where(found.is_last)
    latest = pa.table({"concept": pa.array(MEASUREMENTS).take(newest.label), "value": newest.value})
    return binned(latest) + Counter({_ACTIVE: len(active)})


def describe_drift(trained: Mapping[str, int], tonight: Mapping[str, int]) -> Iterator[str]:
    patients_then, patients_now = trained.get(_ACTIVE, 0), tonight.get(_ACTIVE, 0)
    if min(patients_then, patients_now) < _FEWEST_PATIENTS:
        return
    then, now = histograms(trained), histograms(tonight)
    for concept in MEASUREMENTS:
        old, new, label = then.get(concept, {}), now.get(concept, {}), CONCEPTS[concept].label
        had, has = sum(old.values()), sum(new.values())
        share_then, share_now = had / patients_then, has / patients_now
        if abs(share_then - share_now) >= _LARGE_CHANGE_IN_SHARE:
            yield f"{share_now:.0%} of patients have {label}, against {share_then:.0%} at training"
        if min(had, has) >= _FEWEST_PATIENTS and (shift := _stability_index(old, new)) > _LARGE_SHIFT:
            yield f"{label} has shifted since training (stability index {shift:.2f})"


def _stability_index(old: dict[float, int], new: dict[float, int]) -> float:
    quintiles = np.quantile(
        list(old), [0.2, 0.4, 0.6, 0.8], weights=list(old.values()), method="inverted_cdf"
    )

    def shares(histogram: dict[float, int]) -> np.ndarray:
        counts = np.bincount(np.searchsorted(quintiles, list(histogram)), list(histogram.values()), 5) + 0.5
        return counts / counts.sum()

    return float(np.sum((shares(new) - shares(old)) * np.log(shares(new) / shares(old))))

"""The few facts that drive a patient's risk, with their values and dates."""

import json
from datetime import date
from itertools import compress, pairwise
from math import isfinite

import numpy as np

from oncorisk.models.cardiac.dataset import Variables
from oncorisk.models.cardiac.histories import Histories, starts_of

_SHOWN = 5
_LEAST_EFFECT = 0.03  # in log-odds: less changes a risk by under 3% of itself


class Explainer:
    """Writes the `explanation` of `models.contract`. Only a fact that is in her chart can be a driver."""

    def __init__(self, variables: Variables, histories: Histories, time: np.ndarray) -> None:
        self._about = list(variables.values())
        self._latest = histories.latest(len(variables))
        self._histories, self._time = histories, time
        measured = np.flatnonzero([bool(about.get("expected")) for about in self._about])
        labels = [json.dumps(self._about[variable]["label"]) for variable in measured]
        self._missing = [", ".join(compress(labels, row)) for row in (self._latest[:, measured] < 0).tolist()]
        # A night has many drivers, and each fact is one for several outcomes, so JSON is joined from parts.
        self._names = [json.dumps(about["label"]) for about in self._about]
        self._units = [json.dumps(about.get("unit")) for about in self._about]
        self._facts = np.full(len(histories.value), None)

    def __call__(self, effects: np.ndarray) -> list[str]:
        """From one outcome's effects on the log-odds, rows by variables."""
        effects = np.where(self._latest >= 0, effects.astype(float), 0).round(2)
        strongest = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :_SHOWN]
        sizes, places = (np.take_along_axis(each, strongest, 1) for each in (effects, self._latest))
        shown = np.abs(sizes) >= _LEAST_EFFECT
        distinct, size = np.unique(sizes[shown], return_inverse=True)
        endings = np.array([f', "effect": {json.dumps(each)}}}' for each in distinct.tolist()], object)
        drivers = (self._written(places[shown]) + endings[size]).tolist()
        bounds = pairwise(starts_of(shown.sum(axis=1)).tolist())
        return [
            f'{{"drivers": [{", ".join(drivers[start:stop])}], "missing": [{missing}]}}'
            for (start, stop), missing in zip(bounds, self._missing, strict=True)
        ]

    def _written(self, places: np.ndarray) -> np.ndarray:
        """These observations as JSON objects that are left open for their effect."""
        new, histories = places[~self._facts[places].astype(bool)], self._histories
        rows = np.searchsorted(histories.starts, new, side="right") - 1
        # A fact of the prediction time itself, such as age, belongs to the day that is ending.
        days = self._time[rows] - np.maximum(histories.ago[new], 1e-3)
        dates = np.where(np.isfinite(days), np.floor(days), np.nan).astype("datetime64[D]").tolist()
        found = zip(histories.variable[new].tolist(), histories.value[new].tolist(), dates, strict=True)
        self._facts[new] = [self._fact(*each) for each in found]
        return self._facts[places]

    def _fact(self, variable: int, number: float, day: date | None) -> str:
        about = self._about[variable]
        if about.get("unit"):
            value = repr(round(number, 1)) if isfinite(number) else json.dumps(number)
        else:
            value = json.dumps(about.get("levels", {}).get(f"{number:g}", "yes"))
        name, unit, when = self._names[variable], self._units[variable], f'"{day}"' if day else "null"
        return f'{{"name": {name}, "value": {value}, "unit": {unit}, "date": {when}'

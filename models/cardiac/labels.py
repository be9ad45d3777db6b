"""Outcomes as discrete-time hazards, with censoring and competing death.

Follow-up is cut into years. Those who die first stay at risk for as long as they would probably have been
followed, so the hazard is the subdistribution's and one minus the product of survivals is the real risk.
A plain 0/1 outcome is the case of a single interval.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oncorisk.models.evaluation.labels import CENSORED, COMPETING, OUTCOME, Labels
from oncorisk.models.evaluation.logistic import softplus


class Counts(NamedTuple):
    """Events among trials, rows by outcomes. An unknown outcome has no trials."""

    events: np.ndarray
    trials: np.ndarray

    def take(self, index: np.ndarray | tuple) -> "Counts":
        return Counts(self.events[index], self.trials[index])

    @property
    def log_odds(self) -> np.ndarray:
        events = self.events.sum(axis=0)
        return np.log((events + 0.5) / (self.trials.sum(axis=0) - events + 0.5))

    def deviance(self, scores: np.ndarray) -> np.ndarray:
        """Half the deviance of each cell."""
        return self.trials * softplus(scores) - self.events * scores


class FollowUp(NamedTuple):
    """How long each row was followed for each outcome, in intervals, and how that ended."""

    time: np.ndarray  # NaN where the outcome is unknown or had already happened
    ending: np.ndarray
    intervals: int

    @classmethod
    def read(cls, table: pa.Table, outcomes: Sequence[str], intervals: int) -> "FollowUp":
        time, ending = (
            np.column_stack([table[f"{outcome}_{part}"].to_numpy() for outcome in outcomes])
            for part in ("years", "ending")
        )
        return cls(time.astype(np.float64), ending, intervals)

    @classmethod
    def binary(cls, labels: np.ndarray) -> "FollowUp":
        """From 0, 1 and NaN."""
        return cls(np.where(labels == 1, 0.5, labels + 2), (labels == 1).astype(np.int8), 1)

    def take(self, rows: np.ndarray) -> "FollowUp":
        return FollowUp(self.time[rows], self.ending[rows], self.intervals)

    def labels(self, outcome: int, intervals: int) -> Labels:
        """For the evaluation kit, at the end of so many intervals."""
        known = ~np.isnan(self.time[:, outcome])
        part = Labels.at_horizon(self.time[known, outcome], self.ending[known, outcome], intervals)
        case, weight = np.zeros(len(known), bool), np.zeros(len(known))
        case[known], weight[known] = part.case, part.weight
        return Labels(case, weight)

    def by_interval(self) -> Counts:
        """Rows by outcomes by intervals."""
        time, ending = np.nan_to_num(self.time)[..., None], self.ending[..., None]
        began = np.arange(self.intervals)
        lived = np.clip(time - began, 0, 1)
        ends_here = (time > began) & (time <= began + 1)
        events = ends_here & (ending == OUTCOME)
        lost = (ends_here & (ending == CENSORED)).sum(axis=0) / np.maximum(lived.sum(axis=0), 1)
        since_death = 1 - lived
        still_followed = np.exp(-(np.cumsum(since_death * lost, axis=-1) - since_death * lost / 2))
        trials = lived + ((ending == COMPETING) & (time > 0)) * since_death * still_followed
        return Counts(events.astype(np.float32), np.where(events, 1, trials).astype(np.float32))

    def pooled(self) -> Counts:
        """Summed over the intervals, for learners that give one score an outcome."""
        return Counts(*(part.sum(axis=-1) for part in self.by_interval()))

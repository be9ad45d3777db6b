"""What the catalog expects of a model's module in this package."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from oncorisk.core.schemas import Status
from oncorisk.core.settings import Settings
from oncorisk.features.chart import Chart


class Exclusion(NamedTuple):
    status: Status
    detail: str  # in a navigator's words


def count_known(inputs: pa.Table, names: Iterable[str]) -> dict[str, int]:
    """`known_inputs` where each input is a column."""
    return {name: len(inputs) - inputs[name].null_count for name in names}


class Features(Protocol):
    VERSION: int  # raise it whenever an input's meaning changes, so that older models are refused
    OUTCOMES: tuple[str, ...]
    HORIZONS: tuple[int | None, ...]  # in months; None for a score that has no horizon

    def exclusion(self, chart: Chart, outcome: str) -> Exclusion | None:
        """Why this living, active cohort patient is not scored, if she is not."""

    def inputs(self, charts: Sequence[Chart], settings: Settings) -> pa.Table:
        """One row per chart, each eligible for some outcome. No charts give an empty table."""

    def known_inputs(self, inputs: pa.Table) -> dict[str, int]:
        """How many of these rows have each input."""


class TrainableFeatures(Features, Protocol):
    def examples(self, charts: Sequence[Chart], settings: Settings) -> pa.Table:
        """Labelled training rows from any cohort charts, the dead and inactive among them.

        Each row has `source` and `patient_id`. The schema is the same for every batch, an empty one too.
        """

    def scoring_time(self, chart: Chart) -> float | None:
        """One past moment at which she would have been scored, for judging a model in hindsight."""

    def observed(self, chart: Chart, outcome: str, scored_at: float) -> tuple[float, int] | None:
        """The months until her follow-up ended, and how: 0 censored, 1 the outcome, 2 a competing death."""

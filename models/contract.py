"""What the catalog expects of a trainable model's package.

The package offers `train(examples, *, spread, seed) -> Model` and `load(folder) -> Model`. `examples` and
`inputs` are the tables that the model's module in `features` builds. `train` raises TooFewEventsError
when the data cannot support a model.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

if TYPE_CHECKING:
    from oncorisk.models.evaluation.card import Card

# A parallel, ordered `map(function, items)`. The function is shipped once, so bind large shared data to it
# with functools.partial and keep the items small. The built-in `map` is the serial one.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# One row per input row, outcome and horizon.
#
# `explanation` is a JSON object, given on one row per patient and outcome (the longest horizon). Its common
# keys are `drivers`, a list of {name, value, unit, date, effect} with the strongest first and a positive
# effect raising the risk; `missing`, the inputs that were unknown; and `notes`, plain sentences.
PREDICTIONS = pa.schema(
    [
        ("row", pa.int32()),
        ("outcome", pa.string()),
        ("horizon_months", pa.int32()),
        ("status", pa.string()),  # scored; or no_model, not_eligible or insufficient_data, with no risk
        ("status_detail", pa.string()),
        ("risk", pa.float64()),
        ("risk_low", pa.float64()),
        ("risk_high", pa.float64()),
        ("band", pa.string()),  # one of BANDS
        ("earlier_risk", pa.float64()),
        ("explanation", pa.string()),
    ]
)
BANDS = ("low", "moderate", "high", "very_high")
HIGH_BANDS = BANDS[2:]


class Model(Protocol):
    @property
    def card(self) -> "Card": ...

    def score(self, inputs: pa.Table) -> pa.Table:
        """Return PREDICTIONS. A row's result never depends on the other rows."""

    def save(self, folder: Path) -> None:
        """Write safetensors, JSON and Parquet files into an existing folder."""

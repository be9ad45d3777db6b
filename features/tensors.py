"""Long events to the ragged time series that the sequence models read.

A row holds X and M in coordinate form: for each observation its variable, value and step. `ago`, the days
before the prediction time, gives D. Most cells of a chart are missing, so this is a small fraction of the
dense tensors, which `models.cardiac.network.sequences` expands a batch at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

MAX_STEPS = 32

SERIES = pa.schema(
    [
        ("variable", pa.list_(pa.string())),
        ("value", pa.list_(pa.float32())),
        ("ago", pa.list_(pa.float32())),  # infinite for a fact with no date
        ("step", pa.list_(pa.int8())),  # counted back from the prediction time
        ("from_note", pa.list_(pa.bool_())),
    ]
)


class Events(NamedTuple):
    """Observations in any order, all known at their row's prediction time."""

    row: np.ndarray
    variable: np.ndarray  # an index into the names
    value: np.ndarray
    ago: np.ndarray
    from_note: np.ndarray


def step_edges(ago: np.ndarray) -> np.ndarray:
    """Steps that suit the data's own pace: each holds an equal share of the observations."""
    shares = np.linspace(0, 1, MAX_STEPS + 1)[1:-1]
    return np.unique(np.quantile(ago, shares, method="lower"))


def series(events: Events, names: Sequence[str], rows: int, edges: np.ndarray) -> list[pa.Array]:
    """The columns of SERIES, with each row's observations oldest first."""
    order = _oldest_first(events, len(names))
    starts = pa.array(np.searchsorted(events.row[order], np.arange(rows + 1)), pa.int32())
    ago = events.ago[order]
    flat = (
        pa.array(names, pa.string()).take(pa.array(events.variable[order], pa.int32())),
        pa.array(events.value[order].astype(np.float32)),
        pa.array(ago.astype(np.float32)),
        pa.array(np.searchsorted(edges, ago).astype(np.int8)),
        pa.array(events.from_note[order].astype(bool)),
    )
    return [pa.ListArray.from_arrays(starts, values) for values in flat]


def _oldest_first(events: Events, variables: int) -> np.ndarray:
    """By row and time. Variable and value break ties, so that the order of the input changes nothing."""
    # One integer sorts several times as fast as four columns, and leaves few ties.
    times, when = np.unique(-events.ago, return_inverse=True)
    key = (events.row.astype(np.int64) * len(times) + when) * variables + events.variable
    order = np.argsort(key, kind="stable")
    repeats = key[order[1:]] == key[order[:-1]]
    tied = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
    order[tied] = order[tied][np.lexsort((events.value[order[tied]], key[order[tied]]))]
    return order

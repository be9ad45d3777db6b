"""Long tables of events, from a study's files or a notebook's frames, as the series that LSTM-D reads."""

import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from oncorisk.core.errors import InputError
from oncorisk.features.tensors import SERIES, Events, series

COLUMNS = ("patient_id", "day", "variable", "value")
MOST_VARIABLES, LEAST_PATIENTS = 200, 5
_LARGEST = 1e30  # tensors are float32

Note = Callable[[str], None]


def variable_key(variable: str) -> str:
    return unicodedata.normalize("NFKC", variable).casefold()


def event_rows(row: np.ndarray, variable: pd.Series, value: np.ndarray) -> pd.DataFrame:
    """`row` is her place among the patients, or -1. `variable` is categorical, with a plain index."""
    key = variable.map(variable_key, na_action="ignore").astype("category")
    return pd.DataFrame(
        {"row": row, "variable": variable, "key": key, "value": value.clip(-_LARGEST, _LARGEST)}
    )


def cut(events: pd.DataFrame, days: np.ndarray, names: tuple[str, str], note: Note) -> pd.DataFrame:
    """The events before each row's prediction day, with `ago`. `names` are of the events and the patients."""
    name, patients = names

    def without(unused: pd.Series, why: str) -> pd.DataFrame:
        if unused.any():
            note(f"{name}: {unused.sum():,} events {why}, and are not used.")
        return events[~unused]

    events = events.assign(ago=days[events["row"]] - events["day"])
    events = without(events["row"] < 0, f"are of patients not in {patients}")
    events = without(events.isna().any(axis=1), "lack a day, a variable or a value")
    events = without(events["ago"] <= 0, "are on or after the prediction day")
    events = without(events.duplicated(["row", "day", "key", "value"]), "repeat another row")
    if events.empty:
        raise InputError(
            f"{name} has no event before a prediction_day of {patients}; "
            "check that both use the same patient_id and count days from the same origin"
        )
    if silent := len(days) - events["row"].nunique():
        note(f"{silent:,} patients of {patients} have no event before their prediction day.")
    return events


def common_variables(events: pd.DataFrame, note: Note) -> dict[str, str]:
    """The keys of the variables that enough patients have, each with its commonest spelling."""
    by_key = events.groupby("key", observed=True)
    patients = by_key["row"].nunique().sort_values(ascending=False, kind="stable")
    common = patients.index[patients >= LEAST_PATIENTS][:MOST_VARIABLES]
    if left := len(patients) - len(common):
        note(
            f"{left} rare variables are left out. The model takes the {MOST_VARIABLES} commonest of "
            f"those that at least {LEAST_PATIENTS} patients have."
        )
    spellings = by_key["variable"].agg(lambda names: names.mode()[0])
    return {key: str(spellings[key]) for key in sorted(common)}


def series_table(events: pd.DataFrame, keys: Sequence[str], rows: int, edges: np.ndarray) -> pa.Table:
    """Variables that are not among the keys are left out."""
    variable = events["key"].cat.set_categories(keys).cat.codes.to_numpy()
    row, value, ago = (events[name].to_numpy()[variable >= 0] for name in ("row", "value", "ago"))
    known = Events(row, variable[variable >= 0], value, ago, np.zeros(len(row), bool))
    return pa.table(series(known, keys, rows, edges), schema=SERIES)

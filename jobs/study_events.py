"""A researcher's long table of events and her labels, as a dataset cut at each prediction day."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.errors import InputError
from oncorisk.core.tabular import open_table
from oncorisk.features.tensors import step_edges
from oncorisk.jobs.long_tables import COLUMNS, common_variables, cut, event_rows, series_table, variable_key
from oncorisk.jobs.progress import say
from oncorisk.jobs.study_checks import unfit_predictors
from oncorisk.jobs.study_tables import StudyTable
from oncorisk.models.cardiac.dataset import Dataset
from oncorisk.models.cardiac.histories import Histories
from oncorisk.models.cardiac.labels import FollowUp


class Cohort:
    """One pair of files. `events` holds only what came before each patient's prediction day."""

    def __init__(self, events: Path, labels: Path) -> None:
        self.labels = StudyTable(labels, ["patient_id", "prediction_day"])
        self.name, self.notes = events.name, list[str]()
        days = self._prediction_days()
        found = _read_events(events, self.labels.ids())
        self.events = cut(found, days, (self.name, self.labels.name), self.note)

    def outcomes(self) -> list[str]:
        fixed = {self.labels.column("patient_id"), self.labels.column("prediction_day")}
        if found := [name for name in self.labels.columns if name not in fixed]:
            return found
        raise InputError(f"{self.labels.name} has no outcome; add a column of 1, 0 and empty for each")

    def values(self, outcomes: Sequence[str]) -> np.ndarray:
        """An outcome that the file lacks is unknown."""
        unknown = np.full(len(self.labels), np.nan)
        return np.column_stack([self.labels.binary(o) if self.labels.find(o) else unknown for o in outcomes])

    def variables(self, keep: Collection[str]) -> dict[str, str]:
        """The variables to learn from, each with its commonest spelling."""
        found = common_variables(self.events, self.note)
        events = self.events[self.events["key"].isin(found)].sort_values(["ago", "value"], ascending=False)
        latest = events.groupby(["row", "key"], observed=True)["value"].last().unstack()
        latest = latest.reindex(range(len(self.labels))).rename(columns=found)
        outcomes = dict(zip(self.outcomes(), self.values(self.outcomes()).T, strict=True))
        for name, reason in unfit_predictors(latest, outcomes).items():
            if variable_key(name) not in map(variable_key, keep):
                self.note(f"{name} {reason}. It is left out; to use it, pass --keep {name}.")
                del found[variable_key(name)]
        if not found:
            raise InputError(f"{self.name} has no variable to learn from. {' '.join(self.notes)}")
        return found

    def series(self, keys: Sequence[str], edges: np.ndarray) -> pa.Table:
        present = set(self.events["key"].unique())
        if absent := [key for key in keys if key not in present]:
            if len(absent) == len(keys):
                raise InputError(f"{self.name} has none of the study's variables, such as {keys[0]}")
            self.note(f"{self.name} lacks {', '.join(absent)}; these count as unknown.")
        return series_table(self.events, keys, len(self.labels), edges)

    def note(self, text: str) -> None:
        say(text)
        self.notes.append(text)

    def _prediction_days(self) -> np.ndarray:
        labels = self.labels
        days = labels.numbers("prediction_day")
        unnamed = labels.rows.cells[labels.column("patient_id")].is_null().to_numpy(False)
        for name, empty in (("patient_id", unnamed), ("prediction_day", np.isnan(days))):
            if empty.any():
                raise InputError(
                    f"{labels.name} line {labels.rows.lines[empty.argmax()]} has no {name}; fill it in"
                )
        labels.require_one_row_each()
        return days


def dataset(training: Cohort, external: Cohort | None, keep: Collection[str]) -> Dataset:
    """The training rows, then any external ones. Variables and steps come from the training rows alone."""
    outcomes, variables = training.outcomes(), training.variables(keep)
    cohorts, keys = [training, external] if external else [training], list(variables)
    edges = step_edges(training.events["ago"].to_numpy())
    table = pa.concat_tables(cohort.series(keys, edges) for cohort in cohorts)
    # Patients are numbered by id, so that the order of the file does not change the folds.
    ranks = np.argsort(np.argsort(training.labels.ids()))
    return Dataset(
        {key: {"label": label} for key, label in variables.items()},
        tuple(outcomes),
        (None,),
        Histories.read(table, keys),
        FollowUp.binary(np.vstack([cohort.values(outcomes) for cohort in cohorts])),
        np.concatenate([ranks, np.arange(len(ranks), len(table))]),
    )


def _read_events(path: Path, patients: list[str]) -> pd.DataFrame:
    table = open_table(path, COLUMNS)
    patient, day, variable, value = columns = [table.column(name) for name in COLUMNS]
    rows = table.read(columns)
    names = rows.cells[variable].dictionary_encode().to_pandas()
    row = pc.index_in(rows.cells[patient], pa.array(patients)).fill_null(-1).to_numpy()
    return event_rows(row, names, rows.numbers(value)).assign(day=rows.numbers(day))

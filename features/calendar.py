"""On which days the charts have facts, and so which date a run is as of."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.days import date_of, start_of
from oncorisk.core.errors import InputError
from oncorisk.features.columns import run_starts, with_columns
from oncorisk.features.instants import local_days


@dataclass(frozen=True)
class Calendar:
    """Counts by day, so its size follows the calendar and not the population."""

    facts: Counter[int] = field(default_factory=Counter)
    patients: Counter[int] = field(default_factory=Counter)  # by the day of her middle fact

    def __add__(self, other: "Calendar") -> "Calendar":
        return Calendar(self.facts + other.facts, self.patients + other.patients)

    def facts_after(self, day: date) -> int:
        return _after(self.facts, day)

    def newest_day(self, today: date) -> date:
        """The newest day in the charts, and never later than today."""
        if 2 * _after(self.patients, today) > self.patients.total():
            raise InputError(
                "Most patients' records are dated after today, as in an extract with shifted dates. "
                f"Name the date to score at, such as --as-of {date_of(max(self.facts))}."
            )
        return date_of(max((day for day in self.facts if day <= start_of(today)), default=start_of(today)))


def record_days(rows: pa.Table, person: np.ndarray, people: pa.Table, zone: ZoneInfo) -> pa.Table:
    """A row for each patient, with the days of all her records and of the middle one."""
    days = local_days(rows["known"], zone)
    # A bare year or month stands at its period's end, which may be a day that the extract never reached.
    dated = ~np.isnan(days) & ~np.asarray(rows["partial"])
    days = np.floor(days[dated]).astype(np.int64)
    # Sorting one number that holds both is many times quicker than sorting by two.
    first = days.min(initial=0)
    both = np.sort(person[dated] << 32 | days - first)
    person, days = both >> 32, (both & 0xFFFFFFFF).astype(np.int32) + np.int32(first)
    bounds = np.append(np.flatnonzero(run_starts(person)), len(person))
    return with_columns(
        people.take(person[bounds[:-1]]),
        days=pa.ListArray.from_arrays(bounds, days),
        middle=pa.array(days[(bounds[:-1] + bounds[1:] - 1) // 2]),
    )


def death_days(deaths: pa.Table, zone: ZoneInfo) -> pa.Table:
    """Further rows for `record_days`: a death dates a run, but is not among her records."""
    dated = deaths.filter(deaths["time"].is_valid())
    days = np.floor(local_days(dated["time"], zone)).astype(np.int32)
    return with_columns(
        dated.select(["source", "patient_id"]),
        days=pa.ListArray.from_arrays(np.arange(len(days) + 1), days),
        middle=pa.nulls(len(days), pa.int32()),
    )


def calendar_of(days: pa.Table) -> Calendar:
    return Calendar(_tally(pc.list_flatten(days["days"])), _tally(days["middle"].drop_null()))


def _tally(days: pa.ChunkedArray) -> Counter[int]:
    distinct, counts = np.unique(days.to_numpy(), return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def _after(counts: Counter[int], day: date) -> int:
    last = start_of(day)
    return sum(count for each, count in counts.items() if each > last)

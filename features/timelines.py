"""Current records of some patients, into their timelines."""

from dataclasses import dataclass, fields
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.codes import CodeMap
from oncorisk.core.records import Domain, Mode, Origin
from oncorisk.core.schemas import NOTES, TIMELINE
from oncorisk.features.calendar import Calendar, calendar_of, death_days, record_days
from oncorisk.features.columns import (
    Column,
    conformed,
    distinct,
    encoded,
    equals,
    filled,
    first_of_each,
    patient_key,
    plain,
    ranks,
    with_columns,
)
from oncorisk.features.directory import Directory
from oncorisk.features.instants import local_days
from oncorisk.features.mapping import in_cohort, map_records
from oncorisk.features.people import clinician_visits, describe_patients
from oncorisk.features.references import is_in, with_bodies, with_drugs, with_times

_PATIENT = ("source", "patient_id")
# The columns of a fact that its timeline needs. The first few are too varied to gain from a dictionary.
_VARIED = ("id", "aliases", "encounter", "text", "value", "value_high", "upper_limit")
REPETITIVE = (
    *("source", "type", "domain", "mode", "origin", "target", "time", "end", "charted"),
    *("codes", "site", "reason", "comparator", "unit", "interpretation", "value_codes"),
)
NEEDED = (*_VARIED, *REPETITIVE)
_WORDS = (*_PATIENT, "concept", "unit", "text", "mode", "origin", "evidence")
_ENCODED = pa.schema(
    field.with_type(pa.dictionary(pa.int32(), field.type)) if field.name in _WORDS else field
    for field in TIMELINE
)
_CODE = ("source", "domain", "system", "code", "name", "reason")


@dataclass(frozen=True)
class Timelines:
    """Every table is in order of patient, so one patient's rows can be exchanged for newer ones."""

    patients: pa.Table
    timeline: pa.Table
    notes: pa.Table
    unmapped_records: pa.Table  # how many each patient has with each code
    days: pa.Table  # of everyone in the records, in the cohort or not

    @property
    def calendar(self) -> Calendar:
        return calendar_of(self.days)

    @cached_property
    def unmapped(self) -> pa.Table:
        """Codes, with how many of these patients and records have each."""
        counts = self.unmapped_records.group_by(_CODE, use_threads=False).aggregate(
            [("display", "min"), ("patient_id", "count"), ("records", "sum")]
        )
        return counts.rename_columns(
            {"display_min": "display", "patient_id_count": "patients", "records_sum": "records"}
        )


TABLES = tuple(each.name for each in fields(Timelines))


def build_timelines(
    rows: pa.Table,
    directory: Directory,
    merges: pa.Table,
    codes: CodeMap,
    zone: ZoneInfo,
    *,
    everyone: bool = False,
) -> Timelines:
    """`rows` must hold all the current records of its patients, each with its `patient_id`."""
    rows = with_times(encoded(rows.select([*NEEDED, "patient_id"]), (*REPETITIVE, "patient_id")), zone)
    person, people = distinct(rows.select(_PATIENT))
    days = record_days(rows, person, people, zone)
    if not everyone:
        member = np.bincount(person[in_cohort(rows, codes)], minlength=len(people)) > 0
        if not member.all():
            rows, people = rows.filter(member[person]), people.filter(member)
    rows = with_columns(
        with_drugs(rows, directory),
        record=pc.binary_join_element_wise(plain(rows["type"]), rows["id"], "/"),
        mode=filled(rows["mode"], Mode.DONE.value),
        origin=filled(rows["origin"], Origin.STRUCTURED.value),
    )
    mapped = map_records(rows, codes)
    patients, deaths = describe_patients(people, directory, merges, zone)
    timeline = pa.concat_tables(
        [_facts(rows, mapped.facts, directory), _contacts(rows, mapped.facts, zone), deaths.cast(_ENCODED)]
    ).combine_chunks()
    return Timelines(
        patients,
        in_chart_order(timeline).cast(TIMELINE),
        _notes(rows, directory),
        by_patient(_count_unmapped(rows, mapped.unmapped)),
        by_patient(pa.concat_tables([days, death_days(deaths, zone)])),
    )


def by_patient(table: pa.Table) -> pa.Table:
    """Sort by patient, and leave each one's rows in their order."""
    return table.take(np.lexsort([ranks(table[name]) for name in reversed(_PATIENT)]))


def exchanged(old: pa.Table, patients: Column, new: pa.Table) -> pa.Table:
    """`old` without the rows of these patients and with the `new` ones, in order of patient."""
    both = pa.concat_tables([old, new])
    person, people = distinct(both.select(_PATIENT))
    outdated = np.asarray(pc.is_in(patient_key(people), patients))[person]
    outdated[len(old) :] = False
    kept = np.flatnonzero(~outdated)
    place = np.argsort(np.lexsort([ranks(people[name]) for name in reversed(_PATIENT)]))
    return both.take(kept[np.argsort(place[person[kept]], kind="stable")])


def in_chart_order(timeline: pa.Table) -> pa.Table:
    """Sort by patient, concept and time, undated first. No delivery order changes how ties fall."""
    keys = [ranks(timeline[name]) for name in (*_PATIENT, "concept")]
    group = np.ravel_multi_index(keys, [key.max(initial=0) + 1 for key in keys])
    sortable = with_columns(timeline, group=pa.array(group), text=pa.array(ranks(timeline["text"])))
    order = ["group", "time", "known", "value", "text", "record"]
    return timeline.take(pc.sort_indices(sortable, [(name, "ascending", "at_start") for name in order]))


def _facts(rows: pa.Table, mapped: pa.Table, directory: Directory) -> pa.Table:
    row = mapped["row"].to_numpy()
    is_visit = equals(mapped["concept"], "encounter") & is_in(rows, Domain.ENCOUNTER)[row]
    visits = rows.select(["source", "target", "text"]).take(pa.array(row, mask=~is_visit))
    facts = with_columns(
        rows.select([*_PATIENT, "time", "known", "end", "mode", "origin", "record"]).take(row),
        concept=mapped["concept"],
        value=mapped["value"],
        unit=mapped["unit"],
        text=pc.coalesce(plain(mapped["text"]), clinician_visits(visits, directory)).dictionary_encode(),
    )
    # A pressure often comes both in a panel and as its own row, and some feeds repeat rows under new ids.
    same = facts.select([*_PATIENT, "concept", "time", "value", "text", "mode", "origin", "end"])
    return conformed(facts, _ENCODED).filter(first_of_each(same, by=facts.select(["known", "record"])))


def _contacts(rows: pa.Table, mapped: pa.Table, zone: ZoneInfo) -> pa.Table:
    """A record that maps to no concept still shows that she was seen that day."""
    silent = np.ones(len(rows), dtype=bool)
    silent[mapped["row"].to_numpy()] = False
    took_place = equals(rows["mode"], Mode.DONE.value) & np.asarray(rows["time"].is_valid())
    counts = (silent | is_in(rows, Domain.ENCOUNTER)) & took_place
    seen = rows.select([*_PATIENT, "time", "known", "record"]).filter(counts)
    seen = with_columns(
        seen, day=pa.array(np.floor(local_days(seen["time"], zone))), silent=pa.array(silent[counts])
    )
    first = first_of_each(
        seen.select([*_PATIENT, "day"]), by=seen.select(["known", "silent", "time", "record"])
    )
    contacts = seen.filter(first & silent[counts])
    return conformed(
        contacts, _ENCODED, concept="encounter", mode=Mode.DONE.value, origin=Origin.DERIVED.value
    )


def _notes(rows: pa.Table, directory: Directory) -> pa.Table:
    notes = with_bodies(rows.select([*NOTES.names, "target"]).filter(is_in(rows, Domain.NOTE)), directory)
    notes = conformed(notes.filter(pc.not_equal(notes["text"], "")), NOTES)
    # One report often arrives as both a DocumentReference and a DiagnosticReport, and must vote once.
    first = first_of_each(notes.select([*_PATIENT, "text"]), by=notes.select(["known", "record"]))
    return notes.filter(first).sort_by([(name, "ascending") for name in (*_PATIENT, "known", "record")])


def _count_unmapped(rows: pa.Table, unmapped: pa.Table) -> pa.Table:
    where = rows.select([*_PATIENT, "domain"]).take(unmapped["row"])
    found = with_columns(where, **{name: unmapped[name] for name in ("system", "code", "display", "reason")})
    # One code can come with several displays. Free text has nothing else to go by.
    has_code = pc.not_equal(found["code"].fill_null(""), "")
    found = with_columns(found, name=pc.if_else(has_code, found["code"], found["display"]))
    counts = found.group_by([*_CODE, "patient_id"]).aggregate([("display", "min"), ([], "count_all")])
    counts = pa.table(list(map(plain, counts.columns)), counts.column_names)
    return counts.rename_columns({"display_min": "display", "count_all": "records"})

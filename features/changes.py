"""Which references mean something else after some entities changed, and whom references name."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.records import Domain
from oncorisk.features.columns import Column, distinct, joined, with_columns
from oncorisk.features.directory import Directory
from oncorisk.features.identity import assign_patients, demographics_of

# A name is a source and an id or alias, as `columns.joined` puts them together.
Names = set[str]


def as_array(names: Iterable[str]) -> pa.Array:
    return pa.array(list(names), pa.string())


def names_in(table: pa.Table, column: str) -> Names:
    return set(pc.unique(joined(table["source"], table[column])).drop_null().to_pylist())


def names_among(table: pa.Table, column: str, names: Column) -> np.ndarray:
    index, named = distinct(table.select(["source", column]))
    return np.asarray(pc.is_in(joined(*named.columns), names))[index]


def moved_ids(versions: pa.Table) -> pa.Array:
    """Of the records whose versions differ in subject. A delete need not name one."""
    naming = versions.select(["id", "subject"]).filter(
        pc.or_(versions["subject"].is_valid(), pc.invert(versions["removed"]))
    )
    counts = pc.value_counts(distinct(naming)[1]["id"])
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))


def dangling_subjects(assigned: pa.Table) -> pa.Table:
    """Each subject that names no patient, and how many rows have it."""
    index, named = distinct(assigned.select(["source", "subject"]).filter(assigned["patient_id"].is_null()))
    return with_columns(named, rows=pa.array(np.bincount(index)))


def changed_targets(before: pa.Table, after: pa.Table, directory: Directory) -> Names:
    """Of the directory entries that were replaced, the clinicians, note bodies and drugs that differ.

    With them come the mixtures and roles that refer to them.
    """
    names = {row["name"] for row in _differing(before, after) if row["domain"] != Domain.PATIENT}
    if not names:
        return names
    refers = (pc.field("domain") != Domain.PATIENT.value) & pc.field("target").is_valid()
    referring = directory.entries.to_table(["name", "source", "target"], refers)
    target = joined(referring["source"], referring["target"])
    while more := set(referring["name"].filter(pc.is_in(target, as_array(names))).to_pylist()) - names:
        names |= more
    return names


def changed_subjects(
    before: pa.Table, after: pa.Table, targets: Names, directory: Directory, merges: tuple[pa.Table, pa.Table]
) -> Names:
    """Every name of the patients whose record, clinician or merges (the old and the new) differ."""
    entries = _differing(before, after)
    names = {row["name"] for row in entries if row["domain"] == Domain.PATIENT}
    if any(row["domain"] == Domain.PRACTITIONER for row in entries):
        named = pc.match_substring(pc.field("detail"), '"clinician_reference"')
        for row in directory.entries.to_table(["source", "id", "detail"], named).to_pylist():
            if f"{row['source']}\x1f{demographics_of(row['detail']).clinician_reference}" in targets:
                names.add(f"{row['source']}\x1f{row['id']}")
    for row in _differing(*merges):
        names |= {row["name"], f"{row['source']}\x1f{row['survivor']}"}
    return every_name(names, directory, merges[1])


def owners(subjects: Names, directory: Directory, merges: pa.Table) -> Names:
    """The patients that records with these subjects belong to."""
    pairs = [name.split("\x1f", 1) for name in subjects]
    rows = pa.table({"source": as_array(p[0] for p in pairs), "subject": as_array(p[1] for p in pairs)})
    return names_in(assign_patients(rows, directory, merges), "patient_id") if subjects else set()


def every_name(patients: Names, directory: Directory, merges: pa.Table) -> Names:
    """Every subject that may name these patients: their ids, the ids merged into them, and all aliases."""
    theirs = pc.is_in(joined(merges["source"], merges["survivor"]), as_array(patients))
    ids = patients | set(merges["name"].filter(theirs).to_pylist())
    is_one = pc.field("id").isin(as_array(name.split("\x1f", 1)[1] for name in ids))
    entries = directory.entries.to_table(["name"], (pc.field("domain") == Domain.PATIENT.value) & is_one)
    return ids | set(entries["name"].to_pylist())


def _differing(before: pa.Table, after: pa.Table) -> list[dict]:
    """The rows that only one of them has. Feeds send the same clinician again with every encounter."""
    old, new = ({tuple(row.items()) for row in table.to_pylist()} for table in (before, after))
    return list(map(dict, old ^ new))

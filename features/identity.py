"""Deciding whom each record is about, through aliases and merges."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.records import Demographics, Domain
from oncorisk.features.columns import distinct, from_rows, joined, looked_up, with_columns
from oncorisk.features.directory import Directory

Key = tuple[str, str]  # source and id
MERGES = pa.schema([(name, pa.string()) for name in ("name", "source", "id", "survivor")])
demographics_of = msgspec.json.Decoder(Demographics).decode


def find_merges(directory: Directory) -> pa.Table:
    """Every patient id that current links fold into another, with the id that survives."""
    links = _links(directory)
    if not links:
        return MERGES.empty_table()
    from scipy.cluster.hierarchy import DisjointSet

    people = DisjointSet(key for link in links for key in link)
    for old, new in links:
        people.merge(old, new)
    replaced = {old for old, _ in links}
    live = directory.find_live(Domain.PATIENT, _names(people), "source", "id")
    present = set(zip(live["source"].to_pylist(), live["id"].to_pylist(), strict=True))
    rows = []
    for group in people.subsets():
        # In a cycle everyone is replaced, and the lowest id is a choice that no delivery order changes.
        survivor = min(group, key=lambda key: (key not in present, key in replaced, key))
        rows += [("\x1f".join(key), *key, survivor[1]) for key in sorted(group) if key != survivor]
    return from_rows(rows, MERGES)


def assign_patients(rows: pa.Table, directory: Directory, merges: pa.Table) -> pa.Table:
    """Add `patient_id`, null where the subject cannot be told. A deleted patient's rows are dropped."""
    index, named = distinct(rows.select(["source", "subject"]))
    sources, references = named.columns
    # A plain id names her even before her Patient record arrives; an alias does not.
    is_alias = pc.match_substring_regex(references, "^(urn:|identifier=)")
    aliases = joined(sources, pc.if_else(is_alias, references, None))
    found = directory.find(Domain.PATIENT, aliases, ["name", "source", "id"])
    found = with_columns(found, id=_survivors(found["source"], found["id"], merges))
    owners = found.group_by("name").aggregate([("id", "min"), ("id", "max")])
    # An identifier that two people share names neither.
    owners = owners.filter(pc.field("id_min") == pc.field("id_max"))
    patient = pc.if_else(
        is_alias, looked_up(aliases, owners, "id_min"), _survivors(sources, references, merges)
    )
    deleted = directory.is_deleted(Domain.PATIENT, joined(sources, patient))
    rows = with_columns(rows, patient_id=patient.dictionary_encode().take(index))
    gone = np.asarray(deleted)[index]
    return rows.filter(~gone) if gone.any() else rows


def _survivors(sources: pa.Array, ids: pa.Array, merges: pa.Table) -> pa.ChunkedArray:
    return pc.coalesce(looked_up(joined(sources, ids), merges, "survivor"), ids)


def _links(directory: Directory) -> set[tuple[Key, Key]]:
    """Pairs of the replaced and the replacing patient."""
    stated: set[tuple[Key, Key]] = set()
    for row in directory.linked_patients().select(["source", "id", "detail"]).to_pylist():
        source, person = row["source"], demographics_of(row["detail"])
        stated |= {((source, row["id"]), (source, other)) for other in person.replaced_by}
        stated |= {((source, other), (source, row["id"])) for other in person.replaces}
    ids = defaultdict(set)
    for row in directory.find(Domain.PATIENT, _names(key for link in stated for key in link)).to_pylist():
        ids[tuple(row["name"].split("\x1f", 1))].add((row["source"], row["id"]))

    def resolved(key: Key) -> Key:
        return next(iter(ids[key])) if len(ids[key]) == 1 else key

    return {(resolved(old), resolved(new)) for old, new in stated if resolved(old) != resolved(new)}


def _names(keys: Iterable[Key]) -> pa.Array:
    return pa.array(["\x1f".join(key) for key in keys], pa.string())

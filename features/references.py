"""Filling in what a record says only through another: its dates, its drug and its text."""

from collections import defaultdict
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.records import CODING_SEPARATOR, Domain
from oncorisk.features.columns import by_value, distinct, equals, joined, looked_up, with_columns
from oncorisk.features.directory import Directory, under_every_name
from oncorisk.features.instants import parse_instants

# A mixture's ingredients are drugs, and theirs may be too. The bound also ends cycles.
_INGREDIENT_DEPTH = 3


def is_in(rows: pa.Table, domain: Domain) -> np.ndarray:
    return equals(rows["domain"], domain.value)


def with_times(rows: pa.Table, zone: ZoneInfo) -> pa.Table:
    """Turn `time` and `end` into instants and add `known`. `rows` must hold these patients' encounters."""
    time, end, charted = (parse_instants(rows[name], zone) for name in ("time", "end", "charted"))
    partial = pc.less(by_value(pc.binary_length, rows["time"]), len("2020-01-01")).fill_null(False)
    time = pc.coalesce(time, end)
    rows = with_columns(rows, time=time, end=end, partial=partial)
    # A diagnosis with no date of its own is a billing code, written when the encounter ended.
    undated = pc.and_(charted.is_null(), pc.or_(time.is_null(), is_in(rows, Domain.CONDITION)))
    needs_visit = pc.and_(undated, rows["encounter"].is_valid().combine_chunks())
    if needs_visit.true_count:
        asking = rows.select(["source", "encounter", "patient_id"]).filter(needs_visit)
        visit, visits = joined(*asking.columns).combine_chunks(), _visits(rows)
        began, ended = (
            pc.replace_with_mask(pa.nulls(len(rows), time.type), needs_visit, found.combine_chunks())
            for found in (looked_up(visit, visits, "time"), looked_up(visit, visits, "end"))
        )
        time, charted = pc.coalesce(time, began), pc.coalesce(charted, ended)
    time = pc.coalesce(time, charted)
    return with_columns(
        rows, time=time, known=pc.if_else(pc.greater(charted, time).fill_null(False), charted, time)
    )


def _visits(rows: pa.Table) -> pa.Table:
    columns = ("time", "end", "patient_id")
    encounters = rows.select(["source", "id", "aliases", *columns]).filter(is_in(rows, Domain.ENCOUNTER))
    visits = under_every_name(encounters, columns)
    # Only her own: another patient's would count or not by who shares her shard.
    return with_columns(visits, name=joined(visits["name"], visits["patient_id"]))


def with_drugs(rows: pa.Table, directory: Directory) -> pa.Table:
    """Append a referenced drug's codings, and its ingredients', to `codes`."""
    if not (is_in(rows, Domain.MEDICATION) & np.asarray(rows["target"].is_valid())).any():
        return rows
    index, kinds = distinct(rows.select(["source", "domain", "target", "codes"]))
    wanted = joined(kinds["source"], pc.if_else(is_in(kinds, Domain.MEDICATION), kinds["target"], None))
    theirs = looked_up(wanted, _drug_codings(pc.unique(wanted).drop_null(), directory), "codes")
    both = pc.binary_join_element_wise(kinds["codes"], theirs, CODING_SEPARATOR)
    return with_columns(rows, codes=pc.coalesce(both, kinds["codes"], theirs).dictionary_encode().take(index))


def with_bodies(notes: pa.Table, directory: Directory) -> pa.Table:
    wanted = joined(notes["source"], notes["target"])
    bodies = looked_up(wanted, directory.find_live(Domain.BINARY, wanted, "text"), "text")
    return with_columns(notes, text=pc.coalesce(notes["text"], bodies))


def _drug_codings(names: pa.Array, directory: Directory) -> pa.Table:
    parts: dict[str, list[tuple[str | None, str | None]]] = defaultdict(list)
    wanted = names
    for _ in range(_INGREDIENT_DEPTH):
        found = directory.find_live(Domain.DRUG, wanted, "source", "target", "codes")
        wanted = joined(found["source"], found["target"])
        for name, codes, ingredient in zip(
            *(c.to_pylist() for c in (found["name"], found["codes"], wanted)), strict=True
        ):
            parts[name].append((codes, ingredient))

    def codings(name: str | None, depth: int) -> set[str]:
        own = parts.get(name, []) if name and depth else []
        return {codes for codes, _ in own if codes}.union(*(codings(inner, depth - 1) for _, inner in own))

    packed = [
        CODING_SEPARATOR.join(sorted(codings(name, _INGREDIENT_DEPTH))) or None for name in names.to_pylist()
    ]
    return pa.table({"name": names, "codes": pa.array(packed, pa.string())})

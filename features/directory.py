"""Finding the records that references point to: patients, clinicians, drugs and note bodies."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.records import SHARING_A_DOMAIN, Domain
from oncorisk.features.columns import Column, joined, with_columns

ENTRY_COLUMNS = ("domain", "source", "id", "removed", "target", "codes", "text", "detail")


def under_every_name(rows: pa.Table, columns: tuple[str, ...]) -> pa.Table:
    """Repeat each row under each `name` that a reference may use for it, its own id first."""
    aliases = rows["aliases"].combine_chunks()
    aliased = pc.list_parent_indices(aliases)
    payload, source = rows.select(columns), rows["source"]
    urn = pc.binary_join_element_wise("urn:uuid:", rows["id"], "")
    return pa.concat_tables(
        [
            with_columns(payload, name=joined(source, rows["id"])),
            with_columns(payload, name=joined(source, urn)),
            with_columns(payload.take(aliased), name=joined(source.take(aliased), aliases.flatten())),
        ]
    )


def directory_entries(entities: pa.Table) -> pa.Table:
    sharing = entities.filter(pc.field("type").isin(SHARING_A_DOMAIN))
    typed = joined(sharing["source"], pc.binary_join_element_wise(sharing["type"], sharing["id"], "/"))
    entries = pa.concat_tables(
        [under_every_name(entities, ENTRY_COLUMNS), with_columns(sharing.select(ENTRY_COLUMNS), name=typed)]
    )
    # Demographics are asked for only by her own id, and every search would read each copy.
    others = pa.nulls(len(entries) - len(entities), pa.string())
    return with_columns(entries, detail=pa.chunked_array([*entities["detail"].chunks, others]))


@dataclass(frozen=True)
class Directory:
    """Current entities under every name. A worker reads only the entries that it asks for."""

    entries: "pa.dataset.Dataset"

    def find(self, domain: Domain, names: Column, columns: Sequence[str] | None = None) -> pa.Table:
        columns = list(columns or self.entries.schema.names)
        wanted = pc.unique(names).drop_null()
        if not len(wanted):
            return self.entries.schema.empty_table().select(columns)
        return self.entries.to_table(
            columns, (pc.field("domain") == domain.value) & pc.field("name").isin(wanted)
        )

    def find_live(self, domain: Domain, names: Column, *columns: str) -> pa.Table:
        return self.find(domain, names, ["name", "removed", *columns]).filter(~pc.field("removed"))

    def is_deleted(self, domain: Domain, names: Column) -> Column:
        """One id can have records of several types, and is deleted only when they all are."""
        is_removed = (pc.field("domain") == domain.value) & pc.field("removed")
        removed = self.entries.to_table(["name"], is_removed)["name"]
        doubted = pc.is_in(names, removed)
        live = self.find_live(domain, names.filter(doubted))["name"]
        return pc.and_not(doubted, pc.is_in(names, live))

    def linked_patients(self) -> pa.Table:
        linked = pc.match_substring(pc.field("detail"), '"replace')
        return self.entries.to_table(filter=linked & ~pc.field("removed"))

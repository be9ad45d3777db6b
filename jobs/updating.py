"""Bringing kept timelines up to date, by rebuilding only the patients that new records touch.

The steps are the full build's, applied to every version of those patients' records.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.core.records import RECORDS, Kind
from oncorisk.features import changes
from oncorisk.features.changes import Names, as_array, names_among, names_in
from oncorisk.features.columns import patient_key, split_by
from oncorisk.features.directory import Directory
from oncorisk.features.resolve import current_entities
from oncorisk.features.timelines import TABLES, Timelines, exchanged
from oncorisk.jobs import shards
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.overview import Overview
from oncorisk.jobs.resolving import Batch, Resolver, Selection, by_shard, in_batches, read_batch
from oncorisk.jobs.spreading import quietly_on_spark
from oncorisk.warehouse.records import Records, read_file

T = TypeVar("T")
_ROWS_WORTH_A_TASK = 1_000_000
# Each patient that an update has touched since the full build, and the records version of the last one.
REBUILT = pa.schema([("source", pa.string()), ("patient_id", pa.string()), ("version", pa.int64())])


class TooMuchChangedError(Exception):
    """The full build is the quicker way, or the only one that keeps within memory."""


@dataclass(frozen=True)
class Update:
    resolver: Resolver
    records: Records
    engines: Engines
    most_names: int  # that the driver and every task hold

    def find_touched(self, arrived: pa.Table) -> Names:
        """Bring the directory up to date, and list for the workers the subjects to resolve again."""
        resolver, old_folder = self.resolver, self.resolver.folder.with_name("old-directory")
        is_entity = pc.field("kind") == Kind.ENTITY.value
        entities, facts = arrived.filter(is_entity)["id"], arrived.filter(~is_entity)["id"]
        storage.copy_tree(resolver.folder / "directory", old_folder, link=True)
        old = Directory(storage.dataset(old_folder)), resolver.merges
        before, after = self._update_directory(pc.unique(entities))
        new = resolver.directory, resolver.merges

        self._list("arrived", pc.unique(facts))
        targets = changes.changed_targets(before, after, new[0])
        self._list("targets", as_array(targets))
        subjects = changes.changed_subjects(before, after, targets, new[0], (old[1], new[1]))
        subjects = subjects.union(*self._scan(Kind.FACT, partial(_subjects_of, self._selection)))
        touched = changes.owners(subjects, *old) | changes.owners(subjects, *new)
        self._list("subjects", as_array(subjects | changes.every_name(touched, *new)))
        return touched

    def rebuild(self, touched: Names, fresh: list[Path]) -> None:
        """Write the touched patients into the `fresh` shards."""
        resolver, only = self.resolver, self._selection
        self._list("moved", self._taken("moved")["name"])
        self._list("patients", as_array(touched))
        if len(dangling := self._taken("dangling")):
            shards.write(resolver.folder / "dangling", "earlier", dangling.filter(~only.wanted(dangling)))
        write = partial(_write_fresh, resolver, only, fresh)
        facts = self.records.files(Kind.FACT)
        by_shard(self.engines.spark, replace(resolver, only=only), facts, len(fresh), write)

    def patch(self, folders: list[Path], fresh: list[Path], touched: Names) -> Overview:
        pairs = [name.split("\x1f", 1) for name in sorted(touched)]
        columns = [[p[0] for p in pairs], [p[1] for p in pairs], [self.records.version] * len(pairs)]
        shares = split_by(pa.table(columns, schema=REBUILT), "patient_id", len(folders))
        tasks = [(folders[number], fresh[number], rebuilt) for number, rebuilt in shares if len(rebuilt)]
        list(quietly_on_spark(self.engines)("", partial(_patch, self.resolver), tasks))
        return self.resolver.total(
            [Overview.from_json((shard / "overview.json").read_text()) for shard in folders]
        )

    @property
    def _selection(self) -> Selection:
        return Selection(self.resolver.folder.with_name("selection"))

    def _list(self, kind: str, names: pa.Array | pa.ChunkedArray) -> None:
        if len(names) > self.most_names:
            raise TooMuchChangedError
        shards.write(self._selection.folder, kind, pa.table({"name": names}))

    def _taken(self, kind: str) -> pa.Table:
        """Remove the `moved` or `dangling` tables, which the workers will write anew, and return them."""
        parts, rows = [], 0
        for part in self.resolver.parts(kind):
            if (rows := rows + len(part)) > self.most_names:
                raise TooMuchChangedError
            parts.append(part)
        storage.remove(self.resolver.folder / kind)
        return pa.concat_tables(parts) if parts else pa.table({"name": as_array([])})

    def _update_directory(self, ids: pa.Array) -> tuple[pa.Table, pa.Table]:
        """Replace these entities' entries, and return the old and the new ones."""
        resolver, folder = self.resolver, self.resolver.folder / "directory"
        if not len(ids):
            return (resolver.directory.entries.schema.empty_table(),) * 2
        self._list("entities", ids)
        versions = self._scan(Kind.ENTITY, partial(_entities_of, self._selection))
        after = current_entities(pa.concat_tables(versions), resolver.snapshots)
        before = [after.slice(0, 0)]
        for number, share in split_by(after, "id", len(list(folder.glob("*.parquet")))):
            entries = shards.read(folder, str(number))
            outdated = pc.is_in(entries["id"], ids)
            before.append(entries.filter(outdated))
            resolver.store_entries(number, pa.concat_tables([entries.filter(pc.invert(outdated)), share]))
        resolver.write_merges()
        return pa.concat_tables(before), after

    def _scan(self, kind: Kind, function: Callable[[Batch], T]) -> list[T]:
        files = self.records.files(kind)
        batches = in_batches(files, sum(file.rows for file in files) // _ROWS_WORTH_A_TASK + 1)
        return list(quietly_on_spark(self.engines)("", function, batches))


def read_rebuilt(shard: Path) -> pa.Table:
    return shards.read(shard, "rebuilt") if (shard / "rebuilt.parquet").exists() else REBUILT.empty_table()


def _entities_of(selection: Selection, batch: Batch) -> pa.Table:
    ids, found = selection.names("entities"), [RECORDS.empty_table()]
    for file in batch:
        wanted = pc.is_in(read_file(file, ["id"])["id"], ids)
        if pc.any(wanted).as_py():
            found.append(read_file(file).filter(wanted))
    return pa.concat_tables(found)


def _subjects_of(selection: Selection, batch: Batch) -> Names:
    """Of every version of the records that arrived, and of those that refer to something that changed."""
    rows = read_batch(batch, ["source", "id", "subject", "target"])
    arrived = pc.is_in(rows["id"], selection.names("arrived")).to_numpy()
    return names_in(rows.filter(arrived | names_among(rows, "target", selection.names("targets"))), "subject")


def _write_fresh(
    resolver: Resolver, selection: Selection, fresh: list[Path], number: int, rows: pa.Table
) -> Iterator[None]:
    built = resolver.build(rows.filter(names_among(rows, "patient_id", selection.names("patients"))))
    for name in TABLES:
        shards.write(fresh[number], name, getattr(built, name))
    yield


def _patch(resolver: Resolver, task: tuple[Path, Path, pa.Table]) -> None:
    """Exchanging the same patients again changes nothing, so a task that was cut short can be repeated."""
    shard, fresh, rebuilt = task
    touched = patient_key(rebuilt)
    tables = {
        name: exchanged(shards.read(shard, name), touched, shards.read(fresh, name))
        for name in (*TABLES, "phenotypes")
    }
    tables["rebuilt"] = exchanged(read_rebuilt(shard), touched, rebuilt)
    resolver.store(shard, Timelines(*(tables.pop(name) for name in TABLES)))
    for name, table in tables.items():
        shards.write(shard, name, table)

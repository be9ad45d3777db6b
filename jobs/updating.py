"""Bringing kept timelines up to date, by rebuilding only the patients that new records touch.

The steps are the full build's, applied to every version of those patients' records.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.core.records import RECORDS, Kind
from oncorisk.features import changes
from oncorisk.features.changes import Names, as_array, names_in
from oncorisk.features.columns import patient_key, split_by
from oncorisk.features.directory import Directory
from oncorisk.features.identity import find_merges
from oncorisk.features.resolve import current_entities, current_facts
from oncorisk.features.timelines import TABLES, Timelines, build_timelines, by_patient
from oncorisk.jobs import shards
from oncorisk.jobs.overview import Overview
from oncorisk.jobs.resolving import Resolver
from oncorisk.jobs.spreading import Spread
from oncorisk.warehouse.records import DataFile, Records, read_file

T = TypeVar("T")
_REFERENCES = ("source", "id", "subject", "target")
_ROWS_WORTH_A_TASK = 500_000
# Each patient that an update has touched since the full build, and the records version of the last one.
REBUILT = pa.schema([("source", pa.string()), ("patient_id", pa.string()), ("version", pa.int64())])


class TooMuchChangedError(Exception):
    """The full build is the quicker way, or the only one that keeps within memory."""


@dataclass(frozen=True)
class Update:
    resolver: Resolver
    records: Records
    spread: Spread
    most_rows: int

    def rebuild(self, arrived: pa.Table, fresh: list[Path]) -> tuple[Names, int]:
        """Write the touched patients into the `fresh` shards. Return them, and the gain in dangling rows."""
        resolver = self.resolver
        old_folder = resolver.folder.with_name("old-directory")
        entities = arrived.filter(pc.field("kind") == Kind.ENTITY.value)
        old_merges = shards.read(resolver.folder, "merges")
        before, after = self._update_directory(set(entities["id"].to_pylist()), old_folder)
        merges = find_merges(resolver.directory) if len(entities) else old_merges
        shards.write(resolver.folder, "merges", merges)
        old, new = (Directory(storage.dataset(old_folder)), old_merges), (resolver.directory, merges)

        new_ids = pc.unique(arrived.filter(pc.field("kind") == Kind.FACT.value)["id"])
        targets = changes.changed_targets(before, after, resolver.directory)
        subjects = changes.changed_subjects(before, after, resolver.directory, (old_merges, merges))
        subjects = subjects.union(*self._scan(Kind.FACT, partial(_subjects_of, new_ids, _bare(targets))))
        touched = changes.owners(subjects, *old) | changes.owners(subjects, *new)
        versions = self._versions_about(subjects | changes.every_name(touched, *new))

        rows = current_facts(versions, resolver.snapshots, *new)
        earlier = versions.filter(~pc.field("delivery").isin(pc.unique(arrived["delivery"])))
        was_dangling = current_facts(earlier, resolver.snapshots, *old)["patient_id"].null_count
        theirs = rows.filter(is_among(rows, touched))
        _deal(build_timelines(theirs, *new, resolver.codes, resolver.zone), fresh)
        return touched, rows["patient_id"].null_count - was_dangling

    def patch(self, folders: list[Path], fresh: list[Path], touched: Names) -> Overview:
        pairs = [name.split("\x1f", 1) for name in sorted(touched)]
        columns = [[p[0] for p in pairs], [p[1] for p in pairs], [self.records.version] * len(pairs)]
        shares = split_by(pa.table(columns, schema=REBUILT), "patient_id", len(folders))
        tasks = [(folders[number], fresh[number], rebuilt) for number, rebuilt in shares if len(rebuilt)]
        list(self.spread("Updating shards", partial(_patch, self.resolver), tasks))
        each = (Overview.from_json((shard / "overview.json").read_text()) for shard in folders)
        return sum(each, Overview())

    def _update_directory(self, ids: set[str], old: Path) -> tuple[pa.Table, pa.Table]:
        """Replace these entities' entries, and return the old and the new ones."""
        folder = self.resolver.folder / "directory"
        storage.copy_tree(folder, old, link=True)
        wanted = as_array(ids)
        if not ids:
            return (self.resolver.directory.entries.schema.empty_table(),) * 2
        after = current_entities(self._versions(Kind.ENTITY, wanted), self.resolver.snapshots)
        names = [str(number) for number in range(len(list(folder.glob("*.parquet"))))]
        shares = dict(split_by(after, "id", len(names)))
        before = [after.slice(0, 0)]
        for number, share in shares.items():
            entries = shards.read(folder, names[number])
            outdated = pc.is_in(entries["id"], wanted)
            before.append(entries.filter(outdated))
            shards.write(
                folder, names[number], pa.concat_tables([entries.filter(pc.invert(outdated)), share])
            )
        return pa.concat_tables(before), after

    def _versions_about(self, subjects: Names) -> pa.Table:
        """A record is hers by its latest version, which may name another patient or none."""
        found = self._scan(Kind.FACT, partial(_ids_about, _bare(subjects)))
        ids = pa.chunked_array([as_array([]), *found])
        if len(ids) > self.most_rows:
            raise TooMuchChangedError
        return self._versions(Kind.FACT, pc.unique(ids))

    def _versions(self, kind: Kind, ids: pa.Array) -> pa.Table:
        return pa.concat_tables([RECORDS.empty_table(), *self._scan(kind, partial(_with_ids, ids))])

    def _scan(self, kind: Kind, function: Callable[[DataFile], T]) -> list[T]:
        tasks: list[list[DataFile]] = []
        for file in self.records.files(kind):
            if not tasks or sum(each.rows for each in tasks[-1]) >= _ROWS_WORTH_A_TASK:
                tasks.append([])
            tasks[-1].append(file)
        results = self.spread("Searching records", lambda files: list(map(function, files)), tasks)
        return [each for task in results for each in task]


def is_among(table: pa.Table, patients: Names) -> pa.ChunkedArray:
    return pc.is_in(patient_key(table), as_array(patients))


def read_rebuilt(shard: Path) -> pa.Table:
    return shards.read(shard, "rebuilt") if (shard / "rebuilt.parquet").exists() else REBUILT.empty_table()


def _bare(names: Iterable[str]) -> pa.Array:
    """Searching without the source is quicker, and what it finds besides does no harm."""
    return as_array(name.split("\x1f", 1)[1] for name in names)


def _subjects_of(ids: pa.Array, targets: pa.Array, file: DataFile) -> Names:
    rows = read_file(file, _REFERENCES)
    return names_in(rows.filter(pc.field("id").isin(ids) | pc.field("target").isin(targets)), "subject")


def _ids_about(subjects: pa.Array, file: DataFile) -> pa.Array:
    rows = read_file(file, ["id", "subject"])
    return rows["id"].filter(pc.is_in(rows["subject"], subjects)).combine_chunks()


def _with_ids(ids: pa.Array, file: DataFile) -> pa.Table:
    wanted = pc.is_in(read_file(file, ["id"])["id"], ids)
    return read_file(file).filter(wanted) if pc.any(wanted).as_py() else RECORDS.empty_table()


def _deal(built: Timelines, fresh: list[Path]) -> None:
    for name in TABLES:
        table = getattr(built, name)
        shares = dict(split_by(table, "patient_id", len(fresh)))
        for number, shard in enumerate(fresh):
            shard.mkdir(parents=True, exist_ok=True)
            shards.write(shard, name, shares.get(number, table.schema.empty_table()))


def _patch(resolver: Resolver, task: tuple[Path, Path, pa.Table]) -> None:
    """Exchanging the same patients again changes nothing, so a task that was cut short can be repeated."""
    shard, fresh, rebuilt = task
    touched = names_in(rebuilt, "patient_id")

    def exchanged(old: pa.Table, new: pa.Table) -> pa.Table:
        return by_patient(pa.concat_tables([old.filter(pc.invert(is_among(old, touched))), new]))

    tables = {
        name: exchanged(shards.read(shard, name), shards.read(fresh, name))
        for name in (*TABLES, "phenotypes")
    }
    tables["rebuilt"] = exchanged(read_rebuilt(shard), rebuilt)
    resolver.store(shard, Timelines(*(tables.pop(name) for name in TABLES)))
    for name, table in tables.items():
        shards.write(shard, name, table)

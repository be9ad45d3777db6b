"""Records to timeline shards, on Spark. The steps are `features.resolve`'s; this only distributes them.

Facts are read twice. A narrow pass, by id, finds their current versions. A wide one deals those by patient.
Beside the shards they leave what a later update needs: the ids of the records whose versions name different
subjects, in `moved`, and the subjects that name nobody yet, in `dangling`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark import SparkContext

from oncorisk.core import storage
from oncorisk.core.codes import CodeMap
from oncorisk.core.records import RECORDS, Kind
from oncorisk.features.changes import dangling_subjects, moved_ids, names_among
from oncorisk.features.columns import group_numbers, split, split_by, with_columns
from oncorisk.features.cut import first_administrations
from oncorisk.features.directory import Directory
from oncorisk.features.identity import assign_patients, find_merges
from oncorisk.features.profile import profile_of
from oncorisk.features.resolve import current_entities, live_facts
from oncorisk.features.timelines import NEEDED, REPETITIVE, TABLES, Timelines, build_timelines
from oncorisk.features.versions import DECIDING, Snapshots
from oncorisk.jobs import shards
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.overview import Overview
from oncorisk.jobs.shuffling import Pieces, finish, regrouped
from oncorisk.jobs.spark import distribute, map_on
from oncorisk.warehouse.records import DataFile, Records, read_file

# Below this, a second task costs more than it saves.
_ROWS_WORTH_A_CORE = 20_000
# Where a row of the records lies: in which batch, and where in it.
_PLACE = [pa.field("batch", pa.int32()), pa.field("row", pa.int32())]
_NO_ROWS = pa.schema([*RECORDS, pa.field("patient_id", pa.string()), *_PLACE]).empty_table()
_ENCODED = {*REPETITIVE, "subject", "file"}

Batch = list[DataFile]  # what one task reads


@dataclass(frozen=True)
class Selection:
    """The facts that an update resolves again. Each list is a table of names in `folder`."""

    folder: Path

    def names(self, kind: str) -> pa.ChunkedArray:
        return shards.read(self.folder, kind)["name"]

    def wanted(self, rows: pa.Table) -> np.ndarray:
        return names_among(rows, "subject", self.names("subjects")) | np.asarray(rows["subject"].is_null())

    def with_rivals(self, rows: pa.Table) -> np.ndarray:
        """A version that beats a wanted one has the same subject, or none, unless its record has moved."""
        return self.wanted(rows) | np.asarray(pc.is_in(rows["id"], self.names("moved")))


@dataclass(frozen=True)
class Resolver:
    """What every worker is told."""

    folder: Path
    snapshots: Snapshots = field(repr=False)
    codes: CodeMap
    zone: ZoneInfo
    everyone: bool
    only: Selection | None = None

    @property
    def directory(self) -> Directory:
        return Directory(storage.dataset(self.folder / "directory"))

    @property
    def merges(self) -> pa.Table:
        return shards.read(self.folder, "merges")

    def write_directory(self, number: int, entities: pa.Table) -> Iterator[None]:
        self.store_entries(number, current_entities(entities, self.snapshots))
        yield

    def store_entries(self, number: int, entries: pa.Table) -> None:
        """In row groups that a search can skip, or looking up a clinician would read every note."""
        searched = ["domain", "removed"]
        with (
            storage.writing(self.folder / "directory" / f"{number}.parquet") as file,
            pq.ParquetWriter(file, entries.schema, compression="lz4", write_statistics=searched) as writer,
        ):
            for _, alike in split(entries, group_numbers(entries.select(searched))):
                writer.write_table(alike)

    def write_merges(self, _: object = None) -> None:
        shards.write(self.folder, "merges", find_merges(self.directory))

    def read_versions(self, task: tuple[int, Batch]) -> pa.Table:
        number, batch = task
        rows = read_batch(batch, [*DECIDING, "subject"])
        row = np.arange(len(rows), dtype=np.int32)
        rows = with_columns(rows, batch=pa.array(np.full_like(row, number)), row=pa.array(row))
        return rows.filter(self.only.with_rivals(rows)) if self.only else rows

    def choose_live(self, number: int, versions: pa.Table) -> Iterator[pa.Table]:
        live = live_facts(versions, self.snapshots)
        if len(live) < len(versions):
            shards.write(self.folder / "moved", str(number), pa.table({"name": moved_ids(versions)}))
        if self.only:
            live = live.filter(self.only.wanted(live))
        yield live.select([field.name for field in _PLACE])

    def assign(self, batches: list[Batch], number: int, live: pa.Table) -> Iterator[pa.Table]:
        if not len(live):
            return
        rows = read_batch(batches[number], [*NEEDED, "subject"])
        if len(live) < len(rows):
            rows = rows.take(np.sort(live["row"].to_numpy()))
        rows = assign_patients(rows, self.directory, self.merges)
        if rows["patient_id"].null_count:
            shards.write(self.folder / "dangling", str(number), dangling_subjects(rows))
            rows = rows.filter(pc.field("patient_id").is_valid())
        yield rows.drop_columns("subject")

    def build(self, rows: pa.Table) -> Timelines:
        return build_timelines(
            rows, self.directory, self.merges, self.codes, self.zone, everyone=self.everyone
        )

    def write_shard(self, number: int, rows: pa.Table) -> Iterator[Overview]:
        yield self.store(self.folder / f"shard-{number:05}", self.build(rows))

    def store(self, shard: Path, built: Timelines) -> Overview:
        for name in (*TABLES, "unmapped"):
            shards.write(shard, name, getattr(built, name))
        overview = Overview(
            built.calendar,
            profile_of(built.patients, built.timeline, built.unmapped),
            first_administrations(built.timeline, self.zone),
        )
        storage.write_whole(shard / "overview.json", overview.to_json())
        return overview

    def parts(self, kind: str) -> Iterator[pa.Table]:
        """The `moved` or `dangling` tables."""
        return map(storage.read_parquet, sorted((self.folder / kind).glob("*.parquet")))

    def total(self, overviews: Sequence[Overview]) -> Overview:
        dangling = sum(pc.sum(part["rows"], min_count=0).as_py() for part in self.parts("dangling"))
        return sum(overviews, Overview(dangling=dangling))


def resolve_on_spark(engines: Engines, records: Records, resolver: Resolver, shard_rows: int) -> Overview:
    spark = engines.spark
    entities, facts = records.files(Kind.ENTITY), records.files(Kind.FACT)

    count = _shard_count(entities, shard_rows, engines.cores)
    each_file = distribute(spark, entities).map(read_file)
    finish(regrouped(each_file, _by("id", count), count, resolver.write_directory, _NO_ROWS))
    map_on(spark, resolver.write_merges, [None])

    count = _shard_count(facts, shard_rows, engines.cores)
    return resolver.total(by_shard(spark, resolver, facts, count, resolver.write_shard))


def by_shard(
    spark: SparkContext,
    resolver: Resolver,
    facts: list[DataFile],
    count: int,
    step: Callable[[int, pa.Table], Iterator],
) -> list:
    """Apply `step` to the current facts of the patients of each of `count` shards."""
    batches = in_batches(facts, count)
    versions = distribute(spark, list(enumerate(batches))).map(resolver.read_versions)
    live = regrouped(versions, _by("id", count), count, resolver.choose_live, _NO_ROWS)
    assigned = regrouped(live, _by_batch, len(batches), partial(resolver.assign, batches), _NO_ROWS)
    return finish(regrouped(assigned, _by("patient_id", count), count, step, _NO_ROWS))


def in_batches(files: list[DataFile], count: int) -> list[Batch]:
    """At least one, and each of at most a `count`th of the rows unless it is a single file."""
    most, held = -(-sum(file.rows for file in files) // count), 0
    batches: list[Batch] = [[]]
    for file in files:
        if held and held + file.rows > most:
            batches.append([])
            held = 0
        batches[-1].append(file)
        held += file.rows
    return batches


def read_batch(batch: Batch, columns: Sequence[str]) -> pa.Table:
    dictionaries = [name for name in columns if name in _ENCODED]
    tables = [read_file(file, columns, dictionaries=dictionaries) for file in batch]
    return pa.concat_tables(tables).combine_chunks() if tables else _NO_ROWS.select(columns)


def _by(column: str, count: int) -> Callable[[pa.Table], Pieces]:
    return partial(split_by, column=column, shards=count)


def _by_batch(places: pa.Table) -> Pieces:
    return split(places, places["batch"].to_numpy())


def _shard_count(files: list[DataFile], shard_rows: int, cores: int) -> int:
    rows = sum(file.rows for file in files)
    needed = -(-rows // shard_rows)
    return max(1, needed if rows < _ROWS_WORTH_A_CORE else -(-needed // cores) * cores)

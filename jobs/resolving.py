"""Records to timeline shards, on Spark. The steps are `features.resolve`'s; this only distributes them.

Facts are read twice. A narrow pass, by id, finds their current versions. A wide one deals those by patient.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyspark import RDD, Accumulator, SparkContext

from oncorisk.core.codes import CodeMap
from oncorisk.core.records import RECORDS, Kind
from oncorisk.features.columns import encoded, split, split_by, with_columns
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
from oncorisk.jobs.spark import collect, distribute, map_on
from oncorisk.warehouse.records import DataFile, Records, read_file

# Below this, a second task costs more than it saves.
_ROWS_WORTH_A_CORE = 20_000
# Where a row of the records lies: in which batch, and where in it.
_PLACE = [pa.field("batch", pa.int32()), pa.field("row", pa.int32())]
_NO_ROWS = pa.schema([*RECORDS, pa.field("patient_id", pa.string()), *_PLACE]).empty_table()
_ENCODED = {*REPETITIVE, "subject", "file"}

Batch = list[DataFile]  # what one task reads
Pieces = Iterator[tuple[int, pa.Table]]


@dataclass(frozen=True)
class Resolver:
    """What every worker is told."""

    folder: Path
    snapshots: Snapshots = field(repr=False)
    codes: CodeMap
    zone: ZoneInfo
    everyone: bool

    @property
    def directory(self) -> Directory:
        return Directory(ds.dataset(self.folder / "directory"))

    def write_directory(self, number: int, entities: pa.Table) -> Iterator[None]:
        shards.write(self.folder / "directory", str(number), current_entities(entities, self.snapshots))
        yield

    def write_merges(self, _: object) -> None:
        shards.write(self.folder, "merges", find_merges(self.directory))

    def choose_live(self, _: int, versions: pa.Table) -> Iterator[pa.Table]:
        yield live_facts(versions, self.snapshots).select([field.name for field in _PLACE])

    def assign(
        self, batches: list[Batch], dangling: "Accumulator[int]", number: int, live: pa.Table
    ) -> Iterator[pa.Table]:
        if not len(live):
            return
        rows = read_batch(batches[number], [*NEEDED, "subject"])
        if len(live) < len(rows):
            rows = rows.take(np.sort(live["row"].to_numpy()))
        rows = assign_patients(rows, self.directory, shards.read(self.folder, "merges")).drop_columns(
            "subject"
        )
        if lost := rows["patient_id"].null_count:
            dangling.add(lost)
            rows = rows.filter(pc.field("patient_id").is_valid())
        yield rows

    def write_shard(self, number: int, rows: pa.Table) -> Iterator[Overview]:
        merges = shards.read(self.folder, "merges")
        built = build_timelines(rows, self.directory, merges, self.codes, self.zone, everyone=self.everyone)
        yield self.store(self.folder / f"shard-{number:05}", built)

    def store(self, shard: Path, built: Timelines) -> Overview:
        shard.mkdir(exist_ok=True)
        for name in (*TABLES, "unmapped"):
            shards.write(shard, name, getattr(built, name))
        overview = Overview(
            built.calendar,
            profile_of(built.patients, built.timeline, built.unmapped),
            first_administrations(built.timeline, self.zone),
        )
        (shard / "overview.json").write_text(overview.to_json())
        return overview


def resolve_on_spark(engines: Engines, records: Records, resolver: Resolver, shard_rows: int) -> Overview:
    spark = engines.spark
    (resolver.folder / "directory").mkdir(parents=True)
    entities, facts = records.files(Kind.ENTITY), records.files(Kind.FACT)

    count = _shard_count(entities, shard_rows, engines.cores)
    each_file = distribute(spark, entities).map(read_file)
    _run(_regrouped(each_file, _by("id", count), count, resolver.write_directory))
    map_on(spark, resolver.write_merges, [None])

    count, dangling = _shard_count(facts, shard_rows, engines.cores), spark.accumulator(0)
    batches = in_batches(facts, count)
    live = live_places(spark, resolver, batches, count)
    assigned = _regrouped(live, _by_batch, len(batches), partial(resolver.assign, batches, dangling))
    overviews = _run(_regrouped(assigned, _by("patient_id", count), count, resolver.write_shard))
    return sum(overviews, Overview(dangling=dangling.value))


def live_places(spark: SparkContext, resolver: Resolver, batches: list[Batch], count: int) -> "RDD[pa.Table]":
    """Where the rows of each fact's current version lie. Only the columns that decide it are shuffled."""
    versions = distribute(spark, list(enumerate(batches))).map(_versions)
    return _regrouped(versions, _by("id", count), count, resolver.choose_live)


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
    tables = [encoded(read_file(file, columns), dictionaries) for file in batch]
    return pa.concat_tables(tables).combine_chunks() if tables else _NO_ROWS.select(columns)


def _versions(task: tuple[int, Batch]) -> pa.Table:
    number, batch = task
    rows = read_batch(batch, DECIDING)
    row = np.arange(len(rows), dtype=np.int32)
    return with_columns(rows, batch=pa.array(np.full_like(row, number)), row=pa.array(row))


def _by(column: str, count: int) -> Callable[[pa.Table], Pieces]:
    return partial(split_by, column=column, shards=count)


def _by_batch(places: pa.Table) -> Pieces:
    return split(places, places["batch"].to_numpy())


def _run(shuffled: RDD) -> list:
    """Spark keeps shuffle files until it stops, and a stream's would outlive a `forget`."""
    results = collect(shuffled)
    shuffled.cleanShuffleDependencies(blocking=True)
    return results


def _shard_count(files: list[DataFile], shard_rows: int, cores: int) -> int:
    rows = sum(file.rows for file in files)
    needed = -(-rows // shard_rows)
    return max(1, needed if rows < _ROWS_WORTH_A_CORE else -(-needed // cores) * cores)


def _regrouped(
    tables: "RDD[pa.Table]",
    deal: Callable[[pa.Table], Pieces],
    count: int,
    step: Callable[[int, pa.Table], Iterator],
) -> RDD:
    """Apply `step` to each of the `count` shards that `deal` puts the rows in.

    Spark shuffles whole Arrow tables as bytes, several times cheaper than shuffling their rows.
    """
    pieces = tables.flatMap(partial(_packed_pieces, deal)).partitionBy(count, int)
    return pieces.mapPartitionsWithIndex(partial(_on_whole, step))


def _packed_pieces(deal: Callable[[pa.Table], Pieces], table: pa.Table) -> Iterator[tuple[int, bytes]]:
    """Compressed here, since each byte is copied several times on its way through the JVM."""
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    for number, piece in deal(table):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, piece.schema, options=options) as writer:
            writer.write_table(piece)
        yield number, sink.getvalue().to_pybytes()


def _on_whole(
    step: Callable[[int, pa.Table], Iterator], number: int, pieces: Iterable[tuple[int, bytes]]
) -> Iterator:
    tables = [pa.ipc.open_stream(packed).read_all() for _, packed in pieces]
    return step(number, pa.concat_tables(tables) if tables else _NO_ROWS)

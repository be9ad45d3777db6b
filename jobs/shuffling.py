"""Regrouping Arrow tables on Spark, which shuffles them as bytes several times cheaper than as rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark import RDD

from oncorisk.jobs.spark import collect

Pieces = Iterator[tuple[int, pa.Table]]
Step = Callable[[int, pa.Table], Iterator]


def regrouped(
    tables: "RDD[pa.Table]", deal: Callable[[pa.Table], Pieces], count: int, step: Step, empty: pa.Table
) -> RDD:
    """Apply `step` to each of the `count` shares that `deal` puts the rows in, or to `empty`."""
    pieces = tables.flatMap(partial(_packed_pieces, deal)).partitionBy(count, int)
    return pieces.mapPartitionsWithIndex(partial(_on_whole, step, empty))


def finish(shuffled: RDD) -> list:
    """Spark keeps shuffle files until it stops, and a stream's would outlive a `forget`."""
    results = collect(shuffled)
    shuffled.cleanShuffleDependencies(blocking=True)
    return results


def _packed_pieces(deal: Callable[[pa.Table], Pieces], table: pa.Table) -> Iterator[tuple[int, bytes]]:
    """Compressed here, since each byte is copied several times on its way through the JVM."""
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    for number, piece in deal(table):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, piece.schema, options=options) as writer:
            writer.write_table(piece)
        yield number, sink.getvalue().to_pybytes()


def _on_whole(step: Step, empty: pa.Table, number: int, pieces: Iterable[tuple[int, bytes]]) -> Iterator:
    tables = [pa.ipc.open_stream(packed).read_all() for _, packed in pieces]
    return step(number, pa.concat_tables(tables) if tables else empty)

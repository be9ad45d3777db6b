"""A shard is a folder of Parquet tables about some of the cohort. Workers read and write their own."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa

from oncorisk.core import storage
from oncorisk.core.settings import Settings
from oncorisk.features.chart import Chart
from oncorisk.features.cut import Administrations, cut_charts


def write(shard: Path, name: str, table: pa.Table) -> None:
    """Replace the table whole, so that a task can be run again and the kept timelines' links are safe."""
    storage.write_parquet(shard / f"{name}.parquet", table)


def read(shard: Path, name: str, columns: Sequence[str] | None = None) -> pa.Table:
    return storage.read_parquet(shard / f"{name}.parquet", columns)


def read_timeline(shard: Path) -> pa.Table:
    return pa.concat_tables([read(shard, "timeline"), read(shard, "phenotypes")])


@dataclass(frozen=True)
class Cut:
    """All that a worker needs to turn a shard into charts."""

    settings: Settings
    as_of: date
    administrations: Administrations

    @contextmanager
    def charts(self, patients: pa.Table, timeline: pa.Table) -> Iterator[list[Chart]]:
        # Charts are millions of tuples with no cycles, which the collector would walk again and again.
        gc.disable()
        try:
            yield cut_charts(patients, timeline, self.as_of, self.settings.timezone, self.administrations)
        finally:
            gc.enable()

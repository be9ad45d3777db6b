"""Choosing each record's current version."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.features.columns import distinct, group_numbers, numbered, ranks, run_starts, with_columns

VERSION_ORDER = ("version_time", "version_number", "delivery", "file", "line", "entry")
DECIDING = ("source", "type", "id", "part", "removed", *VERSION_ORDER)

# The newest delivery that held every live record of a (source, type).
Snapshots = Mapping[tuple[str, str], int]


def latest_versions(rows: pa.Table, snapshots: Snapshots) -> pa.Table:
    """Keep every part of each record's winning version. `rows` must hold all versions of its records.

    Removed winners stay, marked `removed`, and so do records that a later snapshot omitted.
    """
    record = group_numbers(rows.select(["source", "type", "id"]))
    rows = _retire_omitted(rows, record, snapshots)
    versions = np.bincount(record[rows["part"].to_numpy() == 0], minlength=len(record))
    keep = versions[record] <= 1
    contested = np.flatnonzero(~keep)
    if len(contested):
        keep[contested[_winners(rows.select(VERSION_ORDER).take(contested), record[contested])]] = True
        rows = rows.filter(keep)
    return rows


def _winners(rivals: pa.Table, record: np.ndarray) -> np.ndarray:
    sort_keys = [(name, "descending") for name in ("record", *VERSION_ORDER)]
    sortable = with_columns(rivals, record=pa.array(record), file=pa.array(ranks(rivals["file"])))
    order = pc.sort_indices(sortable, sort_keys).to_numpy()
    position = [numbered(rivals[name])[0][order] for name in ("delivery", "file", "line", "entry")]
    version = np.cumsum(run_starts(record[order], *position))
    return order[np.isin(version, version[run_starts(record[order])])]


def _retire_omitted(rows: pa.Table, record: np.ndarray, snapshots: Snapshots) -> pa.Table:
    if not snapshots:
        return rows
    last_delivered = np.zeros(len(rows), dtype=np.int64)
    np.maximum.at(last_delivered, record, rows["delivery"].to_numpy())
    table, names = distinct(rows.select(["source", "type"]))
    snapshot = np.array(
        [snapshots.get((row["source"], row["type"]), 0) for row in names.to_pylist()], np.int64
    )
    omitted = last_delivered[record] < snapshot[table]
    return with_columns(rows, removed=pc.or_(rows["removed"], pa.array(omitted)))

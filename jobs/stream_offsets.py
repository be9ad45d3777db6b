"""How far a Kafka stream has read. Each batch's receipt holds its offsets, so one commit stores both.

Spark's checkpoint is then only scratch: it starts from our offsets, and tells where each batch ends.
"""

import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.records import Kind
from oncorisk.ingest.receipts import Receipt, add_by_type, read_receipts
from oncorisk.warehouse.locks import append_lock, reading_lock
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.workspace import Workspace

Offsets = dict[str, dict[str, int]]  # the next to read, by topic and partition


def stored_offsets(workspace: Workspace, name: str) -> Offsets | None:
    with reading_lock(workspace):
        receipts = Records(workspace).read(Kind.RECEIPT, ["id", "delivery", "text"])
    ours = receipts.filter(pc.field("id") == name).sort_by("delivery")
    return (
        json.loads(ours["text"][-1].as_py())
        if len(ours)
        else _of_kept_checkpoint(workspace.root / name, receipts)
    )


def _of_kept_checkpoint(folder: Path, receipts: pa.Table) -> Offsets | None:
    """Version 0.1 kept Spark's checkpoint in the workspace, and named each receipt after its batch."""
    checkpoint = folder / "checkpoint"
    if not (checkpoint / "sources/0/0").exists():
        return None
    prefix, stored = (folder / "id").read_text(), set(receipts["id"].to_pylist())
    done = [
        int(path.name)
        for path in (checkpoint / "offsets").glob("[0-9]*")
        if f"{prefix}-{path.name}" in stored or (checkpoint / "commits" / path.name).exists()
    ]
    return end_of_batch(checkpoint, max(done)) if done else _last_line(checkpoint / "sources/0/0")


def start_from(checkpoint: Path, offsets: Offsets) -> None:
    """Unlike the `startingOffsets` option, this lets Spark find partitions that were added meanwhile."""
    (checkpoint / "sources/0").mkdir(parents=True)
    (checkpoint / "sources/0/0").write_text(f"\0v1\n{json.dumps(offsets)}")


def end_of_batch(checkpoint: Path, number: int) -> Offsets:
    """Spark writes this before it runs the batch. It is past transaction markers, which no row shows."""
    return _last_line(checkpoint / "offsets" / str(number))


def _last_line(path: Path) -> Offsets:
    return json.loads(path.read_text().splitlines()[-1])


def count_between(start: Offsets, end: Offsets) -> int:
    return sum(
        n - start.get(topic, {}).get(part, 0) for topic, parts in end.items() for part, n in parts.items()
    )


def merge_receipts(workspace: Workspace, name: str, marks: Sequence[int]) -> None:
    """Every run reads all receipts, so add up a stream's old ones, but never across the marked deliveries."""
    with append_lock(workspace):
        records = Records(workspace)
        rows = records.read(Kind.RECEIPT)
        is_old = (pc.field("id") == name) & (pc.field("delivery") <= max(marks))
        old = rows.filter(is_old).sort_by("delivery")
        if len(old) <= len(marks):
            return
        merged, start = [], 0
        for _, deliveries in groupby(old["delivery"].to_pylist(), lambda n: sum(n > mark for mark in marks)):
            merged.append(_added_up(old.slice(start, count := len(list(deliveries)))))
            start += count
        with records.appending() as appender:
            kept = rows.filter(~is_old | pc.field("id").is_null())
            records.commit(appender.write([kept, *merged]), replacing=records.files(Kind.RECEIPT))


def _added_up(rows: pa.Table) -> pa.Table:
    total = Receipt(add_by_type(receipt.counts for receipt in read_receipts(rows)), streamed=True)
    detail = pa.array([msgspec.json.encode(total).decode()])
    return rows[-1:].set_column(rows.schema.get_field_index("detail"), "detail", detail)

"""What all our Delta tables share: a format version, and a log that holds no patient data."""

from pathlib import Path
from typing import TYPE_CHECKING

from oncorisk.core import storage
from oncorisk.warehouse.workspace import require_format

if TYPE_CHECKING:
    from deltalake import DeltaTable

# Statistics would copy patients' ids into the log, where `forget` cannot reach them.
PROPERTIES = {"delta.dataSkippingNumIndexedCols": "0"}


def description(kind: str, format_version: int) -> str:
    """The version goes here because a first commit of files cannot carry table properties of our own."""
    return f"oncorisk {kind}, format {format_version}"


def open_delta(folder: Path, what: str, supported: int, version: int | None = None) -> "DeltaTable | None":
    """None until the table has a commit. A newer format is refused."""
    if not any((folder / "_delta_log").glob("*.json")):
        return None
    from deltalake import DeltaTable  # workers read and write plain Parquet, and need not load it

    with storage.explained(folder):
        table = DeltaTable(str(folder), version=version, storage_options=storage.delta_options(folder))
    require_format(what, int(table.metadata().description.rpartition(" ")[2]), supported)
    return table


def log_entry(folder: Path, version: int) -> Path:
    return folder / "_delta_log" / f"{version:020}.json"


def make_commit_durable(folder: Path, version: int) -> None:
    """deltalake syncs nothing, so a power cut could leave an empty entry that stops every reader."""
    if not storage.is_remote(folder):
        entry = log_entry(folder, version)
        written = (entry, entry.with_suffix(".checkpoint.parquet"), entry.with_name("_last_checkpoint"))
        storage.make_durable(*filter(Path.exists, written))

"""Loading this machine's own files on a cluster, whose workers cannot see them."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from oncorisk.core import storage
from oncorisk.ingest.discovery import Found, printable
from oncorisk.ingest.planning import Piece
from oncorisk.jobs.spreading import OnSpark, Spread, in_this_process
from oncorisk.warehouse.scratch import subfolder


def for_inputs(spread: Spread, found: Found) -> tuple[Spread, Spread]:
    """How to hash these files, and how to decode them. Only new ones are decoded, and so copied."""
    if not (isinstance(spread, OnSpark) and spread.engines.spark_is_remote):
        return spread, spread
    paths = (*(file.path for file in found.files), *found.ignored)
    local = {path for path in paths if not storage.is_remote(path)}
    return (in_this_process, partial(_through_scratch, spread, local)) if local else (spread, spread)


def _through_scratch(
    spread: OnSpark,
    local: set[Path],
    label: str,
    function: Callable[[Any], Any],
    tasks: Sequence[list[Piece]],
) -> list[Any]:
    if not spread.sends(label, tasks):
        return in_this_process(label, function, tasks)
    with subfolder(spread.engines.scratch) as folder:
        moved, copies = _redirected(tasks, local, folder)
        storage.copy_files({path: copy for path, copy in copies.items() if path.exists()})
        return spread(label, function, moved)


def _redirected(tasks: Sequence[list[Piece]], local: set[Path], folder: Path) -> tuple[Any, dict[Path, Path]]:
    """A table's reader holds the paths of its lookups too, at any depth, and pickling visits them all."""
    from pyspark import cloudpickle

    copies: dict[Path, Path] = {}

    class Leaving(cloudpickle.Pickler):
        def persistent_id(self, thing: object) -> str | None:
            return str(thing) if isinstance(thing, Path) and thing in local else None

    class Arriving(pickle.Unpickler):
        def persistent_load(self, name: str) -> Path:
            # The folders stay, since they can name a table.
            return copies.setdefault(Path(name), folder / printable(Path(name)).lstrip("/"))

    Leaving(packed := BytesIO()).dump(tasks)
    return Arriving(BytesIO(packed.getvalue())).load(), copies

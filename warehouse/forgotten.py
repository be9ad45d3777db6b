"""Keyed hashes of what `forget` erased, by which later loads know her without the workspace naming her."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.warehouse import locks
from oncorisk.warehouse.workspace import Workspace

_KEY_BYTES = 32
_HASH = np.dtype("<u8")


class Named(StrEnum):
    PATIENT = "patient"  # an id or alias of hers
    RECORD = "record"  # Type/id, since a delete names no patient
    BINARY = "binary"  # the body of one of her notes
    FILE = "file"


@dataclass(frozen=True)
class Forgotten:
    """One source's view of the list. The file is the key followed by the hashes, and only ever grows."""

    path: Path
    source: str

    @classmethod
    def of(cls, workspace: Workspace, source: str) -> "Forgotten":
        return cls(workspace.root / "forgotten.bin", source)

    @property
    def anyone(self) -> bool:
        return self.path.exists()

    def lists(self, kind: Named, names: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """For each name, whether it is on the list. A null is not."""
        distinct = pc.unique(names).drop_null()
        if not self.anyone or not len(distinct):
            return np.zeros(len(names), bool)
        listed = np.isin(self.hashes(kind, distinct.to_pylist()), self._listed())
        return np.asarray(pc.is_in(names, distinct.filter(listed)))

    def add(self, kind: Named, names: Iterable[str]) -> None:
        """The caller holds the append lock."""
        listed = np.union1d(self._listed(), self.hashes(kind, names)).astype(_HASH)
        locks.confirm()
        storage.write_whole(self.path, self._key + listed.tobytes())

    def hashes(self, kind: Named, names: Iterable[str]) -> np.ndarray:
        key, prefix = self._key, f"{self.source}\0{kind}\0"
        digests = (blake2b((prefix + name).encode(), key=key, digest_size=_HASH.itemsize) for name in names)
        return np.frombuffer(b"".join(each.digest() for each in digests), _HASH)

    @cached_property
    def _key(self) -> bytes:
        if not self.anyone:
            return secrets.token_bytes(_KEY_BYTES)
        with storage.reading(self.path) as file:
            return file.read(_KEY_BYTES)

    def _listed(self) -> np.ndarray:
        return (
            np.frombuffer(self.path.read_bytes(), _HASH, offset=_KEY_BYTES)
            if self.anyone
            else np.empty(0, _HASH)
        )

"""What one source's pulls remember between commands."""

import secrets
from datetime import datetime
from enum import StrEnum
from hashlib import blake2b
from pathlib import Path

import msgspec

from oncorisk.core import storage
from oncorisk.core.errors import UsageError
from oncorisk.ingest.bulk.export import Selection


class Purpose(StrEnum):
    ROSTER = "roster"  # who is in the group now
    HISTORY = "history"  # all the records of its new members
    CHANGES = "changes"
    EVERYTHING = "everything"
    DONE = "done"  # all that remains is to delete it


class Job(msgspec.Struct):
    purpose: Purpose
    url: str
    members: frozenset[str] = frozenset()  # for a history: the roster that holds once it is loaded


class State(msgspec.Struct):
    """Members are keyed hashes, so nothing here names a patient."""

    selection: Selection
    loaded_up_to: datetime | None = None
    job: Job | None = None
    members: frozenset[str] = frozenset()
    key: bytes = msgspec.field(default_factory=lambda: secrets.token_bytes(32))

    @classmethod
    def load(cls, path: Path) -> "State | None":
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else None
        except msgspec.DecodeError:
            raise UsageError(f"{path} is damaged. Delete it, and the next pull will be a full one.") from None

    def save(self, path: Path) -> None:
        storage.write_whole(path, msgspec.json.encode(self))

    def member(self, patient_id: str) -> str:
        return blake2b(patient_id.encode(), key=self.key, digest_size=8).hexdigest()

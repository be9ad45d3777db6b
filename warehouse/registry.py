"""Trained models, and which version of each is in service."""

import json
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from oncorisk.core import storage
from oncorisk.core.errors import UsageError
from oncorisk.core.scratch import local_scratch
from oncorisk.warehouse import locks
from oncorisk.warehouse.workspace import require_format

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"
_VERSION = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")
# In a model that keeps training rows: whose they are, so that `forget` can tell.
MEMBERS = "members.parquet"


@dataclass(frozen=True)
class Manifest:
    """What the registry knows of a model, beside the model's own files."""

    feature_version: int
    synthetic: bool  # some of its training patients were simulated
    headline: str  # its held-out figures, in one line
    as_of: str | None = None  # the date of its training data
    baseline: dict = field(default_factory=dict)  # the cohort's inputs on that date, for monitoring


@dataclass(frozen=True)
class Registered:
    name: str
    version: str
    folder: Path
    manifest: Manifest


@dataclass(frozen=True)
class Service:
    promoted: list[str] = field(default_factory=list)  # the last is in service; a rollback removes it
    shadow: str | None = None


@dataclass(frozen=True)
class Registry:
    """`root/<model>/<version>/` holds one trained model, and never changes once it is there."""

    root: Path

    @contextmanager
    def draft(self, name: str) -> Iterator[Path]:
        """A local folder to fill and then `register`. The caller holds the run lock."""
        self.remove_unfinished()
        if storage.is_remote(self.root):
            with local_scratch() as folder:
                yield folder
            return
        folder = self.root / name / ".draft"
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def register(self, name: str, draft: Path, manifest: Manifest) -> Registered:
        """Keep a draft as a new version. It does not enter service until it is promoted."""
        version = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        (draft / _MANIFEST).write_text(json.dumps({"format_version": FORMAT_VERSION} | asdict(manifest)))
        locks.confirm()
        storage.copy_tree(draft, self.root / name / version, link=True, last=_MANIFEST)
        return Registered(name, version, self.root / name / version, manifest)

    def remove_unfinished(self) -> None:
        """What a killed command was writing or deleting. A version exists while it has its manifest."""
        for folder in list(self.root.glob("*/*")):
            if folder.name.endswith(".draft") or (
                _VERSION.fullmatch(folder.name) and not (folder / _MANIFEST).exists()
            ):
                storage.remove(folder)

    def names(self) -> list[str]:
        return sorted({path.parts[-3] for path in self.root.glob(f"*/[0-9]*/{_MANIFEST}")})

    def versions(self, name: str) -> list[str]:
        """Oldest first."""
        found = (self.root / name).glob(f"[0-9]*/{_MANIFEST}")
        return [
            path.parent.name
            for path in sorted(found, key=lambda path: (path.parent.name[:15], path.stat().st_mtime_ns))
        ]

    def get(self, name: str, version: str) -> Registered:
        if version not in self.versions(name):
            raise UsageError(f"{self.root} has no {name} model {version}. See `oncorisk models list`.")
        folder = self.root / name / version
        fields = json.loads((folder / _MANIFEST).read_text())
        require_format(f"The {name} model {version}", fields.pop("format_version"), FORMAT_VERSION)
        return Registered(name, version, folder, Manifest(**fields))

    def serving(self, name: str) -> Registered | None:
        promoted = self.service(name).promoted
        return self.get(name, promoted[-1]) if promoted else None

    def shadowing(self, name: str) -> Registered | None:
        version = self.service(name).shadow
        return self.get(name, version) if version else None

    def promote(self, model: Registered) -> None:
        service = self.service(model.name)
        earlier = [version for version in service.promoted if version != model.version]
        shadow = None if service.shadow == model.version else service.shadow
        self._save(model.name, Service([*earlier, model.version], shadow))

    def shadow(self, name: str, version: str | None) -> None:
        self._save(name, replace(self.service(name), shadow=version))

    def roll_back(self, name: str) -> Registered:
        service = self.service(name)
        if len(service.promoted) < 2:
            raise UsageError(f"No earlier {name} model was in service, so there is none to go back to.")
        self._save(name, replace(service, promoted=service.promoted[:-1]))
        return self.get(name, service.promoted[-2])

    def delete(self, model: Registered) -> None:
        """If it was in service, nothing is: an older version never takes over unasked."""
        service = self.service(model.name)
        others = [version for version in service.promoted if version != model.version]
        promoted = [] if service.promoted[-1:] == [model.version] else others
        self._save(model.name, Service(promoted, None if service.shadow == model.version else service.shadow))
        (model.folder / _MANIFEST).unlink()
        storage.remove(model.folder)

    def service(self, name: str) -> Service:
        path = self.root / name / "service.json"
        return Service(**json.loads(path.read_text())) if path.exists() else Service()

    def _save(self, name: str, service: Service) -> None:
        locks.confirm()
        storage.write_whole(self.root / name / "service.json", json.dumps(asdict(service)))

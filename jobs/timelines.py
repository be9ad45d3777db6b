"""The cohort's timelines: resolved on Spark, with notes read, then kept and updated as records arrive."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core import storage
from oncorisk.core.codes import CodeMap
from oncorisk.core.errors import UsageError
from oncorisk.core.records import RECORDS, Kind
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.overview import Overview
from oncorisk.jobs.phenotypes import choose_tagger, tag_notes
from oncorisk.jobs.progress import stage
from oncorisk.jobs.shards import Cut
from oncorisk.serving.phenotypes import TaggerChoice
from oncorisk.warehouse.locks import confirm, reading_lock, timelines_lock
from oncorisk.warehouse.records import DataFile, Records, read_file
from oncorisk.warehouse.scratch import new_folder
from oncorisk.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from oncorisk.jobs.resolving import Resolver

# Raise it whenever the same records and code lists would give other timelines.
FORMAT_VERSION = 3
# Updates may let the shards grow to twice their size, and list four shards' worth of ids.
_GROWTH, _NAMES = 2, 4
_FEW_ROWS = 50_000
_CONTENTS = "contents.json"  # written last and deleted first, so a folder that has it is whole
_ARRIVAL = ["kind", "id", "delivery"]


@dataclass(frozen=True)
class Built:
    shards: list[Path]  # in this command's scratch, so more tables can be written beside them
    overview: Overview
    records: Records
    code_lists: str
    tagger: TaggerChoice
    notes_tagged: int  # by this command; the rest were known
    fully_built: int  # the records version at which everyone's timeline was last built

    def cut(self, workspace: Workspace, as_of: date | None = None) -> Cut:
        settings = workspace.settings
        as_of = as_of or self.overview.calendar.newest_day(datetime.now(settings.timezone).date())
        return Cut(settings, as_of, self.overview.administrations)


class _Contents(msgspec.Struct):
    """The records that a folder of timelines was made from."""

    version: int
    fully_built: int
    rows: int
    files: set[str]


def build(
    workspace: Workspace,
    engines: Engines,
    *,
    everyone: bool = False,
    models: Path | None = None,
    allow_synthetic: bool = False,
    scratch: Path | None = None,
) -> Built:
    with reading_lock(workspace):
        records, codes = Records(workspace), CodeMap.load(workspace.local_codes)
        if records.version is None:
            raise UsageError(f"{workspace.root} holds no records yet. Load some with `oncorisk ingest PATH`.")
        tagger = choose_tagger(workspace, models=models or workspace.models, allow_synthetic=allow_synthetic)
        folder = new_folder(scratch or engines.scratch) / "timelines"
        return _Builder(workspace, engines, records, codes, tagger, folder, everyone).build()


@dataclass
class _Builder:
    workspace: Workspace
    engines: Engines
    records: Records
    codes: CodeMap
    tagger: TaggerChoice
    folder: Path
    everyone: bool
    notes_tagged: int = 0

    def build(self) -> Built:
        folder, now = self.folder, self.records.version or 0
        self.snapshots = _snapshots(self.records)
        self.files = [*self.records.files(Kind.ENTITY), *self.records.files(Kind.FACT)]
        self.rows = sum(file.rows for file in self.files)
        kept = self._kept_folder()
        before = None if self.everyone else _borrow(self.workspace, kept, folder)
        contents = before
        if not contents or contents.version != now:
            updated = before and self._update(before)
            fully_built = before.fully_built if before and updated else now
            contents = _Contents(now, fully_built, self.rows, {file.path.name for file in self.files})
            storage.write_whole(folder / "overview.json", (updated or self._build_all()).to_json())
            storage.write_whole(folder / _CONTENTS, msgspec.json.encode(contents))
            if not self.everyone:
                _keep(self.workspace, folder, kept)
        return Built(
            self._shards(),
            self._overview(),
            self.records,
            self.codes.fingerprint,
            self.tagger,
            self.notes_tagged,
            contents.fully_built,
        )

    def _kept_folder(self) -> Path:
        basis = (
            FORMAT_VERSION,
            version("oncorisk"),
            self.snapshots,
            self.codes.fingerprint,
            self.workspace.settings.timezone.key,
            self.tagger.version,
        )
        return self.workspace.table("timelines") / hashlib.sha256(repr(basis).encode()).hexdigest()[:16]

    def _build_all(self) -> Overview:
        from oncorisk.jobs.resolving import resolve_on_spark

        storage.remove(self.folder)
        shard_rows = self.workspace.settings.engines.shard_rows
        self.engines.spark  # noqa: B018  Its start has a progress line of its own.
        with stage("Building timelines"):
            overview = resolve_on_spark(self.engines, self.records, self._resolver(), shard_rows)
        with stage("Reading notes"):
            self._read_notes(self._shards())
        return overview

    def _update(self, before: _Contents) -> Overview | None:
        """None where only a full build will do."""
        from oncorisk.jobs.updating import TooMuchChangedError, Update

        folders = self._shards()
        shard_rows = self.workspace.settings.engines.shard_rows
        worth_updating = min(_NAMES * shard_rows, max(before.rows // 2, _FEW_ROWS))
        outgrown = self.rows > _GROWTH * shard_rows * len(folders)
        if outgrown or not 0 <= self.rows - before.rows <= worth_updating:
            return None
        arrived = _arrived(
            [file for file in self.files if file.path.name not in before.files], before.version
        )
        if before.rows + len(arrived) != self.rows:  # `forget` has taken rows away
            return None
        if not len(arrived):
            return self._overview()
        update = Update(self._resolver(), self.records, self.engines, _NAMES * shard_rows)
        fresh = [self.folder.with_name("fresh") / shard.name for shard in folders]
        self.engines.spark  # noqa: B018
        with stage("Updating timelines"), suppress(TooMuchChangedError):
            touched = update.find_touched(arrived)
            update.rebuild(touched, fresh)
            self._read_notes(fresh)
            return update.patch(folders, fresh, touched)
        return None

    def _read_notes(self, folders: list[Path]) -> None:
        self.notes_tagged = tag_notes(self.workspace, self.engines, folders, self.tagger).newly_tagged

    def _resolver(self) -> "Resolver":
        from oncorisk.jobs.resolving import Resolver

        zone = self.workspace.settings.timezone
        return Resolver(self.folder, self.snapshots, self.codes, zone, self.everyone)

    def _shards(self) -> list[Path]:
        return sorted(self.folder.glob("shard-*"))

    def _overview(self) -> Overview:
        return Overview.from_json((self.folder / "overview.json").read_text())


def _arrived(files: list[DataFile], since_version: int) -> pa.Table:
    """Compaction also puts old rows into new files. Delivery n makes version n - 1."""
    new = (read_file(file, _ARRIVAL).filter(pc.field("delivery") > since_version + 1) for file in files)
    return pa.concat_tables([RECORDS.empty_table().select(_ARRIVAL), *new])


def _snapshots(records: Records) -> dict[tuple[str, str], int]:
    rows = records.read(Kind.SNAPSHOT, ["source", "type", "delivery"]).sort_by("delivery").to_pylist()
    return dict(sorted({(row["source"], row["type"]): row["delivery"] for row in rows}.items()))


def _borrow(workspace: Workspace, kept: Path, folder: Path) -> _Contents | None:
    """A copy that another command's clean-up cannot take away."""
    with timelines_lock(workspace, replacing=False):
        if not (kept / _CONTENTS).exists():
            return None
        storage.copy_tree(kept, folder, link=True)
    return msgspec.json.decode((folder / _CONTENTS).read_bytes(), type=_Contents)


def _keep(workspace: Workspace, folder: Path, kept: Path) -> None:
    with timelines_lock(workspace, replacing=True):
        _remove_kept(workspace)
        storage.copy_tree(folder, kept, link=True, last=_CONTENTS)


def erase(workspace: Workspace) -> None:
    with timelines_lock(workspace, replacing=True):
        _remove_kept(workspace)


def _remove_kept(workspace: Workspace) -> None:
    confirm()
    for contents in list(workspace.table("timelines").glob(f"*/{_CONTENTS}")):
        contents.unlink()
    storage.remove(workspace.table("timelines"))

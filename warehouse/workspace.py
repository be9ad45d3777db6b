"""The folder that holds one site's settings, tables and models."""

import json
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oncorisk.core import storage
from oncorisk.core.errors import UsageError
from oncorisk.core.settings import Settings, load_settings
from oncorisk.core.storage import write_whole

FORMAT_VERSION = 1
_NEW_SETTINGS = """\
# Settings for this workspace. docs/settings.md lists them all.
# timezone = "America/Chicago"
"""


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, folder: Path | str, *, restoring: bool = False) -> "Workspace":
        """Open a workspace, on a disk or at `s3://bucket/prefix`, making it on first use."""
        workspace = cls(storage.locate(folder))
        marker = workspace.root / "format.json"
        try:
            if not marker.exists():
                workspace._make()
                write_whole(marker, json.dumps({"format_version": FORMAT_VERSION}))
            version = json.loads(marker.read_text())["format_version"]
        except OSError as error:
            raise UsageError(f"Cannot use {folder} as the workspace: {error.strerror}.") from None
        require_format(f"The workspace {workspace.root}", version, FORMAT_VERSION)
        if not restoring and (workspace.root / "unfinished-restore").exists():
            raise UsageError(
                f"A restore into {workspace.root} has not finished. Run `oncorisk restore` again."
            )
        return workspace

    def _make(self) -> None:
        if not storage.is_remote(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            if self.root.stat().st_mode & stat.S_ISVTX:
                raise UsageError(f"{self.root} is shared, and a workspace is private. Name a folder in it.")
            self.root.chmod(0o700)
        if not self.settings_file.exists():
            write_whole(self.settings_file, _NEW_SETTINGS)

    @cached_property
    def settings(self) -> Settings:
        settings = load_settings(self.settings_file)
        if storage.is_remote(self.root) and settings.warehouse.url is None:
            raise UsageError(
                "A workspace on S3 needs PostgreSQL, for its worklist and locks. Set ONCORISK_WAREHOUSE__URL."
            )
        return settings

    @property
    def settings_file(self) -> Path:
        return self.root / "oncorisk.toml"

    @property
    def local_codes(self) -> Path:
        return self.root / "codes.csv"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def scratch(self) -> Path:
        return self.root / "scratch"

    def table(self, name: str) -> Path:
        return self.root / "tables" / name


def require_format(what: str, found: int, supported: int) -> None:
    if found > supported:
        raise UsageError(f"{what} has format {found}, and this oncorisk reads up to {supported}: upgrade it.")

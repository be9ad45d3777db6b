"""A Bulk Data export to committed records, and on to scores if asked."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from oncorisk.core import storage
from oncorisk.core.errors import InputError, UsageError
from oncorisk.ingest.bulk.files import Files
from oncorisk.ingest.bulk.puller import Puller
from oncorisk.ingest.bulk.server import Server, aimed_at
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.ingest import load
from oncorisk.jobs.progress import say
from oncorisk.jobs.spreading import on_spark
from oncorisk.warehouse.locks import exclusive, run_lock
from oncorisk.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from oncorisk.jobs import score


@dataclass(frozen=True)
class Options:
    url: str | None = None
    group: str | None = None
    source: str | None = None
    full: bool = False
    snapshot: bool = False
    restart: bool = False
    strict: bool = False
    accept: bool = False
    server_messages: bool = False


def pull(workspace: Workspace, engines: Engines, options: Options) -> None:
    """An export that is not whole is an error, once the rest of it is stored."""
    if options.snapshot and not options.source:
        raise UsageError("--snapshot retires a source's other records, so name that source with --source.")
    settings = aimed_at(workspace.settings.pull, options.url, "pull")
    settings = settings.model_copy(update={"group": options.group or settings.group})
    commit = partial(_commit, workspace, engines, options)
    folder = _folder(workspace, options.source)
    with _lock(workspace, folder), Server(settings, say, quote=options.server_messages) as server:
        # A download is appended to, which S3 cannot do.
        files = _files(workspace, engines.private if storage.is_remote(folder) else folder)
        puller = Puller(server, settings, files, folder / "state.json", commit, accept=options.accept)
        try:
            puller.pull(full=options.full or options.snapshot, restart=options.restart)
        except InputError:
            if puller.is_unfinished:
                say("The export is kept. The same command goes on with it; --restart asks for a new one.")
            raise
    problems = " ".join(puller.problems)
    if problems and not options.accept:
        raise InputError(
            f"The export is not whole. {problems} The rest is stored, and the next pull asks again for what "
            "may be missing. Pass --accept-changes if it is meant to be so."
        )
    if problems:
        say(f"Accepted although not whole: {problems}")
    say(f"Records are loaded up to {puller.state.loaded_up_to:%F %T} UTC.")


def pull_and_score(
    workspace: Workspace, engines: Engines, options: Options, scoring: "score.Options"
) -> None:
    """An export can take hours, so the run lock is taken only once it is loaded."""
    from oncorisk.jobs import score

    scoring.scorers(workspace)  # refuses unusable models before the long work
    pull(workspace, engines, options)
    with run_lock(workspace):
        score.score(workspace, engines, scoring)


def erase_downloads(workspace: Workspace) -> None:
    """Remove what interrupted pulls left. They fetch it again, and ingest leaves out the forgotten."""
    for folder in workspace.root.glob("pull/*"):
        if folder.is_dir():
            with _lock(workspace, folder):
                if not storage.is_remote(folder):
                    _files(workspace, folder).remove()


def _files(workspace: Workspace, folder: Path) -> Files:
    return Files(folder / "download", workspace.settings.ingest)


def _lock(workspace: Workspace, folder: Path) -> AbstractContextManager[None]:
    return exclusive(workspace, f"pull/{folder.name}/lock")


def _folder(workspace: Workspace, source: str | None) -> Path:
    folder = workspace.root / "pull" / quote(source or "default", safe="").replace(".", "%2E")
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, exist_ok=True)
    return folder


def _commit(
    workspace: Workspace, engines: Engines, options: Options, folder: Path, complete: bool
) -> list[str]:
    summary = load(
        workspace,
        [folder],
        source=options.source,
        strict=options.strict,
        snapshot=options.snapshot and complete,
        accept=options.accept,
        spread=on_spark(engines),
        workers=engines.cores,
    )
    say(str(summary))
    problems = [f"{summary.describe_problems()}."] if summary.problems else []
    # The manifest listed each of them as records.
    return problems + ([f"Files that hold no FHIR: {len(summary.ignored):,}."] if summary.ignored else [])

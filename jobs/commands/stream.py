"""`oncorisk stream`."""

from pathlib import Path
from typing import Annotated

import typer

from oncorisk.jobs.commands.ingest import Source, Strict
from oncorisk.jobs.commands.nightly import AllowSynthetic, Models

app = typer.Typer()


@app.command()
def stream(
    context: typer.Context,
    folder: Annotated[Path | None, typer.Argument(help="The landing folder.")] = None,
    topics: Annotated[
        list[str] | None,
        typer.Option("--kafka", metavar="TOPIC", help="Read this topic instead. It may be repeated."),
    ] = None,
    score: Annotated[bool, typer.Option("--score", help="Rescore the patients with new facts.")] = False,
    rewind: Annotated[
        bool,
        typer.Option("--rewind", help="Read the topics from their earliest message, not where we stopped."),
    ] = False,
    source: Source = None,
    strict: Strict = False,
    accept: Annotated[
        bool, typer.Option("--accept-changes", help="Go on although ids change hands.")
    ] = False,
    models: Models = None,
    allow_synthetic_models: AllowSynthetic = False,
) -> None:
    """Load records as they arrive, until stopped."""
    if bool(folder) == bool(topics):
        raise typer.BadParameter("Name either a folder or --kafka TOPIC.")
    if rewind and folder:
        raise typer.BadParameter("--rewind applies only to --kafka.")
    from oncorisk.jobs.stream_signals import Signals

    with Signals() as signals:
        from oncorisk.jobs import stream as job
        from oncorisk.jobs.engines import Engines
        from oncorisk.jobs.score import Options
        from oncorisk.jobs.stream_folder import FolderFeed
        from oncorisk.jobs.stream_kafka import KafkaFeed
        from oncorisk.warehouse.workspace import Workspace

        workspace = Workspace.open(context.obj)
        scoring = Options(models=models, allow_synthetic=allow_synthetic_models) if score else None
        with Engines(workspace) as engines:
            loading = job.Loading(workspace, engines, source or "default", strict, accept)
            feed = FolderFeed(loading, folder) if folder else KafkaFeed(loading, topics or [], rewind=rewind)
            job.stream(workspace, engines, feed, signals, scoring)

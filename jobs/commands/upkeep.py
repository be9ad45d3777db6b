"""`oncorisk prune`, `backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def prune(
    context: typer.Context,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what has expired.")] = False,
) -> None:
    """Apply the retention settings now. Every run does so when it ends."""
    from oncorisk.jobs import retention
    from oncorisk.warehouse.workspace import Workspace

    retention.prune(Workspace.open(context.obj), dry_run=dry_run)


@app.command()
def backup(
    context: typer.Context, folder: Annotated[Path, typer.Argument(help="A new or empty local folder.")]
) -> None:
    """Copy the workspace and its warehouse, while the server and streams go on."""
    from oncorisk.jobs import backup as job
    from oncorisk.warehouse.workspace import Workspace

    job.backup(Workspace.open(context.obj), folder)


@app.command()
def restore(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="What `backup` wrote.")],
    forgotten: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The newest forgotten.bin. Everyone on it is erased again."),
    ] = None,
    nobody_forgotten: Annotated[
        bool, typer.Option("--nobody-forgotten", help="State that nobody was forgotten after the backup.")
    ] = False,
) -> None:
    """Fill an empty workspace from a backup."""
    if bool(forgotten) == nobody_forgotten:
        raise typer.BadParameter(
            "A backup holds the patients who were forgotten after it was taken. "
            "Give either --forgotten with the newest forgotten.bin, or --nobody-forgotten."
        )
    from oncorisk.jobs import restore as job

    job.restore(context.obj, folder.expanduser(), forgotten)

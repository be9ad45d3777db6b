"""`oncorisk models` and `oncorisk explain`."""

from typing import TYPE_CHECKING, Annotated

import typer

from oncorisk.core.storage import locate
from oncorisk.jobs.commands.nightly import Models, holding_run_lock

if TYPE_CHECKING:
    from oncorisk.warehouse.registry import Registry

app = typer.Typer()
models = typer.Typer()
app.add_typer(models, name="models")

Name = Annotated[str, typer.Argument(metavar="MODEL", help="cardiac, amenorrhea, prognosis or phenotypes.")]
Version = Annotated[str | None, typer.Argument(help="From `models list`.", show_default="the newest")]


def _registry(context: typer.Context) -> "Registry":
    from oncorisk.warehouse.registry import Registry
    from oncorisk.warehouse.workspace import Workspace

    return Registry(Workspace.open(context.obj).models)


@models.callback(invoke_without_command=True)
def list_by_default(context: typer.Context) -> None:
    """List, compare and promote trained models."""
    if context.invoked_subcommand is None:
        list_models(context)


@models.command("list")
def list_models(context: typer.Context) -> None:
    """List every version, with its held-out figures."""
    from oncorisk.jobs import models as job

    job.list_models(_registry(context))


@models.command()
def show(
    context: typer.Context,
    name: Name,
    version: Annotated[
        str | None, typer.Argument(help="From `models list`.", show_default="in service")
    ] = None,
) -> None:
    """Print a model's card."""
    from oncorisk.jobs import models as job

    job.show(_registry(context), name, version)


@models.command()
def promote(
    context: typer.Context,
    name: Name,
    version: Version = None,
    force: Annotated[bool, typer.Option("--force", help="Promote it whatever the comparison shows.")] = False,
) -> None:
    """Compare a version with the one in service, on the same patients, and replace that if it is no worse."""
    with holding_run_lock(context) as (workspace, engines):
        from oncorisk.jobs import promote as job
        from oncorisk.jobs.models import newest_or

        job.promote(workspace, engines, newest_or(_registry(context), name, version), force=force)


@models.command()
def shadow(
    context: typer.Context,
    name: Name,
    version: Version = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the trial.")] = False,
) -> None:
    """Have a version score each night beside the one in service, unseen by navigators."""
    with holding_run_lock(context):
        from oncorisk.jobs.models import newest_or
        from oncorisk.serving.catalog import TRAINABLE, usable

        if name not in TRAINABLE:
            raise typer.BadParameter(f"Only {', '.join(TRAINABLE)} can run in shadow.")
        registry = _registry(context)
        registry.shadow(name, None if stop else usable(newest_or(registry, name, version)).version)
        typer.echo(
            f"No {name} model is in shadow." if stop else "It scores in shadow from the next run.", err=True
        )


@models.command()
def rollback(context: typer.Context, name: Name) -> None:
    """Go back to the version that was in service before."""
    with holding_run_lock(context) as (workspace, _):
        from oncorisk.jobs.promote import record_change

        record_change(workspace, "rollback", _registry(context).roll_back(name))


@app.command()
def explain(
    context: typer.Context,
    patient_id: Annotated[str, typer.Argument(help="The source's own id.")],
    run: Annotated[str | None, typer.Option(help="From `export runs`.", show_default="the live run")] = None,
    source: Annotated[str | None, typer.Option(help="Needed only if several sources have this id.")] = None,
    models: Models = None,
) -> None:
    """Print a patient's past scores with their inputs and drivers, and check that they reproduce."""
    from oncorisk.jobs import explain as job
    from oncorisk.warehouse.registry import Registry
    from oncorisk.warehouse.workspace import Workspace

    workspace = Workspace.open(context.obj)
    job.explain(workspace, Registry(locate(models or workspace.models)), patient_id, source, run)

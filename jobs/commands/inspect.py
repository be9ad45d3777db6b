"""`oncorisk export`, `status` and `doctor`."""

from typing import Annotated, Literal

import typer

app = typer.Typer()

TableName = Literal["risk_scores", "worklist", "timeline", "quarantine", "unmapped_codes", "runs"]


@app.command()
def export(
    context: typer.Context,
    table: Annotated[TableName, typer.Argument(help="The table to write.")],
    format: Annotated[Literal["csv", "jsonl", "parquet"], typer.Option(help="The file format.")] = "csv",
    all_patients: Annotated[
        bool, typer.Option("--all-patients", help="For timeline: everyone, not only the cohort.")
    ] = False,
) -> None:
    """Write a table to stdout."""
    from oncorisk.jobs import export as job
    from oncorisk.warehouse.workspace import Workspace

    job.export(Workspace.open(context.obj), table, format, all_patients=all_patients)


@app.command()
def status(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, for monitoring.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit 3 if the worklist is stale.")] = False,
) -> None:
    """Show the latest run, how fresh it and the feeds are, and the models in service."""
    from oncorisk.jobs import status as job
    from oncorisk.warehouse.workspace import Workspace

    job.status(Workspace.open(context.obj), as_json=as_json, check=check)


@app.command()
def doctor(context: typer.Context) -> None:
    """Check that this machine and workspace can run a night."""
    from oncorisk.jobs import doctor as job
    from oncorisk.warehouse.workspace import Workspace

    job.doctor(Workspace.open(context.obj))

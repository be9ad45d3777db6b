"""The `oncorisk` command."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from oncorisk.jobs import logs
from oncorisk.jobs.commands import (
    forget,
    ingest,
    inspect,
    models,
    nightly,
    phenotype,
    pull,
    push,
    serve,
    simulate,
    stream,
    study_lasso,
    study_manifold,
    study_sequence,
    tagger,
    upkeep,
    users,
)
from oncorisk.jobs.exits import exit_code_of

_LOG_FORMAT = "ONCORISK_LOG_FORMAT"

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
study = typer.Typer(no_args_is_help=True, help="Repeat a paper's study on your own table.")
for module in (study_sequence, study_lasso, study_manifold):
    study.add_typer(module.app)
# In the order that --help lists them.
for module in (
    nightly,
    ingest,
    inspect,
    serve,
    users,
    models,
    phenotype,
    tagger,
    simulate,
    stream,
    pull,
    push,
    forget,
    upkeep,
):
    app.add_typer(module.app)
app.add_typer(study, name="study")


@app.callback()
def choose_workspace(
    context: typer.Context,
    workspace: Annotated[
        Path, typer.Option(envvar="ONCORISK_WORKSPACE", help="The folder of settings, tables and models.")
    ] = Path("workspace"),
    log_format: Annotated[
        Literal["text", "json"],
        typer.Option(envvar=_LOG_FORMAT, callback=logs.choose_format, help="How to write the log on stderr."),
    ] = "text",
    debug: Annotated[
        bool, typer.Option("--debug", help="Log the text of internal errors. It may hold patient data.")
    ] = False,
) -> None:
    """Breast-cancer risk scores and a care navigator's worklist, from EHR extracts."""
    context.obj = workspace
    logs.begin(context.invoked_subcommand, debug=debug)


def main() -> None:
    os.umask(0o077)
    # Imports and lists of files make many objects and few cycles, which the default would walk too often.
    gc.set_threshold(100_000)
    # Unwinding stops the engines and wipes their scratch, which dying on the signal would not.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    logs.gather_libraries()
    logs.choose_format(os.environ.get(_LOG_FORMAT, "text"))  # for a command line that cannot be parsed
    sys.exit(exit_code_of(lambda: app(standalone_mode=False)))

"""The whole path on a simulated hospital."""

from itertools import groupby, islice

from rich import box
from rich.console import Console
from rich.table import Table

from oncorisk.core.errors import TooFewEventsError, UsageError
from oncorisk.core.records import Kind
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.ingest import ingest
from oncorisk.jobs.progress import say, stage
from oncorisk.jobs.score import Options, score
from oncorisk.jobs.simulate import simulate
from oncorisk.jobs.train import train
from oncorisk.serving.catalog import TRAINABLE
from oncorisk.serving.web.accounts import invite_demo_navigator
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.workspace import Workspace

_SOURCE = "demo"
_SHOWN_PER_REASON = 2


def demo(workspace: Workspace, engines: Engines, patients: int) -> None:
    """The caller holds the run lock."""
    if set(Records(workspace).read(Kind.RECEIPT, ["source"])["source"].to_pylist()) - {_SOURCE}:
        raise UsageError(
            f"{workspace.root} holds your own records, and the demo would mix simulated patients in. "
            "Give it a new folder: oncorisk --workspace demo demo"
        )
    export = engines.private / "export"
    with stage(f"Simulating {patients:,} patients"):
        simulate(export, patients=patients, seed=0, cores=workspace.settings.engines.cores)
    ingest(workspace, engines, [export], source=_SOURCE)
    try:
        train(workspace, engines, list(TRAINABLE))
    except TooFewEventsError as refusal:
        say(str(refusal))
    score(workspace, engines, Options(accept_changes=True))
    _print_worklist(workspace)
    print(invite_demo_navigator(workspace))  # it holds a password, which must stay out of the log


def _print_worklist(workspace: Workspace) -> None:
    table = Table(
        "Priority", "Patient", "Reason", "Due", "Why, and the next step", box=box.SIMPLE_HEAD, leading=1
    )
    table.title = "The top of the worklist for each reason (simulated patients)"
    with Warehouse.open(workspace) as warehouse:
        tasks = warehouse.worklist().read_all().to_pylist()
    tasks.sort(key=lambda task: (task["priority"], task["reason"]))
    for _, same in groupby(tasks, key=lambda task: task["reason"]):
        for task in islice(same, _SHOWN_PER_REASON):
            who, why = f"{task['name']}\n{task['patient_id']}", f"{task['evidence']}\nNext: {task['action']}"
            table.add_row(str(task["priority"]), who, task["reason"], str(task["due"]), why)
    for column in table.columns[:-1]:
        column.no_wrap = True
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 140
    console.print(table)

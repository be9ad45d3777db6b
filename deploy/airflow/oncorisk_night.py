"""Loads the extracts, scores, publishes, and checks that the worklist is fresh.

oncorisk has a virtual environment of its own on the worker, and takes its settings and secrets from the
worker's environment, so none passes through Airflow's database or a rendered template.
"""

from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import DAG, BaseOperator, Context, Param
from airflow.sdk.exceptions import AirflowException, AirflowFailException

NEEDS_A_PERSON = {2: "bad usage or settings", 3: "input was refused, or a check failed"}


class OncoriskOperator(BaseOperator):
    """Runs one command. BashOperator would retry every exit code alike."""

    template_fields = ("program", "arguments")

    def __init__(self, *, arguments: list[str], **options: Any) -> None:
        super().__init__(**options)
        self.program = "{{ var.value.get('oncorisk_program', '/opt/oncorisk/bin/oncorisk') }}"
        self.arguments = arguments

    @cached_property
    def hook(self) -> SubprocessHook:
        return SubprocessHook()

    def execute(self, context: Context) -> None:
        workspace = context["var"]["value"].get("oncorisk_workspace", "/var/lib/oncorisk/workspace")
        command = [self.program, "--workspace", workspace, *filter(None, self.arguments)]
        code = self.hook.run_command(command).exit_code
        if code in NEEDS_A_PERSON:
            raise AirflowFailException(f"Exit code {code}: {NEEDS_A_PERSON[code]}. A retry would not help.")
        if code:
            raise AirflowException(f"Exit code {code}.")

    def on_kill(self) -> None:
        self.hook.send_sigterm()


with DAG(
    "oncorisk_night",
    doc_md=__doc__,
    schedule="15 4 * * *",
    catchup=False,
    max_active_runs=1,
    params={"accept_changes": Param(False, type="boolean", description="Publish although a gate fails.")},
    default_args={"retries": 4, "retry_exponential_backoff": 2, "execution_timeout": timedelta(hours=6)},
):
    night = OncoriskOperator(
        task_id="run",
        arguments=[
            "run",
            "{{ var.value.get('oncorisk_extracts', '/srv/oncorisk/extracts') }}",
            "{{ '--accept-changes' if params.accept_changes else '' }}",
        ],
    )
    # A night succeeds on last week's files too, so this is what notices that the extracts have stopped.
    night >> OncoriskOperator(task_id="check", arguments=["status", "--check"])

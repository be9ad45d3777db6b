"""The DAG, imported and run by real Airflow."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from deploy_builders import DEPLOY, attempt, broken, require_accepted, succeed, validator
from fhir_builders import write
from stream_builders import lvef, treated

pytestmark = pytest.mark.services

ONCORISK = Path(sys.prefix, "bin/oncorisk")


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    shutil.copytree(DEPLOY / "airflow", home / "dags")
    environment = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "0",
        "SCARF_ANALYTICS": "false",
        "OTEL_SDK_DISABLED": "true",
    }
    succeed(validator("airflow"), "db", "migrate", env=environment)
    return environment


def night(airflow, *options, **variables):
    """Run the DAG once, and return each task's state and number of tries."""
    named = {f"AIRFLOW_VAR_ONCORISK_{name.upper()}": str(value) for name, value in variables.items()}
    _, output = attempt(validator("airflow"), "dags", "test", "oncorisk_night", *options, env=airflow | named)
    print(output)
    with closing(sqlite3.connect(Path(airflow["AIRFLOW_HOME"], "airflow.db"))) as database:
        rows = database.execute(
            "SELECT task_id, state, try_number FROM task_instance "
            "WHERE run_id = (SELECT run_id FROM dag_run ORDER BY id DESC LIMIT 1)"
        )
        return {task: (state, tries) for task, state, tries in rows}


def test_a_night_under_airflow_puts_a_fallen_lvef_on_the_worklist(airflow, tmp_path):
    today = datetime.now(UTC).date().isoformat()
    write(tmp_path / "the extracts/all.ndjson", [*treated(), lvef("fallen", 40, on=today)])
    workspace = tmp_path / "workspace"
    tasks = night(airflow, program=ONCORISK, workspace=workspace, extracts=tmp_path / "the extracts")
    assert tasks == {"run": ("success", 1), "check": ("success", 1)}
    worklist = succeed(ONCORISK, "--workspace", workspace, "export", "worklist", "--format", "jsonl")
    assert "cardiotoxicity" in {json.loads(line)["reason"] for line in worklist.splitlines()}


def test_airflow_retries_exit_codes_4_and_1_but_not_3(airflow, tmp_path, monkeypatch):
    calls, program = tmp_path / "calls", tmp_path / "program"
    program.write_text(
        f'#!/bin/bash\necho "$@" >>{calls}\ncodes=(- 4 1 3)\nexit ${{codes[$(wc -l <{calls})]}}\n'
    )
    program.chmod(0o700)
    tasks = night(airflow, "--conf", '{"accept_changes": true}', program=program)
    assert tasks == {"run": ("failed", 3), "check": ("upstream_failed", 0)}
    arguments = calls.read_text().splitlines()[-1].split()
    assert arguments[-1] == "--accept-changes"
    require_accepted(arguments, {}, monkeypatch)


def test_airflow_refuses_a_broken_dag(airflow, tmp_path):
    dag = (DEPLOY / "airflow/oncorisk_night.py").read_text()
    (tmp_path / "broken.py").write_text(broken(dag, "max_active_runs", "most_active_runs"))
    command = (validator("airflow"), "dags", "list-import-errors", "--local", "--output", "json")
    code, output = attempt(*command, env=airflow | {"AIRFLOW__CORE__DAGS_FOLDER": str(tmp_path)})
    assert code == 1
    assert "most_active_runs" in output

"""Small published runs, and a PostgreSQL server, for tests of the warehouse and the web app."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oncorisk.core import schemas
from oncorisk.warehouse.sql import Run, Warehouse
from oncorisk.warehouse.sql.facts import pack_facts
from oncorisk.warehouse.workspace import Workspace


def person(patient_id, **fields):
    known = {"name": f"Name of {patient_id}", "mrn": f"MRN-{patient_id}", "born": date(1960, 5, 1)}
    return {"source": "default", "patient_id": patient_id, "merged_ids": [], "sex": "female"} | known | fields


def task(patient_id, reason="echo_due", **fields):
    return {
        "source": "default",
        "patient_id": patient_id,
        "reason": reason,
        "episode": "1",
        "priority": 2,
        "urgency": 0.0,
        "action": "Book an echo",
        "due": date(2024, 12, 1),
        "evidence": "No echo found since trastuzumab began",
        "evidence_date": date(2024, 1, 1),
        "synthetic_model": False,
    } | fields


def score(patient_id, risk=0.1, **fields):
    return {
        "source": "default",
        "patient_id": patient_id,
        "model": "cardiac",
        "outcome": "chf",
        "horizon_months": 60,
        "status": "scored",
        "risk": risk,
        "model_version": "v1",
        "synthetic_model": False,
    } | fields


def fact(patient_id, concept, on, value=None, **fields):
    time = datetime.fromisoformat(on).replace(hour=12, tzinfo=UTC)
    row = {"source": "default", "patient_id": patient_id, "concept": concept, "time": time, "value": value}
    return row | {"mode": "done", "origin": "structured"} | fields


def write_shard(folder, people, tasks=(), scores=(), facts=()):
    for name, rows, schema in [
        ("patients", people, schemas.PATIENTS),
        ("tasks", tasks, schemas.TASKS),
        ("scores", scores, schemas.RISK_SCORES),
        ("facts", facts, schemas.TIMELINE),
    ]:
        table = pa.Table.from_pylist(list(rows), schema)
        pq.write_table(pack_facts(table) if name == "facts" else table, folder / f"{name}.parquet")
    return folder


def run_of(day, **fields):
    now = datetime.now(UTC)
    return Run(uuid.uuid4().hex, date.fromisoformat(day), now, now, records_version=0, **fields)


def night(warehouse, day, people, tasks=(), scores=(), facts=(), **run):
    with tempfile.TemporaryDirectory() as folder:
        return warehouse.publish(
            run_of(day, **run), [write_shard(Path(folder), people, tasks, scores, facts)]
        )


def workspace_with(folder, settings=""):
    workspace = Workspace.open(folder)
    workspace.settings_file.write_text(settings)
    return workspace


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_server():
    """A cluster of our own on loopback. PostgreSQL refuses to run as root."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.fail("These tests need PostgreSQL's server programs: apt install postgresql")
    user = "nobody" if os.geteuid() == 0 else None
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "oncorisk", "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-p {port} -k {folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        call("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        try:
            yield f"postgresql://oncorisk@127.0.0.1:{port}"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def postgres_url(postgres_server):
    """The address of a new, empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def warehouse(request, workspace):
    """The empty warehouse of `workspace`, once on each database."""
    if request.param == "postgres":
        workspace.settings_file.write_text(f'warehouse.url = "{request.getfixturevalue("postgres_url")}"')
    with Warehouse.open(workspace) as opened:
        yield opened

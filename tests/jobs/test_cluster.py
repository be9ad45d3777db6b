"""Nights on a Spark and a Ray cluster, with the workspace on S3, against the same nights on one machine.

The tests tell one site's story, in order.
"""

# ruff: noqa: F811  (the fixtures are imported)

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import psycopg
import pytest
from cluster_builders import (  # noqa: F401
    BIN,
    SECRET_KEY,
    SPARK_HOME,
    cluster,
    new_bucket,
    s3_server,
    wait_for,
)
from command_line import Site
from kafka_broker import broker  # noqa: F401
from resources import ldl, ndjson
from web_builders import postgres_server  # noqa: F401

from oncorisk.core import storage
from oncorisk.core.records import Kind
from oncorisk.jobs.simulate import simulate
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.registry import Registry
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.workspace import Workspace

pytestmark = pytest.mark.services
PATIENTS = 900
_OF_ONE_RUN = ("run_id", "task_id")


@dataclass
class Story:
    local: Site
    remote: Site  # for reading; `start` gives it work
    cluster: object
    database: str

    @property
    def files(self):
        return self.cluster.driver

    def start(self, *arguments, launcher=(BIN / "oncorisk",), **variables):
        command = [*launcher, "--debug", "--workspace", self.remote.folder, *arguments]
        environment = (
            os.environ | self.cluster.variables | {"ONCORISK_WAREHOUSE__URL": self.database} | variables
        )
        pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(list(map(str, command)), env=environment, cwd=self.files, **pipe)

    def run(self, *arguments, code=0, **options):
        return finished(self.start(*arguments, **options), code)

    def scratch_files(self, name):
        return [path for path in storage.files_under(self.remote.folder / "scratch") if path.name == name]

    def assert_same(self, *ignored):
        for table in ("risk_scores", "worklist"):
            here, there = (comparable(site.table(table), ignored) for site in (self.local, self.remote))
            assert len(there) == len(here) > 0
            for one, other in zip(here, there, strict=True):
                # The network sums in float32, in an order that depends on who shares a shard.
                assert one == other or one == pytest.approx(other, abs=1e-6)
        assert (
            live(self.remote).summary["dangling_records"] == live(self.local).summary["dangling_records"] > 0
        )
        assert storage.files_under(self.remote.folder / "scratch") == {}


def comparable(rows, ignored):
    """In one order, with the values inside each explanation laid out beside the others."""
    order = ("source", "patient_id", "model", "outcome", "horizon_months", "reason")
    for row in rows:
        row["explanation"] = json.loads(row.get("explanation") or "null")
    rows.sort(key=lambda row: repr([row.get(name) for name in order]))
    return [dict(leaves({name: row[name] for name in row.keys() - {*_OF_ONE_RUN, *ignored}})) for row in rows]


def leaves(tree, path=()):
    if not isinstance(tree, dict | list):
        yield path, tree
        return
    for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from leaves(branch, (*path, key))


def finished(process, code=0):
    try:
        said = process.communicate(timeout=1200)[0]
    finally:
        process.kill()
    print(said)
    assert process.returncode == code
    return said


def live(site):
    with Warehouse.open(Workspace.open(site.folder)) as warehouse:
        return warehouse.latest_run()


@pytest.fixture(scope="module")
def story(cluster, s3_server, postgres_server, shared_engines):
    files, database = cluster.driver, f"{postgres_server}/postgres"
    simulate(files / "night-1", patients=PATIENTS, cores=1)
    unowned = [ldl(f"unowned-{number}", 100, of="Patient?identifier=other|nobody") for number in range(50)]
    (files / "night-1" / "unowned.ndjson").write_bytes(ndjson(unowned))
    simulate(files / "night-2", patients=12, first=PATIENTS + 1, format="omop", cores=1)
    local = Site(files / "local")
    local("ingest", files / "night-1")
    local("train")
    shutil.copytree(local.folder / "models", files / "models")
    with pytest.MonkeyPatch.context() as patch:
        root = new_bucket(s3_server, patch) / "site"
        storage.write_whole(
            root / "oncorisk.toml", f'warehouse.url = "{database}"\nengines.shard_rows = 30000'
        )
        yield Story(local, Site(root), cluster, database)


def test_a_killed_driver_leaves_no_lock(story):
    driver = story.start("run", story.files / "night-1")
    wait_for(lambda: storage.files_under(story.remote.folder / "scratch") or driver.poll() is not None)
    assert "Another run holds" in story.run("score", code=4)
    driver.kill()
    finished(driver, code=-9)

    with psycopg.connect(story.database, autocommit=True) as admin:
        wait_for(lambda: not admin.execute("SELECT FROM pg_locks WHERE locktype = 'advisory'").fetchall(), 30)
    assert live(story.remote) is None


def test_a_night_that_loses_a_spark_worker_and_a_ray_node_gives_the_local_result(story):
    story.local("score")
    (events := story.files / "events").mkdir()
    conf = f'{{"spark.eventLog": {{"enabled": true, "dir": "{events}", "compress": false}}}}'
    arguments = ("run", story.files / "night-1", "--models", story.files / "models")
    driver = story.start(*arguments, ONCORISK_ENGINES__SPARK_CONF=conf)

    wait_for(lambda: len(story.scratch_files("timeline.parquet")) >= 2 or driver.poll() is not None, 1200)
    story.cluster.spark_worker.kill()
    said = "".join(takewhile(lambda line: "Starting Ray" not in line, driver.stdout))
    assert driver.poll() is None, said
    # A node's first task compiles the kernels, which takes seconds. The later ones are too quick to hit.
    wait_for(lambda: story.cluster.ray_tasks_running() >= 2, 60)
    story.cluster.kill_ray_node()
    scored, shards = (len(story.scratch_files(f"{name}.parquet")) for name in ("scores", "timeline"))
    said += finished(driver)
    story.cluster.add_machines()

    log = "".join(file.read_text() for file in events.rglob("events*"))
    assert "ExecutorLostFailure" in log or "Resubmitted" in log
    assert scored < shards
    story.assert_same()
    assert {row["model"] for row in story.remote.table("risk_scores") if row["status"] == "scored"} >= {
        "cardiac",
        "amenorrhea",
        "prognosis",
    }
    here, there = (Records(Workspace.open(site.folder)) for site in (story.local, story.remote))
    names = [sorted(records.read(Kind.RECEIPT, ["file"])["file"].to_pylist()) for records in (here, there)]
    assert names[0] == names[1]
    logs = [said, log, repr(live(story.remote).settings)]
    logs += [
        file.read_text(errors="replace")
        for pattern in ("*.log", "*err", "*out")
        for file in story.cluster.folder.rglob(pattern)
        if file.is_file()
    ]
    assert not any(SECRET_KEY in each for each in logs)


def test_the_next_night_runs_under_spark_submit_and_rebuilds_only_the_new(story):
    script = BIN / "oncorisk-submit.py"
    submit = (
        SPARK_HOME / "bin/spark-submit",
        "--master",
        story.cluster.master,
        "--name",
        "submitted",
        script,
    )
    simulate(story.files / "night-3", patients=12, first=PATIENTS + 100, cores=1)
    storage.copy_tree(story.files / "night-3", landing := story.remote.folder.parent / "night-3")
    story.local("run", story.files / "night-2", story.files / "night-3", "--accept-changes")

    said = story.run(
        *("run", story.files / "night-2", landing, "--accept-changes", "--models", story.files / "models"),
        launcher=submit,
        ONCORISK_ENGINES__SPARK_MASTER="",
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=str(SPARK_HOME),
    )

    assert "Updating timelines" in said and "Building timelines" not in said
    assert "Registering app submitted" in "".join(map(Path.read_text, story.cluster.folder.glob("*.log")))
    story.assert_same()


def test_a_model_trained_on_the_cluster_is_the_local_one_and_goes_with_a_forgotten_member(story):
    story.local("train", "amenorrhea")
    story.run("train", "amenorrhea")
    here, there = (Registry(site.folder / "models") for site in (story.local, story.remote))
    trained = there.serving("amenorrhea")
    assert trained.manifest == here.get("amenorrhea", here.versions("amenorrhea")[-1]).manifest
    her = storage.read_parquet(trained.folder / "members.parquet")["patient_id"][0].as_py()

    story.local("forget", her, "--yes")
    story.run("forget", her, "--yes")
    assert there.names() == []
    story.local("score", "--models", story.files / "models")
    story.run("score", "--models", story.files / "models")

    story.assert_same()
    assert her not in {row["patient_id"] for row in story.remote.table("risk_scores")}


def test_a_stream_from_a_folder_on_s3_rescores_as_a_night_does(story):
    simulate(story.files / "arrivals", patients=3, first=PATIENTS + 200, cores=1)
    content = b"".join(file.read_bytes() for file in sorted((story.files / "arrivals").glob("*.ndjson")))
    (story.files / "arrivals.ndjson").write_bytes(content)
    models, landing = ("--models", story.files / "models"), story.remote.folder.parent / "landing"
    story.local("run", story.files / "arrivals.ndjson", *models, "--accept-changes")
    before = live(story.remote).records_version

    stream = story.start("stream", landing, "--score", *models, ONCORISK_STREAM__RESCAN_SECONDS="1")
    assert any("Watching" in line for line in stream.stdout)
    (landing / "arrivals.ndjson").write_bytes(content)
    wait_for(lambda: live(story.remote).records_version != before or stream.poll() is not None, 1200)
    stream.terminate()

    assert "Patients rescored: 3." in finished(stream)
    story.assert_same("change")  # since the last night, and the local site has had one more


@pytest.mark.filterwarnings("ignore:(read|open)_text is deprecated")
def test_a_kafka_stream_reads_on_the_workers(story, broker):
    broker.send("fhir", [(None, ndjson([ldl("streamed", 100)]))])
    workspace = Workspace.open(story.remote.folder)
    before = Records(workspace).version
    stream = story.start("stream", "--kafka", "fhir", **broker.environment)
    wait_for(lambda: Records(workspace).version != before or stream.poll() is not None, 1200)
    stream.terminate()
    finished(stream)
    assert "streamed" in Records(workspace).read(Kind.FACT, ["id"])["id"].to_pylist()


def test_workers_that_cannot_see_the_workspace_are_named_as_the_cause(story):
    doctor = [BIN / "oncorisk", "--workspace", story.local.folder, "doctor"]
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    said = finished(subprocess.Popen(doctor, env=os.environ | story.cluster.variables, **pipe), code=2)
    assert "Spark's workers cannot see" in said and "Ray's workers cannot see" in said

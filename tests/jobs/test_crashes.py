"""Commands that are killed, lose their database or fill their disk, against the same ones left alone."""

import json
import random
import shlex
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import pytest
from bulk_builders import Ehr, connected, downloads, pull
from command_line import Site
from crash_builders import Command, Rehearsal, copied
from resources import cancer, deleted, ldl, ndjson, patient
from stream_builders import lvef, treated
from tripwire import at_each_step
from web_builders import postgres_server, postgres_url  # noqa: F401

from oncorisk.jobs.simulate import simulate
from oncorisk.warehouse.sql import Warehouse, tables
from oncorisk.warehouse.sql.database import WarehouseError
from oncorisk.warehouse.workspace import Workspace

# ruff: noqa: F811

pytestmark = [pytest.mark.crashes, pytest.mark.filterwarnings("ignore:(read|open)_text is deprecated")]
KILLS = {"first_night": 6, "later_night": 6, "stream": 6, "pull": 7, "train": 5}


def in_ci(*values):
    return pytest.param(*values, marks=pytest.mark.services)


class Hospital:
    """Each public method readies a workspace in a folder, and returns the command that is due there."""

    def __init__(self, root, servers):
        self._root, self._servers, self._rehearsals = root, servers, {}

    def rehearsal(self, name):
        if name not in self._rehearsals:
            self._rehearsals[name] = Rehearsal.of(getattr(self, name)(self._root / name))
        return self._rehearsals[name]

    def train(self, folder):
        """The quickest model to train. All of them enter the registry alike."""
        return copied(self._loaded, folder, "train", "amenorrhea")

    def first_night(self, folder):
        return Command(folder, ["run", self._extract, *self._models])

    def later_night(self, folder):
        return copied(self._scored, folder, "run", self._changes("night", on="2026-12-31"), *self._models)

    def stream(self, folder):
        """Its date stays, so only the touched patients are rescored."""
        changes = self._changes("landing", on="2026-12-01")
        return copied(self._scored, folder, "stream", changes, "--score", *self._models)

    def pull(self, folder):
        """A group with a new member takes three exports and two commits."""
        self.ehr = ehr = self._servers.enter_context(Ehr())
        ehr.chart(patient(), cancer(), ldl("a", 100), ldl("b", 100), patient("p2"), cancer("p2"))
        ehr.members = {"p1"}
        pull(connected(Workspace.open(folder), ehr, group="cohort"))
        ehr.members.add("p2")
        ehr.remove("Observation/b")
        ehr.chart(cancer(id="second"), ldl("a", 190))
        return Command(folder, ["pull"])

    @cached_property
    def _loaded(self):
        simulate(self._root / "past", patients=450, seed=1)
        Site(self._root / "loaded")("ingest", self._root / "past")
        return self._root / "loaded"

    @cached_property
    def _models(self):
        self.rehearsal("train")
        return ["--models", self._root / "train/models", "--allow-synthetic-models"]

    @cached_property
    def _extract(self):
        simulate(folder := self._root / "extract", patients=30, seed=5)
        ours = [*treated("p1"), *treated("p2"), *treated("p3"), ldl("recent", 100, on="2026-12-30")]
        for_the_model = [patient("young", birthDate="1990-01-01"), cancer("young", on="2026-11-01")]
        (folder / "more.ndjson").write_bytes(ndjson(ours + for_the_model))
        return folder

    @cached_property
    def _scored(self):
        assert "ray.RayEngine.pool#1" in self.rehearsal("first_night").steps
        assign_all_tasks(Workspace.open(self._root / "first_night"))
        return self._root / "first_night"

    def _changes(self, name, on):
        changes = [
            lvef("fallen", 40, on=on),
            ldl("ldl-p1", 190, on="2024-06-01"),
            deleted("Observation/ldl-p2", "2099-01-01T00:00:00Z"),
            patient("p3", replaced_by="p2"),
            *treated("p4"),
            ldl("hers", 120, of="young", on=on),
        ]
        (folder := self._root / name).mkdir(exist_ok=True)
        (folder / "changes.ndjson").write_bytes(ndjson(changes) + b"not JSON\n" + ndjson([patient("p5")]))
        return folder


def assign_all_tasks(workspace):
    """A navigator's work, which no crash may undo."""
    with Warehouse.open(workspace) as warehouse, warehouse.writing() as connection:
        assert connection.execute(tables.tasks.update().values(owner="navigator")).rowcount


@pytest.fixture(scope="module")
def hospital(tmp_path_factory, shared_engines, spark, ray_engine):
    """The engines are up beforehand, so that their start is not among a rehearsal's steps."""
    with ExitStack() as servers:
        yield Hospital(tmp_path_factory.mktemp("hospital"), servers)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "disk").mkdir()
    return tmp_path / "disk/site"


def kill(hospital, name, folder, step, delay=0):
    rehearsal, command = hospital.rehearsal(name), getattr(hospital, name)(folder)
    assert step in rehearsal.steps
    print(f"Killing {name} {delay:.2f} s after {step}")
    with rehearsal.holding_to_it(command):
        code, log = command.trip("kill", step, delay, rehearsal.moments[-1])
        assert code == -signal.SIGKILL, log
        if name == "pull":
            expire_unknown_export(hospital.ehr, folder)
    if name == "pull":
        assert (hospital.ehr.jobs, downloads(command.workspace)) == ({}, [])


def expire_unknown_export(ehr, folder):
    """No client can delete an export whose address it died before saving. See docs/bulk.md."""
    job = json.loads((folder / "pull/default/state.json").read_text())["job"]
    if not job and ehr.requests[-1].step == "kickoff":
        ehr.jobs.clear()


@pytest.mark.parametrize(
    ("name", "number"),
    [
        in_ci(name, number) if (name, number) in {("stream", 4), ("pull", 3)} else (name, number)
        for name, count in KILLS.items()
        for number in range(count)
    ],
)
def test_kill_9_at_a_seeded_moment(hospital, folder, name, number):
    """One step from each equal share of the command's. A delay carries every other kill into the engines."""
    draw, steps = random.Random(f"{name} {number}"), hospital.rehearsal(name).moments
    step = steps[int((number + draw.random()) / KILLS[name] * len(steps))]
    kill(hospital, name, folder, step, delay=draw.uniform(0, 0.3) if number % 2 else 0)


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("train", "registry.Registry.promote#1"),  # registered, and not yet in service
        ("later_night", "history.append#2"),  # one history table has the run, and the others do not
        in_ci("later_night", "raising.Raising.settle#1"),  # inside the transaction that publishes
    ],
)
def test_kill_9_at_the_worst_moment(hospital, folder, name, step):
    kill(hospital, name, folder, step)


def test_kill_9_before_a_model_s_last_file(hospital, folder):
    step = hospital.rehearsal("train").next_after("registry.Registry.register#1", "storage.write_whole")
    kill(hospital, "train", folder, step)


@contextmanager
def small_disk(path):
    """`.ci/offline` gives the tests a mount namespace of their own."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", path], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("first_night", "spark.start_spark#1"),
        ("first_night", "spark.map_on#1"),
        ("later_night", "records.Records.commit#1"),
        ("first_night", "resolving.resolve_on_spark#1"),
        ("later_night", "ray.start_ray#1"),
        ("later_night", "history.append#2"),
        in_ci("stream", "publishing.stage_shards#1"),
        ("train", "registry.Registry.draft#1"),
        in_ci("pull", "download.Download.run#2"),
    ],
)
def test_a_full_disk_is_named_and_loses_nothing(hospital, folder, name, step):
    rehearsal, ballast = hospital.rehearsal(name), folder.with_name("ballast")
    with small_disk(folder.parent):
        command = getattr(hospital, name)(folder)
        with rehearsal.holding_to_it(command):
            code, log = command.trip("fill", step, ballast)
            assert code == 1, log
            assert "disk is full" in log.splitlines()[-1], log
            assert "Traceback" not in log
            ballast.unlink()


def pg_ctl_of(workspace):
    with Warehouse.open(workspace) as warehouse, warehouse.reading() as connection:
        data = Path(connection.exec_driver_sql("SHOW data_directory").scalar_one())
    program = Path(shlex.split((data / "postmaster.opts").read_text())[0]).with_name("pg_ctl")
    user = {"user": data.stat().st_uid, "cwd": data, "stdout": subprocess.DEVNULL}
    return lambda action: subprocess.run(
        [program, action, "-D", data, "-m", "immediate", "-l", data.with_name("log")], check=True, **user
    )


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("later_night", "raising.Raising.stage#1"),
        in_ci("later_night", "raising.Raising.settle#1"),
        ("later_night", "publishing.drop_all_but_live#2"),  # the run is live, and the old one is still there
        ("stream", "raising.Raising.settle#1"),
    ],
)
def test_postgresql_going_away_is_named_and_loses_nothing(hospital, folder, postgres_url, name, step):
    rehearsal, command = hospital.rehearsal(name), getattr(hospital, name)(folder)
    command.workspace.settings_file.write_text(f'warehouse.url = "{postgres_url}"')
    Site(folder)("score", *command.arguments[-3:])
    assign_all_tasks(command.workspace)
    pg_ctl = pg_ctl_of(command.workspace)
    with rehearsal.holding_to_it(command, while_away=[WarehouseError]):
        try:
            with at_each_step(lambda reached: reached == step and pg_ctl("stop")):
                assert "Cannot use the PostgreSQL warehouse" in command.finish(code=1).err
        finally:
            pg_ctl("restart")

"""A backup restores whole, or not at all."""

import json
import shutil
import stat
import subprocess
import threading
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import pytest
import sqlalchemy as sa
from cluster_builders import bucket, s3_server  # noqa: F401
from command_line import Site, without
from msgspec.structs import replace
from resources import ldl, ndjson
from stream_builders import lvef, treated
from web_builders import postgres_server, postgres_url  # noqa: F401

from oncorisk.core.records import Kind
from oncorisk.core.storage import write_whole
from oncorisk.ingest.bulk.export import Selection
from oncorisk.ingest.bulk.state import State
from oncorisk.jobs import backup as job
from oncorisk.jobs.commands.inspect import TableName
from oncorisk.jobs.ingest import load
from oncorisk.jobs.stream import Loading
from oncorisk.jobs.stream_kafka import store
from oncorisk.jobs.stream_offsets import stored_offsets
from oncorisk.serving.web.accounts import Accounts, Role
from oncorisk.warehouse import backups
from oncorisk.warehouse.compaction import compact
from oncorisk.warehouse.locks import run_lock
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.registry import Manifest, Registry
from oncorisk.warehouse.sql import Warehouse, copying, editing, patient, tables
from oncorisk.warehouse.workspace import Workspace

PASSWORD, HER = "a long enough password", "zelkova"


def fallen(name):
    return [*treated(name), lvef(f"low-{name}", 40, of=name)]


def arrive(site, name, resources, command="run"):
    with TemporaryDirectory() as folder:
        (path := Path(folder, f"{name}.ndjson")).write_bytes(ndjson(resources))
        site(command, path)


def sql_rows(site):
    with Warehouse.open(Workspace.open(site.folder)) as warehouse, warehouse.reading() as connection:
        return {
            name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for name, table in tables.metadata.tables.items()
        }


def use(site, url):
    settings = 'timezone = "America/Chicago"\n' + (f'warehouse.url = "{url}"' if url else "")
    write_whole(site.folder / "oncorisk.toml", settings)


def work_a_day(site):
    """Two nights, a user, her note on a task, and a forgotten patient who had the newest task."""
    arrive(site, "first", fallen("p1"))
    arrive(site, "second", [*fallen(HER), *fallen("zz-gone"), ldl("bad", "high")])
    site("forget", "zz-gone", "--yes")
    workspace = Workspace.open(site.folder)
    with Warehouse.open(workspace) as warehouse:
        Accounts(warehouse).add("nurse", Role.NAVIGATOR, PASSWORD)
        with warehouse.writing() as connection:
            task = patient.tasks_of(connection, patient.find(connection, "p1")[0])[0]
            edit = editing.Edit(editing.Kind.ASSIGN, editing.stamp(task), detail="nurse", note="mañana")
            assert editing.edit_task(connection, task.task_id, "nurse", edit).applied


def assert_restores_whole(site, copy, backup):
    site("backup", backup)
    before = sql_rows(site)
    copy("restore", backup, "--nobody-forgotten")
    after = sql_rows(copy)
    assert after["audit_log"].pop().action == "restore"
    assert after == before
    assert before["task_events"] and before["users"] and len(before["runs"]) == 2
    for table in get_args(TableName):
        assert without(copy.table(table)) == without(site.table(table))
    for run in site.table("runs"):
        assert (
            copy("explain", "p1", "--run", run["run_id"]).out
            == site("explain", "p1", "--run", run["run_id"]).out
        )
    for each in (site, copy):
        arrive(each, "third", [*fallen("p3"), *fallen("zz-gone")])
    for table in ("risk_scores", "worklist"):
        assert without(copy.table(table), "run_id") == without(site.table(table), "run_id")
    assert {(task["patient_id"], task["owner"]) for task in copy.table("worklist")} >= {
        ("p1", "nurse"),
        ("p3", None),
    }
    assert "zz-gone" not in copy("export", "risk_scores").out


@pytest.fixture(scope="module")
def worked(tmp_path_factory, shared_engines):
    use(site := Site(tmp_path_factory.mktemp("worked") / "site"), None)
    work_a_day(site)
    site("backup", site.folder.with_name("backup"))
    return site.folder.parent


@pytest.fixture
def site(worked, tmp_path):
    return Site(shutil.copytree(worked / "site", tmp_path / "site"))


@pytest.fixture
def backup(worked, tmp_path):
    return shutil.copytree(worked / "backup", tmp_path / "backup")


@pytest.fixture
def copy(tmp_path):
    return Site(tmp_path / "copy")


def test_a_backup_restores_whole(site, copy, tmp_path):
    assert_restores_whole(site, copy, tmp_path / "new")
    assert Workspace.open(copy.folder).settings.timezone.key == "America/Chicago"
    assert stat.S_IMODE((tmp_path / "new").stat().st_mode) == 0o700


@pytest.mark.services
@pytest.mark.parametrize("kinds", ["s3 s3", "sqlite postgres", "postgres sqlite"])
def test_it_does_so_with_postgresql_and_s3(kinds, tmp_path, shared_engines, postgres_url, request):  # noqa: F811
    import psycopg

    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {postgres_url.rpartition('/')[2]}_new")
    place = request.getfixturevalue("bucket") if "s3" in kinds else tmp_path
    site, copy = Site(place / "site"), Site(place / "copy")
    for each, kind, url in zip(
        (site, copy), kinds.split(), (postgres_url, f"{postgres_url}_new"), strict=True
    ):
        use(each, kind != "sqlite" and url)
    work_a_day(site)
    assert_restores_whole(site, copy, tmp_path / "backup")
    if kinds.startswith("postgres"):  # the backup's settings name the database that is in use
        refusal = Site(tmp_path / "third")("restore", tmp_path / "backup", "--nobody-forgotten", code=2)
        assert "warehouse holds data" in refusal.err


def test_models_codes_and_the_feeds_positions_come_back(workspace, engines, spark, copy, tmp_path):
    message = ("fhir", 0, 6, 1000, None, json.dumps(ldl("a", 100)).encode())
    store(
        Loading(workspace, engines, "default"), spark.parallelize([message], 1), "kafka/a", {"fhir": {"0": 7}}
    )
    workspace.local_codes.write_text("system,code,concept\n")
    (workspace.root / "pull/epic").mkdir(parents=True)
    State(Selection("endpoint"), datetime.now(UTC)).save(workspace.root / "pull/epic/state.json")
    registry = Registry(workspace.models)
    with registry.draft("cardiac") as draft:
        registry.promote(registry.register("cardiac", draft, Manifest(1, False, "")))
    Site(workspace.root)("backup", tmp_path / "new")
    copy("restore", tmp_path / "new", "--nobody-forgotten")
    restored = Workspace.open(copy.folder)
    assert stored_offsets(restored, "kafka/a") == {"fhir": {"0": 7}}
    assert Registry(restored.models).serving("cardiac").version == registry.serving("cardiac").version
    for name in ("codes.csv", "pull/epic/state.json"):
        assert (restored.root / name).read_bytes() == (workspace.root / name).read_bytes()


def test_loads_and_edits_go_on_while_it_copies_and_it_waits_for_a_night(site, copy, tmp_path, monkeypatch):
    workspace, dump = Workspace.open(site.folder), copying.dump_tables
    facts = len(Records(workspace).read(Kind.FACT))

    def busy(connection, folder):
        connection.execute(sa.select(tables.users)).all()
        for number in range(17):  # enough for a compaction that would delete what an earlier one replaced
            (tmp_path / "late.ndjson").write_bytes(ndjson([ldl(f"late-{number}", 100)]))
            load(workspace, [tmp_path / "late.ndjson"])
            compact(workspace)
        with Warehouse.open(workspace) as warehouse:
            Accounts(warehouse).add("late", Role.NAVIGATOR, None)
        return dump(connection, folder)

    monkeypatch.setattr(copying, "dump_tables", busy)
    backing_up = threading.Thread(target=job.backup, args=(workspace, tmp_path / "new"))
    with run_lock(workspace):
        backing_up.start()
        backing_up.join(0.5)
        assert not backups.contents(tmp_path / "new")
    backing_up.join()
    copy("restore", tmp_path / "new", "--nobody-forgotten")
    assert len(Records(Workspace.open(copy.folder)).read(Kind.FACT)) == facts
    assert [user.name for user in sql_rows(copy)["users"]] == ["nurse"]


def test_a_patient_who_was_forgotten_since_does_not_come_back(site, copy, backup, tmp_path):
    site("forget", HER, "--yes")
    assert "--forgotten" in copy("restore", backup, code=2).err
    copy("restore", backup, "--forgotten", site.folder / "forgotten.bin")
    arrive(copy, "again", [*fallen(HER), ldl("new", 100)], "ingest")
    assert HER not in f"{sql_rows(copy)}{copy.table('timeline', '--all-patients')}"
    copy("explain", HER, code=2)
    assert without(copy.table("worklist")) == without(site.table("worklist"))

    site("backup", tmp_path / "later")
    (tmp_path / "foreign").write_bytes(bytes(range(48)))
    for wrong in (backup / "workspace/forgotten.bin", tmp_path / "foreign"):
        Site(tmp_path / "third")("restore", tmp_path / "later", "--forgotten", wrong, code=3)


def test_a_missing_list_of_forgotten_patients_names_the_other_choice(copy, backup, tmp_path):
    refusal = copy("restore", backup, "--forgotten", tmp_path / "forgotten.bin", code=2)
    assert "--nobody-forgotten" in refusal.err


@pytest.mark.parametrize("damage", ["flip", "remove", "unfinished", "short list", "newer"])
def test_a_damaged_backup_is_refused_before_anything_is_written(backup, copy, damage):
    victim, checksums = next(backup.rglob("kind=fact/*")), backup / "SHA256SUMS"
    if damage == "flip":
        victim.write_bytes(victim.read_bytes().replace(b"PAR1", b"PAR2"))
    elif damage in ("remove", "unfinished"):
        (victim if damage == "remove" else checksums).unlink()
    elif damage == "short list":
        checksums.write_text(checksums.read_text().partition("\n")[2])
    else:
        backups.seal(backup, replace(backups.verify(backup)[0], format_version=2))
    copy("restore", backup, "--nobody-forgotten", code=2 if damage == "newer" else 3)
    assert not copy.folder.exists()


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs coreutils")
def test_the_checksums_are_sha256sum_s(backup):
    subprocess.run(["sha256sum", "--check", "--strict", "--quiet", "SHA256SUMS"], cwd=backup, check=True)


def test_nothing_is_overwritten(site, copy, backup):
    assert "holds data" in site("restore", backup, "--nobody-forgotten", code=2).err
    with Warehouse.open(Workspace.open(copy.folder)) as warehouse:
        Accounts(warehouse).add("early", Role.ADMIN, None)
    assert "holds data" in copy("restore", backup, "--nobody-forgotten", code=2).err
    assert "not empty" in site("backup", backup, code=2).err
    assert "in the workspace" in site("backup", site.folder / "backup", code=2).err
    assert "no records" in copy("backup", backup.with_name("new"), code=2).err
    backups.verify(backup)


@pytest.mark.parametrize("step", ["oncorisk.jobs.restore.record", "oncorisk.jobs.forget._erase_records"])
def test_an_interrupted_restore_is_not_used_and_goes_on(site, copy, backup, monkeypatch, step):
    site("forget", HER, "--yes")
    command = ("restore", backup, "--forgotten", site.folder / "forgotten.bin")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(step, None)
        copy(*command)
    assert "has not finished" in copy("status", code=2).err
    copy(*command)
    assert without(copy.table("risk_scores")) == without(site.table("risk_scores"))
    assert HER not in str(Records(Workspace.open(copy.folder)).read(Kind.FACT).to_pylist())


def test_a_failed_backup_leaves_nothing(site, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(copying, "dump_tables", None)
        site("backup", tmp_path / "new")
    assert not list((tmp_path / "new").iterdir())

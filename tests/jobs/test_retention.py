"""What retention deletes, and above all what it does not."""

import shutil
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest
from cluster_builders import bucket, s3_server, s3_workspace  # noqa: F401
from command_line import Site
from resources import ldl, ndjson
from web_builders import postgres_server, postgres_url  # noqa: F401

from oncorisk.core.records import Kind
from oncorisk.core.storage import write_whole
from oncorisk.jobs import retention
from oncorisk.jobs.ingest import load
from oncorisk.warehouse import history, tidying
from oncorisk.warehouse.compaction import compact
from oncorisk.warehouse.locks import reading_lock, run_lock
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.registry import Manifest, Registry
from oncorisk.warehouse.sql import Run, Warehouse


@pytest.fixture
def site(workspace):
    return Site(workspace.root)


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def write_history(workspace, days):
    run_id = f"{days_ago(days):%Y%m%dT%H%M%S}-{days:06}"
    for name, filed in (("risk_scores", run_id), ("tasks", history.rescorings_of(run_id))):
        history.append(workspace, name, [pa.table({"run_id": [filed], "patient_id": ["p1"]})])
    return run_id


def night(workspace, days, *, as_of=None, **models):
    run_id, then = write_history(workspace, days), days_ago(days)
    with Warehouse.open(workspace) as warehouse:
        warehouse.publish(Run(run_id, as_of or then.date(), then, then, 0, models=models), [])
    return run_id


def on_disk(workspace):
    """The ages of the runs that have a file in the history."""
    folders = {path.parent.name for path in workspace.table("history").glob("*/run_id=*/*.parquet")}
    return sorted({int(name.removesuffix("-stream")[-6:]) for name in folders})


def listed(workspace):
    with Warehouse.open(workspace) as warehouse:
        return sorted(int(run.run_id[-6:]) for run in warehouse.runs())


def test_by_default_only_a_crashed_run_goes(workspace, site):
    night(workspace, 900)
    with pytest.raises(KeyboardInterrupt), retention.unfinished(workspace, write_history(workspace, 3)):
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), retention.unfinished(workspace, night(workspace, 2)):
        raise KeyboardInterrupt  # after it was published
    night(workspace, 1)
    site("prune")
    assert on_disk(workspace) == listed(workspace) == [1, 2, 900]
    assert "Nothing has expired" in site("prune").err


def test_a_wrong_warehouse_does_not_make_every_run_look_crashed(workspace, site):
    night(workspace, 5)
    (workspace.root / "warehouse.db").unlink()
    night(workspace, 1)
    site("prune")
    assert on_disk(workspace) == [1, 5]


def test_history_expires_from_the_day_that_it_stopped_being_shown(workspace, site):
    write_history(workspace, 500)  # left by a version that marked no runs
    first, second = night(workspace, 400), night(workspace, 300)
    night(workspace, 100)  # navigators saw it until ten days ago
    night(workspace, 50, as_of=date(2001, 1, 1))
    night(workspace, 10)
    workspace.settings_file.write_text("retention = {history_days = 30, runs_days = 200}")
    assert f"history of run {second}" in site("prune", "--dry-run").out
    assert on_disk(workspace) == [10, 50, 100, 300, 400, 500]
    site("prune")
    assert (on_disk(workspace), listed(workspace)) == ([10, 100], [10, 50, 100, 300])
    assert "retention.history_days" in site("explain", "p1", "--run", second, code=2).err
    assert "retention.runs_days" in site("explain", "p1", "--run", first, code=2).err


@pytest.mark.services
def test_it_expires_on_s3_too(s3_workspace):  # noqa: F811
    with pytest.raises(KeyboardInterrupt), retention.unfinished(s3_workspace, write_history(s3_workspace, 3)):
        raise KeyboardInterrupt
    for days in (100, 50, 10):
        night(s3_workspace, days)
    settings = s3_workspace.settings_file
    write_whole(settings, f"{settings.read_text()}\nretention = {{history_days = 30, runs_days = 30}}")
    Site(s3_workspace.root)("prune")
    assert on_disk(s3_workspace) == listed(s3_workspace) == [10, 50]


def test_the_live_run_stays_however_old(workspace, site):
    night(workspace, 900)
    workspace.settings_file.write_text("retention = {history_days = 1, runs_days = 1}")
    site("prune")
    assert on_disk(workspace) == listed(workspace) == [900]


def test_only_models_that_nothing_needs_go(workspace, site):
    registry, versions = Registry(workspace.models), {}
    roles = ("expired", "explains", "never used", "before", "serving", "shadow", "recent", "newest")
    for age, role in zip((700, 600, 500, 400, 300, 200, 20, 10), roles, strict=True):
        with registry.draft("cardiac") as draft:
            model = registry.register("cardiac", draft, Manifest(1, False, role))
        versions[role] = f"{days_ago(age):%Y%m%d-%H%M%S}-0000"
        shutil.move(model.folder, model.folder.with_name(versions[role]))
    for role in ("expired", "explains", "before", "serving"):
        registry.promote(registry.get("cardiac", versions[role]))
    registry.shadow("cardiac", versions["shadow"])
    for days, role in ((650, "expired"), (550, "explains"), (5, "serving")):
        night(workspace, days, cardiac=versions[role])

    def after(settings):
        workspace.settings_file.write_text(f"retention = {{{settings}}}")
        site("prune")
        return {role for role in roles if versions[role] not in registry.versions("cardiac")}

    assert after("") == set()
    assert after("model_days = 30") == {"never used"}
    assert after("model_days = 1, history_days = 30") == {"never used", "expired", "recent"}
    assert registry.serving("cardiac").version == versions["serving"]
    assert registry.roll_back("cardiac").version == versions["before"]


def test_replaced_files_and_old_logs_go_but_not_under_a_reader(workspace, site, tmp_path, monkeypatch):
    def arrive(name):
        (tmp_path / "in.ndjson").write_bytes(ndjson([ldl(name, 100)]))
        load(workspace, [tmp_path / "in.ndjson"])

    def count(pattern):
        return len(list(workspace.table("records").glob(pattern)))

    monkeypatch.setattr(tidying, "_MANY_COMMITS", 0)
    monkeypatch.setitem(tidying._SHORT_LOG, "delta.logRetentionDuration", "interval 0 seconds")
    for name in "abcdefgh":
        arrive(name)
    compact(workspace)
    Records(workspace)._table.create_checkpoint()
    night(workspace, 2)
    with reading_lock(workspace):
        site("prune")
    assert (count("kind=fact/*"), count("_delta_log/*.json")) == (9, 9)
    site("prune")
    assert (count("kind=fact/*"), count("_delta_log/*.json")) == (1, 2)
    arrive("i")
    assert len(Records(workspace).read(Kind.FACT)) == 9
    assert len(history.read(workspace, "risk_scores", night(workspace, 1))) == 1


def test_pruning_waits_for_nobody_and_a_run_never_outlasts_its_entry(workspace, site):
    with run_lock(workspace):
        site("prune", code=4)
    workspace.settings_file.write_text("retention = {runs_days = 30}")
    assert "history_days" in site("prune", code=2).err

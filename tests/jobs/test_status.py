"""What a monitor learns of freshness and lag."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from command_line import Site
from resources import ldl, ndjson

from oncorisk.ingest.bulk.export import Selection
from oncorisk.ingest.bulk.state import State
from oncorisk.jobs import stream_report
from oncorisk.jobs.ingest import load
from oncorisk.jobs.stream import Loading
from oncorisk.jobs.stream_folder import FolderFeed
from oncorisk.warehouse.compaction import compact
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.sql import Run, Warehouse

SUMMARY = dict.fromkeys(("cohort", "patients", "simulated", "later_records", "dangling_records"), 0)
SUMMARY |= {"notes_tagged": 0, "statuses": {}, "monitoring": []}


@pytest.fixture
def status(workspace):
    return lambda *options, code=0: json.loads(
        Site(workspace.root)("status", "--json", *options, code=code).out
    )


def publish(workspace, *, hours_ago=0, days_old=0, **summary):
    now = datetime.now(UTC)
    finished, day = now - timedelta(hours=hours_ago), now.date() - timedelta(days=days_old)
    run = Run("run", day, finished, finished, Records(workspace).version or 0, summary=SUMMARY | summary)
    with Warehouse.open(workspace) as warehouse:
        warehouse.publish(run, [])


def test_a_workspace_that_has_published_nothing_is_stale(status):
    assert status("--check", code=3)["stale"] == status()["stale"] == ["Nothing has been published."]


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        ({"hours_ago": 29, "days_old": 2}, None),
        ({"hours_ago": 31}, "Nothing has been scored for 31 hours."),
        ({"hours_ago": 31, "rescored": datetime.now(UTC).isoformat()}, None),
        ({"days_old": 3}, "The worklist's data is 3 days old."),
    ],
)
def test_the_check_fails_when_the_run_or_its_data_is_old(workspace, status, run, reason):
    publish(workspace, **run)
    assert status("--check", code=3 if reason else 0)["stale"] == ([reason] if reason else [])


def test_records_wait_from_their_load_and_a_compaction_adds_none(workspace, status, tmp_path):
    def arrive(*names):
        (path := tmp_path / f"{names[0]}.ndjson").write_bytes(ndjson(ldl(name, 100) for name in names))
        load(workspace, [path])

    for name in "abcdefgh":
        arrive(name)
    publish(workspace)
    compact(workspace)
    facts = status()
    assert (facts["records_version"], facts["unscored_records"], facts["records"]["unscored"]) == (
        8,
        False,
        0,
    )
    between = datetime.now(UTC)
    assert datetime.fromisoformat(facts["records"]["loaded"]) < between
    arrive("i", "j")
    arrive("k")
    facts = status()
    assert (facts["unscored_records"], facts["records"]["unscored"]) == (True, 3)
    assert datetime.fromisoformat(facts["records"]["loaded"]) > between
    assert "Records not scored yet: 3" in Site(workspace.root)("status").out


def test_a_stream_is_seen_to_run_to_lag_to_stop_and_to_die(workspace, engines, status, tmp_path, monkeypatch):
    (folder := tmp_path / "landing").mkdir()
    (folder / "whole.json").write_text(json.dumps(ldl("a", 100)))
    (folder / "cut.json").write_text('{"resourceType": "Bundle", "entry": [')
    feed = FolderFeed(Loading(workspace, engines, "default"), folder)
    feed.attend()
    with stream_report.reporting(workspace, feed.key, feed.report, feed.measure):
        while not (streams := status()["streams"]):
            pass
        assert [(each["feed"], each["running"], each["behind"]) for each in streams] == [
            (str(folder), True, 1)
        ]
        assert streams[0]["caught_up"] < streams[0]["last_batch"]
        monkeypatch.setattr(stream_report, "_SILENT_TOO_LONG", timedelta())
        assert "not responding" in Site(workspace.root)("status").out
    assert ": stopped" in Site(workspace.root)("status").out


def test_a_pull_tells_how_far_it_has_loaded(workspace, status):
    (workspace.root / "pull/epic").mkdir(parents=True)
    yesterday = datetime.now(UTC) - timedelta(days=1)
    State(Selection("http://127.0.0.1/$export"), yesterday).save(workspace.root / "pull/epic/state.json")
    (pull,) = status()["pulls"]
    assert (pull["source"], pull["loaded_up_to"], pull["unfinished"]) == (
        "epic",
        yesterday.isoformat(),
        False,
    )

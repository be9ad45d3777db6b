import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from bulk_builders import Reply, connected, cut, downloads, ehr, held, pull, waits  # noqa: F401
from resources import cancer, ldl, patient

from oncorisk.core.errors import InputError, WorkspaceBusyError
from oncorisk.jobs import pull as job
from oncorisk.jobs import score
from oncorisk.warehouse.sql import Warehouse

# ruff: noqa: F811


@pytest.fixture
def site(workspace, ehr):
    ehr.chart(patient(), cancer(), *(ldl(f"ldl-{n}", 100) for n in range(50)))
    return connected(workspace, ehr)


def start(workspace):
    command = [Path(sys.executable).with_name("oncorisk"), "--workspace", workspace.root, "pull"]
    return subprocess.Popen(command)


def until(reached, process):
    while not reached() and process.poll() is None:
        time.sleep(0.002)


def test_after_kill_9_the_same_export_and_the_same_file_go_on(site, ehr):
    ehr.upset("file", None, None, cut(1000, hold=(release := threading.Event())))
    with start(site) as process:
        until(
            lambda: any(each.stat().st_size == 1000 for each in site.root.rglob("Observation*.part")), process
        )
        with pytest.raises(WorkspaceBusyError):
            pull(site)
        with pytest.raises(WorkspaceBusyError):
            job.erase_downloads(site)
        process.kill()
    release.set()
    assert {each.stat().st_mode & 0o077 for each in (site.root / "pull").rglob("*")} == {0}
    pull(site)
    assert len(ehr.seen("kickoff")) == 1
    assert [each.headers["Range"] for each in ehr.seen("file")] == [None, None, None, "bytes=1000-"]
    assert held(site).keys() == ehr.records.keys()
    assert (ehr.jobs, downloads(site)) == ({}, [])


def test_erased_downloads_are_fetched_again_from_the_same_export(site, ehr):
    ehr.upset("file", None, *[Reply(503)] * 4)
    with pytest.raises(InputError):
        pull(site)
    assert downloads(site)
    job.erase_downloads(site)
    assert downloads(site) == []
    pull(site)
    assert (len(ehr.seen("kickoff")), held(site).keys()) == (1, ehr.records.keys())


def test_scoring_follows_only_a_whole_export(site, ehr, engines):
    ehr.upset("file", None, None, Reply(404), Reply(404))
    with Warehouse.open(site) as warehouse:
        with pytest.raises(InputError, match="not whole"):
            job.pull_and_score(site, engines, job.Options(), score.Options())
        assert warehouse.latest_run() is None
        job.pull_and_score(site, engines, job.Options(), score.Options())
        assert set(warehouse.risk_scores().read_all()["patient_id"].to_pylist()) == {"p1"}

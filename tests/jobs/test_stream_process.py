"""The `stream` command as a process of its own, against the same records loaded from files."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from command_line import Site, without
from kafka_broker import PASSWORD, broker  # noqa: F401
from resources import deleted, ldl, ndjson
from stream_builders import lvef, published, treated

from oncorisk.core.records import Kind
from oncorisk.jobs.simulate import simulate
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.workspace import Workspace

pytestmark = [pytest.mark.services, pytest.mark.filterwarnings("ignore:(read|open)_text is deprecated")]
LAST_DAY = "2026-12-31"
FALLEN = lvef("fallen", 40, on=LAST_DAY)


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital") / "export"
    simulate(folder, patients=30, seed=5)
    lines = [line for path in sorted(folder.glob("*.ndjson")) for line in path.read_text().splitlines()]
    return [*map(json.loads, lines), *treated(), ldl("recent", 100, on=LAST_DAY)]


@pytest.fixture(scope="module")
def by_files(resources, tmp_path_factory, shared_engines):
    folder = tmp_path_factory.mktemp("files")
    (folder / "all.ndjson").write_bytes(ndjson([*resources, FALLEN]))
    site = Site(folder / "site")
    site("run", folder / "all.ndjson")
    return published(site)


@contextmanager
def streaming(site, *arguments, environment=None):
    log = site.folder.with_name("log")
    command = [sys.executable, "-c", "from oncorisk.jobs.cli import main; main()", "--workspace", site.folder]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "stream", *arguments],
            stderr=output,
            cwd=site.folder.parent,
            env=os.environ | (environment or {}),
            start_new_session=True,
        )

    def until(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)

    process.until, process.log = until, log
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def listening(pid):
    ours = {pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))}
    sockets = (each for each in psutil.net_connections() if each.pid in ours and each.status == "LISTEN")
    return {each.laddr.ip.removeprefix("::ffff:") for each in sockets}


def is_scored(site):
    status = json.loads(site("status", "--json").out)
    return status["run"] and not status["unscored_records"]


def is_listed(site):
    return any(
        (task["patient_id"], task["reason"]) == ("p1", "cardiotoxicity") for task in site.table("worklist")
    )


def test_a_folder_stream_gives_the_scores_of_files_and_stops_cleanly(site, tmp_path, resources, by_files):
    landing = tmp_path / "landing [1]"
    landing.mkdir()
    # With no rescan to speak of, only Spark can have noticed the files.
    with streaming(
        site, landing, "--score", environment={"ONCORISK_STREAM__RESCAN_SECONDS": "3600"}
    ) as stream:
        stream.until(lambda: "Watching" in stream.log.read_text())
        (landing / "most.tmp").write_bytes(ndjson(resources))
        (landing / "most.tmp").rename(landing / "most.ndjson")
        stream.until(lambda: is_scored(site))
        assert not is_listed(site)
        (landing / "echo.json").write_text(json.dumps(FALLEN))
        stream.until(lambda: is_listed(site))
        assert published(site) == by_files
        assert listening(stream.pid) == {"127.0.0.1"}
        stream.terminate()
        assert stream.wait(60) == 0, stream.log.read_text()
    assert "Patients rescored: 1." in stream.log.read_text()
    assert not list((site.folder / "scratch").iterdir())
    assert {path.name for path in tmp_path.iterdir()} == {"landing [1]", "log", "site"}


def test_kafka_gives_them_too_through_a_kill_and_a_broker_restart(site, broker, resources, by_files):  # noqa: F811
    def messages(some):
        return [(f"{each['resourceType']}/{each['id']}".encode(), json.dumps(each).encode()) for each in some]

    def stored():
        rows = Records(Workspace.open(site.folder)).read(Kind.FACT, ["file", "line", "part"]).to_pylist()
        return [(row["file"], row["line"]) for row in rows if row["part"] == 0]

    mistake = lvef("mistake", 20, on=LAST_DAY)
    broker.send("fhir", [*messages([*resources, mistake]), (None, b"poison"), (b"Observation/mistake", None)])
    environment = broker.environment | {"ONCORISK_KAFKA__BATCH_MESSAGES": "1500"}
    with streaming(site, "--kafka", "fhir", environment=environment) as stream:
        stream.until(stored)
    with streaming(site, "--kafka", "fhir", "--score", environment=broker.environment) as stream:
        stream.until(lambda: site.table("quarantine") and is_scored(site))
        broker.kill()
        broker.start()
        broker.send("fhir", messages([FALLEN]))
        stream.until(lambda: published(site) == by_files)
        os.killpg(stream.pid, signal.SIGTERM)  # as systemd does, to Spark as well
        assert stream.wait(60) == 0, stream.log.read_text()
    assert len(set(places := stored())) == len(places)
    assert len(site.table("quarantine")) == 1
    assert not [
        path for path in site.folder.rglob("*") if path.is_file() and b"so secret" in path.read_bytes()
    ]


def test_a_wrong_password_ends_the_stream_and_is_not_shown(site, broker):  # noqa: F811
    environment = broker.environment | {"ONCORISK_KAFKA__PASSWORD": f"{PASSWORD}!"}
    environment |= {"ONCORISK_LOG_FORMAT": "json"}
    with streaming(site, "--kafka", "fhir", environment=environment) as stream:
        assert stream.wait(180) == 2, stream.log.read_text()
    *_, error, last = map(json.loads, stream.log.read_text().splitlines())
    assert "SaslAuthenticationException" in error["message"]
    assert last["exit_code"] == 2
    assert "so secret" not in stream.log.read_text()


def test_new_partitions_are_found_and_dropped_messages_stop_the_stream(site, broker):  # noqa: F811
    from kafka import KafkaAdminClient, TopicPartition

    def send(name, partition):
        broker.send("labs", [(None, json.dumps(ldl(name, 100)).encode())], partition=partition)

    def stored():
        return sorted(Records(Workspace.open(site.folder)).read(Kind.FACT, ["id"])["id"].to_pylist())

    def reports():
        return json.loads(site("status", "--json").out)["streams"]

    send("a", 0)
    with streaming(site, "--kafka", "labs", environment=broker.environment) as stream:
        stream.until(stored)
    admin = KafkaAdminClient(bootstrap_servers=broker.open_address)
    admin.create_partitions({"labs": 4})
    send("b", 3)
    with streaming(site, "--kafka", "labs", environment=broker.environment) as stream:
        stream.until(lambda: stored() == ["a", "b"])
        stream.until(lambda: reports()[0]["behind"] == 0 and reports()[0]["last_batch"])
        assert [(each["feed"], each["running"]) for each in reports()] == [("kafka:labs", True)]
    send("dropped", 0)
    send("c", 0)
    admin.delete_records({TopicPartition("labs", 0): 2})
    admin.close()
    with streaming(site, "--kafka", "labs", environment=broker.environment) as stream:
        assert stream.wait(180) == 3, stream.log.read_text()
    assert "--rewind" in stream.log.read_text()
    assert not reports()[0]["running"]
    with streaming(site, "--kafka", "labs", "--rewind", environment=broker.environment) as stream:
        stream.until(lambda: stored() == ["a", "b", "b", "c"])


def test_ten_nights_equal_one_full_load(tmp_path, shared_engines, resources, monkeypatch):
    monkeypatch.setenv("ONCORISK_ENGINES__SHARD_ROWS", "3000")
    draw, nightly, once = random.Random(0), Site(tmp_path / "nightly"), Site(tmp_path / "once")
    waiting = draw.sample(resources, len(resources))
    people = [each for each in resources if each["resourceType"] == "Patient"]
    results = [each for each in resources if "valueQuantity" in each]
    (tmp_path / "nights").mkdir()
    for night in range(10):
        when = f"2030-01-{night + 1:02}T00:00:00Z"
        old, new = draw.sample(people, 2)
        link = {"type": "replaced-by", "other": {"reference": f"Patient/{new['id']}"}}
        changes = [
            old | {"link": [link]},
            draw.choice(people),  # undoes her merge, if she had one
            *(
                each | {"valueQuantity": each["valueQuantity"] | {"value": 50}}
                for each in draw.sample(results, 3)
            ),
            draw.choice(results) | {"subject": {"reference": f"Patient/{new['id']}"}},
            *(deleted(f"Observation/{each['id']}", when) for each in draw.sample(results, 3)),
        ]
        count = len(waiting) - 180 if night == 0 else 20
        arrived, waiting = waiting[:count], waiting[count:]
        dated = [each | {"meta": each.get("meta", {}) | {"lastUpdated": when}} for each in changes]
        undated = [
            each | {"meta": each.get("meta", {}) | {"lastUpdated": "2029-01-01T00:00:00Z"}}
            for each in arrived
        ]
        path = tmp_path / "nights" / f"{night}.ndjson"
        path.write_bytes(ndjson(undated + dated))
        told = nightly("run", path, "--as-of", LAST_DAY, "--accept-changes").err
        assert ("Building timelines" in told) == (night == 0)
    once("run", tmp_path / "nights", "--as-of", LAST_DAY)
    assert published(nightly) == published(once)
    for table in ("timeline", "unmapped_codes"):
        assert without(nightly.table(table)) == without(once.table(table))

"""A stream's turns, taken one at a time. `test_stream_process.py` runs the command itself."""

import gzip
import json
import os
import shutil
import threading
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from command_line import Site
from resources import cancer, deleted, ldl, ndjson, patient
from stream_builders import lvef, published, treated
from web_builders import postgres_server, postgres_url  # noqa: F401

from oncorisk.core.errors import UsageError
from oncorisk.core.records import Kind
from oncorisk.core.settings.stream import KafkaSettings
from oncorisk.core.storage import write_whole
from oncorisk.ingest import planning
from oncorisk.ingest.receipts import read_receipts
from oncorisk.ingest.rows import Delivery
from oncorisk.jobs.score import Options
from oncorisk.jobs.stream import Loading, Rescoring, _tidy
from oncorisk.jobs.stream_folder import FolderFeed
from oncorisk.jobs.stream_kafka import store
from oncorisk.jobs.stream_kafka_client import client_options, explain_failure
from oncorisk.jobs.stream_offsets import merge_receipts, stored_offsets
from oncorisk.warehouse import history
from oncorisk.warehouse.compaction import compact, compact_history
from oncorisk.warehouse.locks import between_runs, reading_lock, run_lock
from oncorisk.warehouse.records import Records


@pytest.fixture
def landing(tmp_path):
    (tmp_path / "landing").mkdir()
    return tmp_path / "landing"


@pytest.fixture
def turn(workspace, engines, landing):
    """Loads what has landed, and lists the id of every stored version of a fact."""
    feeds = []

    def turn(restart=False):
        if restart or not feeds:
            feeds.append(FolderFeed(Loading(workspace, engines, "default"), landing))
        feeds[-1].attend()
        return sorted(column(workspace, Kind.FACT, "id"))

    return turn


@pytest.fixture
def no_patience(monkeypatch):
    monkeypatch.setenv("ONCORISK_STREAM__PATIENCE_SECONDS", "0")


def column(workspace, kind, name):
    return Records(workspace).read(kind, [name])[name].to_pylist()


def results(*ids):
    return ndjson(ldl(id, 100) for id in ids)


def test_every_file_that_spark_would_miss_is_loaded_once(turn, landing, workspace, monkeypatch):
    (landing / "sub/deep").mkdir(parents=True)
    names = {"a": "_a.ndjson", "b": "sub/deep/b.ndjson", "c": "[ab].ndjson", "d": "old.ndjson", "e": "e.tmp"}
    for id, name in names.items():
        (landing / name).write_bytes(results(id))
    os.utime(landing / "old.ndjson", (0, 0))
    assert turn() == list("abcd")
    (landing / "e.tmp").rename(landing / "e.ndjson")
    (landing / "old.ndjson").write_bytes(results("f"))
    os.utime(landing / "old.ndjson", (0, 0))  # the same name, size and time
    assert turn() == list("abcdef")
    version = Records(workspace).version
    turn(restart=True)
    monkeypatch.setattr(planning, "survey", lambda _: pytest.fail("an unchanged file was hashed"))
    turn()
    assert Records(workspace).version == version


@pytest.mark.parametrize("range_bytes", [planning.RANGE_BYTES, 300])
def test_a_growing_file_gives_each_whole_line_once(turn, landing, workspace, monkeypatch, range_bytes):
    monkeypatch.setattr(planning, "RANGE_BYTES", range_bytes)
    content = results(*"abcde")
    for end in [*range(0, len(content), 173), len(content)]:
        (landing / "growing.ndjson").write_bytes(content[:end])
        assert turn() == list("abcde")[: content[:end].count(b"\n")]
    assert sorted(column(workspace, Kind.FACT, "line")) == [1, 2, 3, 4, 5]
    assert not column(workspace, Kind.QUARANTINE, "text")
    assert not any(column(workspace, Kind.RECEIPT, "text"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ndjson.gz", gzip.compress(results("a"))),
        ("a.json", json.dumps([ldl("a", 100)], indent=2).encode()),
    ],
    ids=["gzip", "document"],
)
def test_a_half_written_document_waits_for_its_end(turn, landing, workspace, name, content):
    (landing / name).write_bytes(content[:-30])
    turn()
    assert Records(workspace).version is None
    (landing / name).write_bytes(content)
    assert turn() == ["a"]


def test_a_file_that_is_never_finished_is_reported(no_patience, turn, landing, capsys):
    (landing / "cut.ndjson").write_bytes(results("a", "b")[:-30])
    assert turn() == ["a"]
    assert "cut short" in capsys.readouterr().err


def test_poison_and_a_refused_file_hold_back_nothing_else(turn, landing, workspace, capsys):
    (landing / "first.ndjson").write_bytes(ndjson([patient(name=[{"family": "Ash", "given": ["Ada"]}])]))
    turn()
    other = patient(name=[{"family": "Elm", "given": ["Zoe"]}], birthDate="1980-05-05")
    (landing / "clash.ndjson").write_bytes(ndjson([other, ldl("hers", 100)]))
    (landing / "poison.ndjson").write_bytes(results("a") + b"{not json}\n" + results("b"))
    assert turn() == ["a", "b"]
    assert column(workspace, Kind.QUARANTINE, "line") == [2]
    assert "clash.ndjson" in capsys.readouterr().err


def test_tables_load_when_they_have_come_to_rest(workspace, engines, turn, landing):
    (landing / "labs.csv").write_text("patient_id,date,loinc,value,unit\np1,2020-03-01,2089-1,100,mg/dL\n")
    assert not turn()
    workspace.settings_file.write_text("[stream]\nsettle_seconds = 0")
    FolderFeed(Loading(type(workspace).open(workspace.root), engines, "default"), landing).attend()
    assert column(workspace, Kind.FACT, "value") == [100]


def test_compaction_keeps_every_row_and_the_files_that_a_run_or_an_export_reads(turn, landing, workspace):
    def eight_more():
        for _ in range(8):
            number = len(list(landing.iterdir()))
            (landing / f"{number}.ndjson").write_bytes(results(f"o{number}"))
            loaded = turn()
        return loaded

    eight_more()
    pinned = Records(workspace).files(Kind.FACT)
    compact(workspace)
    for lock in (run_lock, reading_lock):
        eight_more()
        with lock(workspace):
            compact(workspace)
        assert all(file.path.exists() for file in pinned)
    loaded = eight_more()
    compact(workspace)
    assert not any(file.path.exists() for file in pinned)
    assert len(Records(workspace).files(Kind.FACT)) == 1
    assert turn(restart=True) == loaded


@pytest.mark.services
def test_spark_still_wakes_the_loader_after_the_hourly_tidying(workspace, engines, landing):
    feed, woken = FolderFeed(Loading(workspace, engines, "default"), landing), threading.Event()
    with feed.started(woken.set):
        (first,) = engines.private.glob("tmp*")
        _tidy(workspace, feed)
        assert not first.exists()
        (landing / "a.ndjson").write_bytes(results("a"))
        assert woken.wait(120)


def test_a_night_waits_for_a_rescoring(workspace):
    began = threading.Event()

    def night():
        with run_lock(workspace):
            began.set()

    with between_runs(workspace):
        threading.Thread(target=night).start()
        assert not began.wait(0.2)
    assert began.wait(10)


def test_rescoring_amends_the_live_run_as_a_night_would(workspace, engines, turn, landing, shared_engines):
    site, rescoring = Site(workspace.root), Rescoring(workspace, engines, Options())

    def arrive(*resources):
        (landing / f"{len(list(landing.iterdir()))}.ndjson").write_bytes(ndjson(resources))
        turn()
        rescoring.attend()
        return {task["patient_id"] for task in site.table("worklist") if task["reason"] == "cardiotoxicity"}

    assert not arrive(*[each for id in ("p1", "p2", "p3", "p4", "p5", "p6") for each in treated(id)])
    with run_lock(workspace):
        assert not arrive(lvef("fallen", 40))
    assert arrive(*treated("p7"), lvef("hers", 40, of="p7")) == {"p1", "p7"}
    assert json.loads(site("explain", "p7").out)["models"]["hfa_icos"]["reproduced"]
    assert json.loads(site("explain", "p2").out)["models"]["hfa_icos"]["reproduced"]
    assert arrive(lvef("fallen", 40, of="p2"), patient("p7", replaced_by="p3")) == {"p2", "p3"}
    assert len(site.table("runs")) == 1
    assert not json.loads(site("status", "--json").out)["unscored_records"]

    before = published(site)
    later = "2100-01-01T00:00:00Z"
    arrive(*[deleted(f"Condition/cancer-p{number}", later) for number in (1, 2, 4, 5)])
    assert published(site) == before  # the cohort's collapse fails a gate
    arrive(*[cancer(f"p{number}", on="2024-01-10", id=f"again-{number}") for number in (2, 4, 5)])
    streamed = published(site)
    assert streamed != before
    shutil.rmtree(workspace.table("timelines"))
    site("score")
    assert published(site) == streamed

    arrive(ldl("next-day", 100, on="2024-06-02"))
    assert {row["as_of"] for row in site.table("risk_scores")} == {"2024-06-02"}
    assert arrive(deleted("Observation/next-day", later), lvef("low", 40, of="p6")) == {"p2", "p3", "p6"}
    assert {row["as_of"] for row in site.table("risk_scores")} == {"2024-06-02"}


def test_a_rescoring_counts_a_task_as_new_only_once(workspace, engines, turn, landing, capsys):
    rescoring = Rescoring(workspace, engines, Options())
    for number, resources in enumerate([treated(), [lvef("fallen", 40)], [ldl("later", 100)]]):
        (landing / f"{number}.ndjson").write_bytes(ndjson(resources))
        turn()
        rescoring.attend()
    fall, unrelated = (line for line in capsys.readouterr().err.splitlines() if "rescored" in line)
    assert "Tasks: 1 new" in fall
    assert "Tasks: 0 new, 0 closed" in unrelated


def test_a_batch_of_messages_is_stored_with_its_offsets(workspace, engines, spark):
    values = [json.dumps(ldl("a", 100), indent=2).encode(), b"\xff poison", b"", None, None]
    keys = [None, None, None, b"Observation/a", b"a"]
    messages = [("fhir", 3, n, 1000 + n, *each) for n, each in enumerate(zip(keys, values, strict=True))]
    assert stored_offsets(workspace, "kafka/ours") is None
    store(
        Loading(workspace, engines, "default"),
        spark.parallelize(messages, 1),
        "kafka/ours",
        {"fhir": {"3": 5}},
    )
    assert stored_offsets(workspace, "kafka/ours") == {"fhir": {"3": 5}}
    assert stored_offsets(workspace, "kafka/other") is None
    facts = Records(workspace).read(Kind.FACT).sort_by("version_time").to_pylist()
    assert [(row["id"], row["line"], row["removed"]) for row in facts] == [("a", 0, False), ("a", 3, True)]
    assert sorted(column(workspace, Kind.QUARANTINE, "line")) == [1, 2, 4]
    assert set(column(workspace, Kind.QUARANTINE, "file")) == {"kafka:fhir/3"}


def test_old_receipts_are_added_up_but_not_across_a_night(workspace, engines, spark):
    for offset, name in enumerate("aaabaaa"):
        message = ("fhir", 0, offset, 1000, None, json.dumps(ldl(str(offset), 100)).encode())
        store(
            Loading(workspace, engines, "default"),
            spark.parallelize([message], 1),
            name,
            {"fhir": {"0": offset + 1}},
        )
    merge_receipts(workspace, "a", [2, 6])
    rows = Records(workspace).read(Kind.RECEIPT).sort_by("delivery")
    accepted = [receipt.counts["Observation"].accepted for receipt in read_receipts(rows)]
    assert list(zip(rows["id"].to_pylist(), rows["delivery"].to_pylist(), accepted, strict=True)) == [
        ("a", 2, 2),
        ("b", 4, 1),
        ("a", 6, 3),
        ("a", 7, 1),
    ]
    merge_receipts(workspace, "a", [0, 100])
    assert stored_offsets(workspace, "a") == {"fhir": {"0": 7}}


@pytest.mark.parametrize(("stored", "expected"), [(None, 0), ("ab12-0", 10), ("ab12-1", 20)])
def test_the_offsets_in_an_earlier_version_s_checkpoint_are_taken_over(workspace, stored, expected):
    files = {"id": "ab12", "checkpoint/sources/0/0": '\0v1\n{"fhir":{"0":0}}'}
    files |= {
        f"checkpoint/offsets/{n}": f'v1\n{{"conf":{{}}}}\n{{"fhir":{{"0":{n + 1}0}}}}' for n in range(2)
    }
    for name, text in files.items():
        write_whole(workspace.root / "kafka/ours" / name, text)
    if stored:
        with (records := Records(workspace)).appending() as appender:
            receipt = Delivery("default", 1, datetime.now(UTC)).stamp(
                pa.table({"id": [stored]}), kind="receipt"
            )
            records.commit(appender.write([receipt]))
    assert stored_offsets(workspace, "kafka/ours") == {"fhir": {"0": expected}}


def test_a_failure_of_kafka_s_is_named_without_its_text():
    error = explain_failure("org.apache.kafka.common.errors.RecordDeserializationException: Jane Doe")
    assert (error.exit_code, "RecordDeserialization" in str(error), "Jane" in str(error)) == (1, True, False)
    assert explain_failure("KeyError: 'Jane Doe'") is None


def test_kafka_is_encrypted_by_default_and_a_missing_secret_is_named(tmp_path):
    assert client_options(KafkaSettings(servers="broker:9093"))["kafka.security.protocol"] == "SSL"
    with pytest.raises(UsageError, match="absent"):
        client_options(KafkaSettings(servers="broker:9093", user="me", password_file=tmp_path / "absent"))


def test_a_stream_needs_one_place_to_read(site, tmp_path):
    site("stream", code=2)
    assert "no folder" in site("stream", tmp_path / "absent", code=2).err
    assert "kafka.servers" in site("stream", "--kafka", "fhir", code=2).err


def test_a_growing_history_is_merged_and_keeps_its_rows(workspace, monkeypatch):
    monkeypatch.setattr("oncorisk.warehouse.compaction._HISTORY_FILES", 3)
    for number in range(7):
        history.append(workspace, "tasks", [pa.table({"run_id": ["live"], "patient_id": [str(number)]})])
        compact_history(workspace, "live")
    assert sorted(history.read(workspace, "tasks", "live")["patient_id"].to_pylist()) == list("0123456")
    assert len(list(workspace.table("history").rglob("*.parquet"))) < 7


@pytest.mark.services
def test_rescoring_works_on_postgresql(postgres_url, monkeypatch, request):  # noqa: F811
    monkeypatch.setenv("ONCORISK_WAREHOUSE__URL", postgres_url)
    names = ("workspace", "engines", "turn", "landing", "shared_engines")
    test_rescoring_amends_the_live_run_as_a_night_would(*map(request.getfixturevalue, names))
    assert not (request.getfixturevalue("workspace").root / "warehouse.db").exists()

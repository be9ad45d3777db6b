from datetime import date

import pyarrow as pa
import pytest
import sqlalchemy as sa
from web_builders import fact, night, person, run_of, score, task, workspace_with, write_shard

from oncorisk.core.schemas import RISK_SCORES, TIMELINE
from oncorisk.warehouse.sql import Warehouse, tables
from oncorisk.warehouse.sql.facts import FACTS, pack_facts, unpack_facts


def risks(warehouse):
    return [(row["patient_id"], row["risk"]) for row in warehouse.risk_scores().read_all().to_pylist()]


def listed(warehouse):
    return warehouse.worklist().read_all()["patient_id"].to_pylist()


def test_scores_come_back_as_they_were_published(warehouse):
    rows = [score("b", 0.25, explanation='{"notes": ["é"]}'), score("a", None, status="deceased")]
    run = night(warehouse, "2024-03-01", [person("b"), person("a")], scores=rows, summary={"cohort": 2}).live
    expected = [row | {"run_id": run.run_id, "as_of": run.as_of} for row in rows]
    assert warehouse.risk_scores().read_all() == pa.Table.from_pylist(expected, RISK_SCORES)
    assert warehouse.latest_run() == run


def test_an_empty_warehouse_and_an_empty_run_have_no_rows(warehouse):
    assert (warehouse.latest_run(), risks(warehouse), listed(warehouse)) == (None, [], [])
    assert night(warehouse, "2024-03-01", []).published
    assert (risks(warehouse), listed(warehouse)) == ([], [])


def test_readers_see_the_old_run_until_the_new_one_is_whole(warehouse, tmp_path):
    night(warehouse, "2024-03-01", [person("a")], [task("a")], [score("a", 0.1)])

    def shards():
        for name in "ab":
            yield write_shard(tmp_path, [person(name)], [task(name)], [score(name, 0.2)])
            assert (risks(warehouse), listed(warehouse)) == ([("a", 0.1)], ["a"])

    with warehouse.reading() as slow_reader:
        query = sa.text("SELECT risk FROM risk_scores")
        assert slow_reader.scalars(query).all() == [0.1]
        warehouse.publish(run_of("2024-03-02"), shards())
        assert slow_reader.scalars(query).all() == [0.1]
    assert risks(warehouse) == [("a", 0.2), ("b", 0.2)]


def test_a_run_that_dies_while_loading_leaves_no_trace_in_the_next(warehouse, tmp_path):
    night(warehouse, "2024-03-01", [person("a")], scores=[score("a", 0.1)])
    shard = write_shard(tmp_path, [person("b")], [task("b")], [score("b")])
    with pytest.raises(FileNotFoundError):
        warehouse.publish(run_of("2024-03-02"), [shard, tmp_path / "lost"])
    assert (risks(warehouse), len(warehouse.runs())) == ([("a", 0.1)], 1)

    assert night(warehouse, "2024-03-02", [person("b")], [task("b")], [score("b", 0.3)]).new_tasks == 1
    with warehouse.reading() as connection:
        assert connection.scalars(sa.select(tables.scores.c.risk)).all() == [0.3]


def test_a_back_dated_run_is_recorded_and_leaves_the_worklist_alone(warehouse):
    night(warehouse, "2024-03-01", [person("a")], [task("a")])
    result = night(warehouse, "2020-01-01", [person("b")], [task("b")])
    assert (result.published, result.live.as_of, listed(warehouse)) == (False, date(2024, 3, 1), ["a"])
    assert [run.published for run in warehouse.runs()] == [False, True]


def test_new_and_overdue_tasks_come_first_but_never_before_priority_one(warehouse):
    old = [
        task("waiting", urgency=0.1),
        task("waiting, riskier", urgency=0.9),
        task("overdue", "survivorship_review", priority=4, due=date(2023, 1, 1)),
        task("failing", "cardiotoxicity", priority=1),
    ]
    tonight = [*old, task("new", "cardiac_risk", priority=3)]
    people = [person(each["patient_id"]) for each in tonight]
    night(warehouse, "2024-03-01", people, old)
    for _ in range(2):  # a second run on one date changes nothing
        night(warehouse, "2024-03-02", people, tonight)
        assert listed(warehouse) == ["failing", "new", "overdue", "waiting, riskier", "waiting"]


def test_many_patients_in_any_order_keep_their_own_rows(warehouse):
    ids = [f"p{number}" for number in range(230)]
    scores = [score(each, int(each[1:]) / 1000) for each in reversed(ids)]
    result = night(warehouse, "2024-03-01", map(person, ids), map(task, ids[::2]), scores)
    assert (result.patients, result.open_tasks) == (230, 115)
    assert risks(warehouse) == [(each, int(each[1:]) / 1000) for each in ids]


def test_a_nul_in_a_name_does_not_stop_the_night(warehouse):
    night(warehouse, "2024-03-01", [person("a", name="A\0B")], [task("a")])
    assert warehouse.worklist().read_all()["name"].to_pylist() == ["A\ufffdB"]


def test_packed_facts_hold_her_rows_and_no_byte_of_the_next_patient():
    rows = [fact("a", "lvef", "2020-01-01", 55.0, text="x"), fact("b", "grade", "2021-01-01", text="secret")]
    timeline = pa.Table.from_pylist([*rows, rows[1] | {"source": "other"}] + [rows[1]] * 40, TIMELINE)
    packed = pack_facts(timeline)["packed"].to_pylist()
    first = unpack_facts(packed[0])
    assert [unpack_facts(each).num_rows for each in packed] == [1, 1, 1, 40]
    assert first.to_pylist() == timeline.select(FACTS.names)[:1].to_pylist()
    assert b"secret" not in first.serialize().to_pybytes()


@pytest.mark.services
def test_postgres_gives_the_same_rows_as_sqlite(tmp_path, postgres_url):
    ids = ["b", "B", "a", "é", "_", "10", "9"]
    shard = write_shard(tmp_path, map(person, ids), map(task, ids), [score(each, 1 / 3) for each in ids])
    run, found = run_of("2024-03-01", models={"cardiac": "v1"}), []
    for name, settings in [("sqlite", ""), ("postgres", f'warehouse.url = "{postgres_url}"')]:
        with Warehouse.open(workspace_with(tmp_path / name, settings)) as warehouse:
            warehouse.publish(run, [shard])
            found.append(
                (warehouse.risk_scores().read_all(), warehouse.worklist().read_all(), warehouse.runs())
            )
    assert found[0] == found[1]
    assert found[0][1].num_rows == len(ids)


@pytest.mark.parametrize("day", ["2024-05-01", "2024-06-02"])
def test_a_run_whose_history_cannot_be_written_is_not_listed(warehouse, tmp_path, day):
    def fail():
        raise OSError("full")

    night(warehouse, "2024-06-01", [person("a")], scores=[score("a", 0.1)])
    with pytest.raises(OSError, match="full"):
        warehouse.publish(
            run_of(day), [write_shard(tmp_path, [person("a")], scores=[score("a", 0.9)])], ready=fail
        )
    assert (risks(warehouse), len(warehouse.runs())) == ([("a", 0.1)], 1)

import json

import pytest
from bulk_builders import Reply, connected, ehr, outcome, waits  # noqa: F401
from fhir.resources.R4B.bundle import Bundle
from typer.testing import CliRunner
from web_builders import night, person, score

from oncorisk.core.errors import InputError, UsageError, WorkspaceBusyError
from oncorisk.jobs.cli import app
from oncorisk.jobs.push import push
from oncorisk.warehouse.sql import Warehouse, audit

# ruff: noqa: F811


@pytest.fixture
def site(workspace, ehr):
    return connected(workspace, ehr, "push", batch_size=2)


def publish(site, day, people, scores, **run):
    with Warehouse.open(site) as opened:
        night(opened, day, people, scores=scores, **run)


def three_patients(site, day="2025-01-01", risk=0.1):
    publish(site, day, [person(each) for each in "abc"], [score(each, risk) for each in "abc"])


def risks(ehr):
    return {
        (each["subject"]["reference"], each["method"]["coding"][0]["code"]): [
            one["probabilityDecimal"] for one in each.get("prediction", [])
        ]
        for each in ehr.stored.values()
    }


def test_each_night_replaces_the_last_and_a_repeat_adds_nothing(site, ehr):
    three_patients(site)
    push(site)
    first = dict(ehr.stored)
    CliRunner().invoke(app, ["--workspace", str(site.root), "push"], catch_exceptions=False)
    assert ehr.stored == first
    assert [len(Bundle.model_validate_json(each.body).entry) for each in ehr.seen("batch")] == [2, 1, 2, 1]
    scores = [score("b", 0.2), score("b", 0.3, outcome="mi"), score("c", None, status="deceased")]
    publish(site, "2025-01-02", [person("b"), person("c")], scores)
    push(site)
    assert risks(ehr) == {
        ("Patient/a", "cardiac"): [10],
        ("Patient/b", "cardiac"): [20, 30],
        ("Patient/c", "cardiac"): [],
    }


def test_a_batch_that_is_answered_elsewhere_is_not_sent_twice(site, ehr):
    publish(site, "2025-01-01", [person("a")], [score("a")])
    stored = Reply(200, {"entry": [{"response": {"status": "201 Created"}}]})
    ehr.upset("batch", Reply(303, headers={"Location": "/answer"}), stored)
    push(site)
    assert [(each.method, bool(each.body)) for each in ehr.seen("batch")] == [("POST", True), ("GET", False)]


def test_a_refused_entry_is_reported_and_a_postponed_one_repeated(site, ehr, capsys):
    three_patients(site)
    ehr.upset("batch", Reply(429), lambda _: ehr.tokens.clear())
    ehr.upset("entry", Reply(422, outcome("invalid")), Reply(429, outcome("throttled")))
    with pytest.raises(InputError, match="refused 1 of them"):
        push(site)
    out, err = capsys.readouterr()
    whose = {"source": "default", "patient_id": "a", "model": "cardiac"}
    assert json.loads(out) == whose | {"status": 422, "reason": "Something about Jane Doe"}
    assert "Jane" not in err
    assert {subject for subject, _ in risks(ehr)} == {"Patient/b", "Patient/c"}


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (Reply(413), "batch_size"),
        (Reply(200, b"<html>"), "one entry"),
        (Reply(200, {"entry": [{}]}), "one entry"),
    ],
)
def test_a_push_that_stops_is_audited_as_far_as_it_got(site, ehr, reply, problem):
    publish(site, "2025-01-01", [person(each) for each in "abcd"], [score(each) for each in "abcd"])
    ehr.upset("batch", None, reply)
    with pytest.raises(InputError, match=problem):
        push(site)
    with Warehouse.open(site) as opened, opened.reading() as connection:
        ended, began = audit.search(connection, action="push", limit=5)
    assert ehr.url in began.detail
    assert ended.detail.endswith("2 stored, 0 refused, 0 withheld")


def test_what_comes_from_simulated_data_is_sent_only_on_request(site, ehr):
    scores = [score("real", synthetic_model=True), score("real", model="ezaz"), score("17", model="ezaz")]
    publish(site, "2025-01-01", [person("real"), person("17", simulated=True)], scores)
    push(site)
    assert list(risks(ehr)) == [("Patient/real", "ezaz")]
    push(site, allow_synthetic=True)
    marked = [each for each in ehr.stored.values() if "HTEST" in json.dumps(each.get("meta"))]
    assert len(ehr.stored) == 3
    assert "cardiac" in [each["method"]["coding"][0]["code"] for each in marked]
    publish(site, "2025-01-02", [person("real")], scores[1:2], synthetic=True)
    with pytest.raises(InputError, match="Nothing was sent"):
        push(site)


def test_only_one_sources_ids_go_to_a_server(site, ehr):
    with pytest.raises(UsageError, match="no scores"):
        push(site)
    publish(
        site,
        "2025-01-01",
        [person("a"), person("a", source="east")],
        [score("a"), score("a", 0.5, source="east")],
    )
    with pytest.raises(UsageError, match="default, east"):
        push(site)
    push(site, source="east")
    assert list(risks(ehr).values()) == [[50]]


def test_two_runs_are_never_mixed(site, ehr, monkeypatch):
    monkeypatch.setattr("oncorisk.jobs.push._PATIENTS_AT_ONCE", 1)
    publish(site, "2025-01-01", [person(each) for each in "abcd"], [score(each) for each in "abcd"])
    ehr.upset("batch", lambda _: three_patients(site, "2025-01-02", 0.9))
    with pytest.raises(WorkspaceBusyError, match="newer run"):
        push(site)
    assert list(risks(ehr).values()) == [[10], [10]]

"""What is asked for, night after night, and what is kept."""

import pytest
from bulk_builders import Reply, connected, downloads, held, outcome, patients_named, pull
from resources import cancer, ldl, patient

from oncorisk.core.errors import InputError, UsageError
from oncorisk.core.records import Kind
from oncorisk.warehouse.records import Records


def sinces(ehr):
    return [each.query.get("_since", [None])[0] for each in ehr.seen("kickoff")]


def test_a_second_night_brings_only_corrections_and_deletes(site, ehr):
    pull(site)
    assert held(site).keys() == ehr.records.keys()
    ehr.chart(ldl("ldl-0", 190))
    ehr.remove("Observation/ldl-1")
    pull(site)
    assert held(site).keys() == ehr.records.keys()
    assert held(site)["Observation/ldl-0"] == 190
    assert sinces(ehr) == [None, "2024-01-01T23:00:00Z"]  # the first export's time, less an hour
    assert (ehr.jobs, downloads(site)) == ({}, [])


def test_a_night_without_changes_still_moves_on(site, ehr):
    for _ in range(3):
        pull(site)
    assert sinces(ehr)[1:] == ["2024-01-01T23:00:00Z", "2024-01-02T23:00:00Z"]


def test_a_server_that_ignores_since_can_change_a_value_and_change_it_back(site, ehr):
    for value in (100, 190, 100):
        ehr.chart(*(each for each, _ in ehr.records.values()), ldl("ldl-0", value))
        pull(site)
        assert held(site)["Observation/ldl-0"] == value


def test_a_partial_success_is_stored_and_asked_for_again(site, ehr, capsys):
    pull(site)
    ehr.chart(ldl("new", 1))
    ehr.messages = [outcome("too-costly")]
    with pytest.raises(InputError, match="1 too-costly") as error:
        pull(site)
    assert "Jane" not in str(error.value) + capsys.readouterr().err
    assert "Observation/new" in held(site)
    assert (ehr.jobs, downloads(site)) == ({}, [])
    pull(site, accept=True, server_messages=True)
    assert "Jane" in capsys.readouterr().err
    pull(site, accept=True)
    assert sinces(ehr)[1] == sinces(ehr)[2] < sinces(ehr)[3]


@pytest.mark.parametrize("section", ["error", "outcome"])
@pytest.mark.parametrize("severity", ["information", "warning", "fatal"])
def test_only_errors_among_the_messages_count(site, ehr, section, severity):
    ehr.messages = [outcome("processing", severity)]
    ehr.upset("status", lambda reply: Reply(200, reply.body | {"error": []} | {section: reply.body["error"]}))
    if severity == "fatal":
        with pytest.raises(InputError, match="not whole"):
            pull(site)
    else:
        pull(site)
    pull(site, accept=True)
    assert (sinces(ehr)[1] is None) == (severity == "fatal")


def test_since_stays_and_the_download_is_kept_when_nothing_is_committed(site, ehr):
    ehr.chart(patient(name=[{"family": "Doe", "given": ["Jane"]}]))
    pull(site)
    ehr.chart(patient(birthDate="1990-05-05", name=[{"family": "Roe", "given": ["Ann"]}]))
    with pytest.raises(InputError, match="birth date"):
        pull(site)
    fetched = len(ehr.seen("file"))
    pull(site, accept=True)
    assert (len(ehr.seen("kickoff")), len(ehr.seen("file"))) == (2, fetched)
    assert (ehr.jobs, downloads(site)) == ({}, [])


def test_other_types_or_another_source_start_from_the_beginning(site, ehr):
    pull(connected(site, ehr, types=["Condition"], type_filters=["Condition?code=a,b&category=c"]))
    assert held(site).keys() == {"Patient/p1", "Condition/cancer-p1"}
    assert ehr.seen("kickoff")[0].query["_typeFilter"] == ["Condition?code=a,b&category=c"]
    assert ehr.seen("kickoff")[0].target.endswith("a%2Cb%26category%3Dc&_type=Condition,Patient")
    pull(connected(site, ehr))
    pull(connected(site, ehr), source="../east")
    pull(connected(site, ehr), full=True)
    assert sinces(ehr) == [None] * 4
    assert len(list(site.root.glob("pull/*/state.json"))) == 2


def test_a_snapshot_is_taken_only_of_a_whole_export(site, ehr):
    ehr.messages = [outcome("incomplete")]
    pull(site, source="east", snapshot=True, accept=True)
    assert not len(Records(site).read(Kind.SNAPSHOT))
    ehr.messages = []
    pull(site, source="east", snapshot=True)
    assert len(Records(site).read(Kind.SNAPSHOT)) == 3
    assert sinces(ehr) == [None, None]
    with pytest.raises(UsageError, match="--source"):
        pull(site, snapshot=True)


@pytest.fixture
def group(site, ehr):
    """After the first night of a group that a long-standing patient then joins."""
    ehr.chart(patient("joins-later"), cancer("joins-later"), patient("never-joins"))
    ehr.members = {"p1"}
    pull(grouped := connected(site, ehr, group="breast"))
    ehr.members.add("joins-later")
    return grouped


def histories(ehr):
    return [patients_named(each) for each in ehr.seen("kickoff") if each.method == "POST"]


def test_a_new_member_comes_with_her_history_once(group, ehr):
    pull(group)
    pull(group)
    assert held(group).keys() == ehr.records.keys() - {"Patient/never-joins"}
    assert histories(ehr) == [["Patient/joins-later"]]
    assert all(b"joins-later" not in each.read_bytes() for each in group.root.glob("pull/*/*"))


def test_a_member_who_returns_brings_what_happened_while_she_was_away(group, ehr):
    ehr.members.remove("p1")
    ehr.chart(ldl("while-away", 1))
    pull(group)
    ehr.members.add("p1")
    pull(group)
    assert "Observation/while-away" in held(group)


def test_a_server_that_cannot_export_chosen_patients_exports_the_group(group, ehr):
    ehr.upset("kickoff", None, Reply(400, outcome("not-supported")))
    pull(group)
    assert "Condition/cancer-joins-later" in held(group)


def test_a_failed_history_holds_up_no_changes_and_is_made_up_for(group, ehr):
    ehr.chart(ldl("tonight", 1))
    ehr.upset("status", None, Reply(500, outcome("processing")))
    with pytest.raises(InputError, match="may lack their history"):
        pull(group)
    assert "Observation/tonight" in held(group)
    pull(group)
    assert "Condition/cancer-joins-later" in held(group)


@pytest.mark.parametrize("step", ["kickoff", "status", "file"])
@pytest.mark.parametrize("after", [0, 1, 2])
@pytest.mark.parametrize("expires", [False, True])
def test_an_outage_at_any_step_of_a_group_is_made_up_for(group, ehr, step, after, expires):
    ehr.chart(ldl("tonight", 1))
    ehr.upset(step, *[None] * after, *[Reply(503)] * 4)
    with pytest.raises(InputError, match="503"):
        pull(group)
    if expires:
        ehr.jobs.clear()
    pull(group)
    assert held(group).keys() == ehr.records.keys() - {"Patient/never-joins"}
    assert (ehr.jobs, downloads(group)) == ({}, [])

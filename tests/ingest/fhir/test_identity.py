import json
from datetime import UTC, datetime

import pytest
from fhir_builders import bundle, document, pretty, reason, row, rows
from resources import cancer, coded, deleted, ldl, patient, resolved, resource, rows_of

from oncorisk.core.records import SIMULATED_TAG
from oncorisk.ingest.fhir import decode_bytes
from oncorisk.ingest.fhir.resources import DOMAINS

SSN = {"system": "http://hl7.org/fhir/sid/us-ssn", "value": "999788817"}


def demographics(**fields):
    return json.loads(row(patient(**fields))["detail"])


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ({"reference": "Patient/p1"}, "p1"),
        ({"reference": "https://ehr.example/R4/Patient/p1"}, "p1"),
        ({"reference": "https://ehr.example/R4/Patient/p1/_history/3"}, "p1"),
        ({"reference": "p1"}, "p1"),
        ({"reference": "Patient/" + "e.-" * 44}, "e.-" * 44),
        ({"reference": "urn:uuid:5a"}, "urn:uuid:5a"),
        ({"reference": "Patient?identifier=http://h.example/mrn%7C77"}, "identifier=http://h.example/mrn|77"),
        ({"identifier": {"system": "mrn", "value": "77"}}, "identifier=mrn|77"),
        ({"reference": "#her"}, "identifier=mrn|77"),
    ],
)
def test_each_form_of_reference(subject, expected):
    her = patient("her", identifier=[{"system": "mrn", "value": "77"}])
    assert row(ldl("o", 1) | {"subject": subject, "contained": [her]})["subject"] == expected


def test_an_id_names_nothing_of_another_type():
    practice = {"reference": "Organization/1"}
    her = demographics(generalPractitioner=[practice], managingOrganization=practice)
    assert (her.get("clinician_reference"), her["site"]) == (None, "1")
    assert row(document("n", {"url": "https://scans.example/files/1"}))["target"] is None
    dose = resource("MedicationAdministration", "m", of="p1", medicationCodeableConcept={"text": "a"})
    contexts = [
        row(dose | {"context": {"reference": f"{kind}/1"}}) for kind in ("EpisodeOfCare", "Encounter")
    ]
    assert [each["encounter"] for each in contexts] == [None, "1"]


def test_a_record_whose_meaning_an_extension_may_reverse_is_quarantined():
    modifiers = [{"url": "https://ehr.example/not-done", "valueBoolean": True}]
    for record in (
        ldl("o", 1, modifierExtension=modifiers),
        bundle(ldl("o", 1, modifierExtension=modifiers)),
    ):
        assert reason(record) == "it has a modifierExtension, which may change its meaning"
    assert [row(ldl("o", 1, modifierExtension=none))["value"] for none in ([], None)] == [1, 1]


def test_a_patch_is_quarantined_and_the_record_that_one_made_is_loaded():
    request = {"method": "PATCH", "url": "Observation/o"}
    patch = {"resourceType": "Parameters", "parameter": [{"name": "operation"}]}
    assert "patch" in reason(bundle({"request": request, "resource": patch}, type="transaction"))
    assert row(bundle({"request": request, "resource": ldl("o", 2)}, type="history"))["value"] == 2


def test_a_record_about_a_group_is_nobodys():
    found = row(ldl("o", 1, of="Group/ward"))
    assert (found["kind"], found["subject"], found["removed"]) == ("fact", None, True)


def test_a_full_url_names_its_entry_inside_the_bundle_and_later():
    result, her = rows(
        bundle(ldl("o", 1, of="urn:uuid:5a"), {"fullUrl": "urn:uuid:5a", "resource": patient()})
    )
    assert (result["subject"], her["aliases"]) == ("p1", ["urn:uuid:5a"])


def test_entries_to_be_created_get_the_same_ids_each_time():
    posted = bundle(
        {"fullUrl": "urn:uuid:5a", "resource": patient(None)}, ldl(None, 1, of="urn:uuid:5a"), ldl(None, 2)
    )
    ids = [each["id"] for each in rows(posted)]
    assert ids[0] == rows(posted)[1]["subject"] == "5a"
    assert len(set(ids)) == 3
    assert ids == [each["id"] for each in decode_bytes(json.dumps(posted).encode(), delivery=2).to_pylist()]


@pytest.mark.parametrize("name", DOMAINS)
def test_a_delete_lands_beside_what_it_deletes(name):
    live = resource(
        name, "x", of="p1", patient={"reference": "Patient/p1"}, medicationCodeableConcept={"text": "a"}
    )
    record, delete = rows(live, deleted(f"{name}/x", "2021-01-01T00:00:00Z"))
    assert all(record[column] == delete[column] for column in ("kind", "domain", "type", "id"))
    assert (delete["removed"], delete["version_time"]) == (True, datetime(2021, 1, 1, tzinfo=UTC))


def test_a_delete_by_search_is_quarantined():
    assert "by search" in reason(deleted("Observation?code=123", "2021-01-01T00:00:00Z"))


def test_a_history_lists_its_newest_version_first():
    assert row(bundle(ldl("o", 2), ldl("o", 1), type="history"))["value"] == 2


@pytest.mark.parametrize(
    "updated", ["2021-01-01T01:00:00+01:00", "2021-01-01T00:00:00.0000000Z", "2021-01-01"]
)
def test_the_version_time_is_an_instant(updated):
    assert row(ldl("o", 1, updated=updated))["version_time"] == datetime(2021, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(("version", "number"), [("10", 10), ("W/a", 0), ("9" * 30, 0), (None, 0)])
def test_only_a_numeric_version_id_counts(version, number):
    assert row(ldl("o", 1, meta={"versionId": version}))["version_number"] == number


def test_a_bad_entry_is_quarantined_at_its_own_line_and_the_rest_loads():
    document = pretty(bundle(ldl("a", 1), ldl("b", "high"), {"fullUrl": 7}, bundle(ldl("c", 3))))
    found = decode_bytes(document).to_pylist()
    assert [each["id"] for each in found if each["kind"] == "fact"] == ["a", "c"]
    (line,) = (
        each["line"] for each in found if (each["kind"], each["type"]) == ("quarantine", "Observation")
    )
    assert document.splitlines()[line + 1].strip() == b'"id": "b",'
    assert len(found) == 4


def test_what_a_navigator_needs_of_a_patient():
    race = {
        "url": "http://x/us-core-race",
        "extension": [{"url": "ombCategory", "valueCoding": {"display": "Asian"}}],
    }
    assert demographics(
        name=[{"use": "maiden", "family": "Ash"}, {"family": "Roe", "given": ["Jane", None]}],
        identifier=[{"value": "uuid"}, {"type": coded("v2", "MR"), "value": "77"}],
        telecom=[
            {"system": "email", "value": "j@x"},
            {"system": "phone"},
            {"system": "phone", "value": "555-0100"},
        ],
        communication=[{"language": {"text": "English"}}, {"language": {"text": "Tamil"}, "preferred": True}],
        generalPractitioner=[{"reference": "Practitioner/dr", "display": "Dr Oak"}],
        extension=[race],
        deceasedBoolean=True,
        replaced_by="p2",
        meta={"tag": [{"system": SIMULATED_TAG}]},
    ) == {
        **{"name": "Jane Roe", "mrn": "77", "phone": "555-0100", "language": "Tamil", "race": "Asian"},
        **{"sex": "female", "born": "1960-01-01", "deceased": True, "replaced_by": ["p2"], "simulated": True},
        **{"clinician": "Dr Oak", "clinician_reference": "Practitioner/dr"},
    }


@pytest.mark.parametrize(
    "ssn",
    [
        SSN | {"use": "usual"},
        {"system": "urn:oid:2.16.840.1.113883.4.1", "value": "999788817"},
        {"type": coded("v2", "SS"), "value": "999788817"},
        {"type": coded("v2", "MR"), "value": "999-78-8817"},
    ],
)
def test_a_social_security_number_is_never_stored(ssn):
    found = rows(patient(identifier=[ssn]), ldl("o", 1) | {"subject": {"identifier": ssn}})
    assert len(found) == 2
    assert "8817" not in str([each | {"version_time": None} for each in found])


def test_sex_at_birth_outranks_gender():
    assert (
        demographics(gender="male", extension=[{"url": "http://x/us-core-birthsex", "valueCode": "F"}])["sex"]
        == "female"
    )


def test_an_unreal_birth_date_is_quarantined():
    assert reason(patient(birthDate="1960-02-30")) == "its date of birth is not a real ISO 8601 date"


def test_a_search_with_no_system_finds_her():
    her, result = rows(
        patient(identifier=[{"system": "s", "value": "2"}]), ldl("o", 1, of="Patient?identifier=2")
    )
    assert result["subject"] in her["aliases"]


def test_an_undated_delete_beats_its_own_delivery_but_not_the_next():
    delete = bundle({"request": {"method": "DELETE", "url": "Observation/o"}}, type="transaction")
    night = [patient(), cancer(), delete, ldl("o", 100)]
    assert rows_of(resolved(night), "ldl", "value") == []
    assert rows_of(resolved(night, [ldl("o", 120)]), "ldl", "value") == [120]

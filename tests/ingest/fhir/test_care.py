import pytest
from fhir_builders import codes, reason, row, rows
from resources import SNOMED, cancer, coded, patient, resolved, resource, rows_of

DOXORUBICIN = {"medicationCodeableConcept": coded("http://www.nlm.nih.gov/research/umls/rxnorm", "3639")}
DOSE = {"value": 60, "unit": "mg/m2"}
DOSAGE = [{"doseAndRate": [{"doseQuantity": DOSE}]}]


@pytest.mark.parametrize(
    ("kind", "fields", "mode"),
    [
        ("MedicationRequest", {"authoredOn": "2020-05-01", "dosageInstruction": DOSAGE}, "ordered"),
        (
            "MedicationAdministration",
            {"effectivePeriod": {"start": "2020-05-01"}, "dosage": {"dose": DOSE}},
            "done",
        ),
        ("MedicationStatement", {"dateAsserted": "2020-05-01", "dosage": DOSAGE}, "reported"),
        ("MedicationDispense", {"whenHandedOver": "2020-05-01", "dosageInstruction": DOSAGE}, "reported"),
    ],
)
def test_each_way_that_a_drug_is_charted(kind, fields, mode):
    found = row(resource(kind, "m", of="p1", status="completed", **DOXORUBICIN, **fields))
    assert [found[name] for name in ("mode", "time", "value", "unit", "target")] == [
        mode,
        "2020-05-01",
        60,
        "mg/m2",
        None,
    ]


@pytest.mark.parametrize(
    ("kind", "fields", "outcome"),
    [
        ("MedicationRequest", {"status": "stopped"}, "ordered"),
        ("MedicationRequest", {"status": "draft"}, "planned"),
        ("MedicationRequest", {"status": "active", "intent": "plan"}, "planned"),
        ("MedicationRequest", {"status": "active", "intent": "plan", "reportedBoolean": True}, "reported"),
        ("MedicationRequest", {"intent": "plan", "reportedReference": {"display": "Her"}}, "reported"),
        ("MedicationRequest", {"status": "draft", "intent": "plan", "reportedBoolean": True}, "planned"),
        ("Condition", {"verificationStatus": coded("statuses", "unconfirmed")}, "planned"),
        ("MedicationRequest", {"status": "active", "doNotPerform": True}, "removed"),
        ("MedicationRequest", {"status": "cancelled"}, "removed"),
        ("MedicationStatement", {"status": "not-taken"}, "removed"),
        ("MedicationAdministration", {"status": "not-done"}, "removed"),
        ("Procedure", {"status": "not-done"}, "removed"),
        ("Procedure", {"status": "preparation"}, "planned"),
        ("ServiceRequest", {"status": "active", "intent": "order"}, "ordered"),
        ("ServiceRequest", {"status": "active", "doNotPerform": True}, "removed"),
        ("Encounter", {"status": "planned"}, "planned"),
        ("Encounter", {"status": "entered-in-error"}, "removed"),
    ],
)
def test_statuses(kind, fields, outcome):
    found = row(resource(kind, "x", of="p1", **DOXORUBICIN, **fields))
    assert ("removed" if found["removed"] else found["mode"]) == outcome


def test_an_order_for_no_drug_is_quarantined():
    assert reason(resource("MedicationRequest", "m", of="p1")) == "it names no medication"


def test_a_contained_drug_is_copied_in_with_its_ingredients_even_if_they_loop():
    ingredients = [
        {"itemCodeableConcept": {"text": "doxorubicin"}},
        {"itemReference": {"reference": "Medication/saline"}},
        {"itemReference": {"reference": "#bag"}},
    ]
    bag = resource("Medication", "bag", code={"text": "AC bag"}, ingredient=ingredients)
    found = rows(
        resource(
            "MedicationRequest", "m", of="p1", contained=[bag], medicationReference={"reference": "#bag"}
        )
    )
    assert [(codes(each["codes"]), each["target"]) for each in found[:3]] == [
        (["AC bag"], None),
        (["doxorubicin"], None),
        ([], "Medication/saline"),
    ]
    assert {(each["domain"], each["subject"]) for each in found} == {("medication", "p1")}


def test_a_bare_formulary_code_points_at_the_drug_that_has_it_as_an_identifier():
    identifiers = [{"system": "formulary", "value": "DOX50I"}, {"system": "name", "value": "DOXOrubicin"}]
    drug, given = rows(
        resource("Medication", "d", identifier=identifiers),
        resource(
            "MedicationAdministration", "m", of="p1", medicationCodeableConcept=coded("formulary", "DOX50I")
        ),
    )
    assert given["target"] in drug["aliases"]
    assert (drug["kind"], codes(drug["codes"])) == ("entity", ["DOX50I", "DOXOrubicin"])


def test_an_encounter_has_its_kinds_its_attending_clinician_and_a_discharge_to_hospice():
    participants = [
        {"individual": {"reference": "Practitioner/clerk"}},
        {
            "type": [coded("roles", "ATND")],
            "individual": {"reference": "Practitioner/dr", "display": "Dr Oak"},
        },
    ]
    visit, hospice = rows(
        resource(
            "Encounter",
            "e",
            of="p1",
            type=[{"text": "Consult"}],
            serviceType={"text": "Cardiology"},
            participant=participants,
            period={"start": "2020-01-01", "end": "2020-01-09"},
            hospitalization={"dischargeDisposition": coded("dispositions", "hosp")},
            **{"class": {"code": "IMP"}},
        )
    )
    assert (codes(visit["codes"]), visit["target"], visit["text"]) == (
        ["Consult", "Cardiology", "IMP"],
        "Practitioner/dr",
        "Dr Oak",
    )
    assert (hospice["domain"], hospice["time"]) == ("procedure", "2020-01-09")


def test_whoever_came_with_her_is_not_her_clinician():
    son, doctor = (
        {"individual": {"reference": f"{kind}/1", "display": kind}}
        for kind in ("RelatedPerson", "Practitioner")
    )
    found = rows(
        *(
            resource("Encounter", f"e{len(people)}", of="p1", participant=people)
            for people in ([son], [son, doctor])
        )
    )
    assert [(each["target"], each["text"]) for each in found] == [
        (None, None),
        ("Practitioner/1", "Practitioner"),
    ]


def test_a_booking_happens_when_it_is_made_and_a_kept_appointment_on_its_day():
    actors = [{"actor": {"reference": "Practitioner/dr"}}, {"actor": {"reference": "Patient/p1"}}]
    fields = {"participant": actors, "created": "2020-01-01", "start": "2020-02-01T09:00:00Z"}
    found = rows(
        *(resource("Appointment", status, status=status, **fields) for status in ("booked", "fulfilled"))
    )
    assert [(each["subject"], each["mode"], each["time"][:10]) for each in found] == [
        ("p1", "planned", "2020-01-01"),
        ("p1", "done", "2020-02-01"),
    ]


def test_a_care_plans_activities_are_plans():
    activities = [
        {"detail": {"code": {"text": "Echo"}, "status": "completed"}},
        {"detail": {"code": {"text": "Surgery"}, "status": "cancelled"}},
        {"detail": {"productCodeableConcept": {"text": "doxorubicin"}}},
    ]
    found = rows(resource("CarePlan", "c", of="p1", status="active", intent="order", activity=activities))
    assert [(each["domain"], each["mode"], codes(each["codes"])) for each in found[1:]] == [
        ("procedure", "planned", ["Echo"]),
        ("medication", "planned", ["doxorubicin"]),
    ]


def test_imaging_episodes_and_the_reason_for_a_procedure():
    series = [{"modality": {"code": "US"}, "bodySite": {"code": "80891009"}}] * 2
    imaging, episode, radiation = rows(
        resource("ImagingStudy", "i", of="p1", series=series),
        resource("EpisodeOfCare", "e", patient={"reference": "Patient/p1"}, type=[{"text": "Hospice"}]),
        resource(
            "Procedure",
            "r",
            of="p1",
            code=coded(SNOMED, "1"),
            reasonReference=[{"reference": "Condition/c", "display": "Cancer"}],
        ),
    )
    assert (codes(imaging["codes"]), codes(imaging["site"])) == (["US"], ["80891009"])
    assert (episode["subject"], codes(episode["codes"])) == ("p1", ["Hospice"])
    assert (codes(radiation["reason"]), radiation["target"]) == (["Cancer"], "c")


@pytest.mark.parametrize(
    ("code", "concept"), [("exp", "death"), ("DIED", "death"), ("hosp", "hospice"), ("other-hosp", None)]
)
def test_how_a_stay_ended_reaches_the_timeline(code, concept):
    ended = {"dischargeDisposition": coded("dispositions", code)}
    stay = resource(
        "Encounter", "e", of="p1", period={"start": "2020-02-01", "end": "2020-02-09"}, hospitalization=ended
    )
    timelines = resolved([patient(), cancer(), stay])
    found = {name: time.day for name in ("death", "hospice") for time in rows_of(timelines, name, "time")}
    assert found == ({concept: 9} if concept else {})

import pytest
from fhir_builders import codes, reason, row, rows
from resources import LOINC, SNOMED, cancer, coded, ldl, patient, resolved, resource, rows_of

UCUM = "http://unitsofmeasure.org"


def observed(**fields):
    return resource("Observation", "o", of="p1", code=coded(LOINC, "10230-1"), **fields)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            {"valueQuantity": {"value": 2, "unit": "K/uL", "system": UCUM, "code": "10*3/uL"}},
            {"value": 2, "unit": "10*3/uL"},
        ),
        (
            {"valueQuantity": {"value": "2.5", "unit": "g/dl", "system": "local", "code": "17"}},
            {"value": 2.5, "unit": "g/dl"},
        ),
        ({"valueQuantity": {"value": 0.01, "comparator": "<"}}, {"value": 0.01, "comparator": "<"}),
        (
            {"valueRange": {"low": {"value": 55, "unit": "%"}, "high": {"value": 60}}},
            {"value": 55, "value_high": 60, "unit": "%"},
        ),
        ({"valueRange": {"high": {"value": 35}}}, {"value": 35, "comparator": "<="}),
        (
            {
                "valueRatio": {
                    "numerator": {"value": 9, "unit": "mg"},
                    "denominator": {"value": 2, "unit": "dL"},
                }
            },
            {"value": 4.5, "unit": "mg/dL"},
        ),
        ({"valueRatio": {"numerator": {"value": 9}, "denominator": {"value": 0}}}, {}),
        ({"valueInteger": 0}, {"value": 0}),
        ({"valueBoolean": False}, {"text": "false"}),
        ({"valueString": "55-60%"}, {"text": "55-60%"}),
        ({"valueDateTime": "2020-02"}, {"text": "2020-02"}),
        ({"valueQuantity": None, "component": None, "interpretation": None}, {}),
    ],
)
def test_each_form_of_result(given, expected):
    found = row(observed(**given))
    columns = ("value", "value_high", "comparator", "unit", "text")
    assert {name: found[name] for name in columns if found[name] is not None} == expected


def test_the_upper_limit_is_the_normal_ranges_in_the_results_own_unit():
    ranges = [
        {"high": {"value": 500}, "type": {"text": "critical"}},
        {"high": {"value": 0.014, "unit": "ng/mL"}},
        {"high": {"value": 14, "unit": "ng/L"}},
    ]
    flag = [
        coded("lab", "2"),
        coded("http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation", "H"),
    ]
    found = row(
        observed(valueQuantity={"value": 30, "unit": "ng/L"}, referenceRange=ranges, interpretation=flag)
    )
    assert (found["upper_limit"], found["interpretation"]) == (14, "H")


def test_a_panels_components_are_parts_of_one_version():
    components = [
        {"code": coded(LOINC, code), "valueQuantity": {"value": value}}
        for code, value in (("8480-6", 120), ("8462-4", 80))
    ]
    found = rows(
        observed(component=components, effectiveDateTime="2020-01-01", updated="2021-01-01T00:00:00Z")
    )
    assert [(each["part"], codes(each["codes"]), each["value"]) for each in found[1:]] == [
        (1, ["8480-6"], 120),
        (2, ["8462-4"], 80),
    ]
    shared = ("id", "version_time", "file", "line", "entry", "subject", "time", "removed")
    assert len({tuple(each[name] for name in shared) for each in found}) == 1


def test_every_coding_and_the_text_are_kept():
    concept = {"coding": [{"system": "urn:oid:1.2", "code": "X"}, {"code": "C50911"}], "text": "Breast ca"}
    assert codes(row(cancer() | {"code": concept})["codes"]) == ["X", "C50911", "Breast ca"]


@pytest.mark.parametrize(
    ("focus", "hers"),
    [
        ("RelatedPerson/mum", False),
        ("Patient/baby", False),
        ("#kin", False),
        ("Patient/p1", True),
        ("Condition/c", True),
    ],
)
def test_a_result_about_a_relative_is_not_hers(focus, hers):
    kin = [{"resourceType": "FamilyMemberHistory", "id": "kin"}]
    assert row(ldl("o", 190, focus=[{"reference": focus}], contained=kin))["removed"] is not hers


def test_a_conditions_stage_histology_and_side():
    side = {"url": "http://x/mcode-laterality-qualifier", "valueCodeableConcept": coded(SNOMED, "7771000")}
    histology = {
        "url": "http://x/mcode-histology-morphology-behavior",
        "valueCodeableConcept": coded(SNOMED, "82711006"),
    }
    condition, stage = rows(
        cancer(
            stage=[{"summary": coded(SNOMED, "258219007")}],
            extension=[histology],
            bodySite=[coded(SNOMED, "76752008") | {"extension": [side]}],
        )
    )
    assert codes(condition["codes"]) == ["254837009", "82711006"]
    assert (stage["reason"], stage["site"]) == (condition["codes"], condition["site"])
    assert codes(condition["site"]) == ["76752008", "7771000"]
    assert (stage["domain"], codes(stage["codes"]), codes(stage["value_codes"])) == (
        "observation",
        ["21908-9"],
        ["258219007"],
    )


@pytest.mark.parametrize(
    ("status", "removed", "mode"),
    [
        ("confirmed", False, "done"),
        ("refuted", True, "done"),
        ("entered-in-error", True, "done"),
        ("differential", False, "planned"),
    ],
)
def test_a_diagnosis_that_is_not_one(status, removed, mode):
    found = row(cancer(verificationStatus=coded("status", status)))
    assert (found["removed"], found["mode"]) == (removed, mode)


def test_a_condition_is_dated_by_onset_then_by_its_recording_and_else_left_to_its_encounter():
    period = {"start": "2019", "end": "2019-06"}
    assert row(cancer(on=None, onsetPeriod=period, recordedDate="2020-01-01"))["time"] == "2019"
    assert row(cancer(on=None, recordedDate="2020-01-01"))["time"] == "2020-01-01"
    undated = row(cancer(on=None, encounter={"reference": "Encounter/e"}))
    assert (undated["time"], undated["encounter"]) == (None, "e")


@pytest.mark.parametrize(
    "time", ["2020", "2020-02", "2020-02-29", "2180-08-06T23:30:00-04:00", "2020-03-01T10:00:00.1234567Z"]
)
def test_times_stay_as_written(time):
    assert row(ldl("o", 1, on=time))["time"] == time


@pytest.mark.parametrize(
    "time", ["2021-02-29", "2020-13", "03/04/2021", "2020-01-01T25:00:00Z", "0000-01-01", "soon"]
)
def test_an_unreal_time_is_quarantined_without_being_quoted(time):
    assert reason(ldl("o", 1, on=time)) == "its date is not a real ISO 8601 date"


def test_a_retraction_needs_nothing_but_its_id():
    found = row(resource("Observation", "o", status="entered-in-error", effectiveDateTime="never"))
    assert (found["kind"], found["removed"]) == ("fact", True)


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ({"subject": {"display": "Jane Roe"}}, "it names no patient"),
        ({"id": ""}, "it has no id"),
        (
            {"valueQuantity": {"value": "Jane Roe"}},
            "Expected `float | null`, got `str` - at `$.valueQuantity.value`",
        ),
        ({"code": "Jane Roe"}, "a coded element is not a CodeableConcept"),
        ({"resourceType": "OBSERVATION"}, "its resourceType is in the wrong letter case"),
        ({"resourceType": "Jane Roe"}, "it is not a FHIR resource with a resourceType"),
    ],
)
def test_a_reason_names_the_fault_and_not_the_content(fault, why):
    assert reason(ldl("o", 1) | fault) == why


def test_another_cancers_stage_is_not_her_breast_cancers():
    four = coded(SNOMED, "258228008")
    colon = cancer(id="colon", stage=[{"summary": four}]) | {"code": coded(SNOMED, "363406005")}
    of_colon = resource(
        "Observation",
        "s",
        of="p1",
        code=coded(LOINC, "21908-9"),
        effectiveDateTime="2020-02-01",
        valueCodeableConcept=four,
        focus=[{"reference": "Condition/colon", "display": "Malignant tumor of colon"}],
    )
    assert rows_of(resolved([patient(), cancer(stage=[{"summary": four}])]), "stage", "text") == ["IV"]
    assert rows_of(resolved([patient(), cancer(), colon, of_colon]), "stage", "text") == []


def test_a_retraction_given_only_as_text():
    assert row(cancer(verificationStatus={"text": "Entered in Error"}))["removed"]

import base64
from datetime import UTC, date, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from resources import (
    LOINC,
    SNOMED,
    cancer,
    coded,
    decode_bytes,
    deleted,
    ldl,
    ndjson,
    patient,
    resolved,
    resource,
    rows_of,
)

from oncorisk.core.codes import CodeMap
from oncorisk.core.errors import InputError
from oncorisk.core.records import RECORDS
from oncorisk.features.columns import conformed
from oncorisk.features.resolve import resolve

HER = [patient(), cancer()]
MONDAY, TUESDAY, WEDNESDAY = (f"2021-01-0{day}T00:00:00Z" for day in (4, 5, 6))


class TestVersions:
    def test_a_replayed_export_does_not_revert_a_correction(self):
        old, new = ldl("a", 190, updated=MONDAY), ldl("a", 109, updated=TUESDAY)
        assert rows_of(resolved([*HER, new], [old]), "ldl", "value") == [109]

    def test_with_no_version_the_later_delivery_wins_and_then_the_later_line(self):
        assert rows_of(resolved([*HER, ldl("a", 190)], [ldl("a", 120), ldl("a", 109)]), "ldl", "value") == [
            109
        ]

    def test_version_ids_compare_as_numbers(self):
        nine, ten = (
            ldl("a", value, meta={"lastUpdated": MONDAY, "versionId": n})
            for value, n in ((90, "9"), (100, "10"))
        )
        assert rows_of(resolved([*HER, ten, nine]), "ldl", "value") == [100]

    def test_a_corrected_panel_loses_its_removed_component(self):
        def panel(updated, *codes):
            parts = [
                {"code": coded(LOINC, code), "valueQuantity": {"value": 100, "unit": "mmHg"}}
                for code in codes
            ]
            fields = {"code": coded(LOINC, "85354-9"), "status": "final", "effectiveDateTime": "2020-03-01"}
            return resource("Observation", "bp", of="p1", updated=updated, component=parts, **fields)

        timelines = resolved([*HER, panel(MONDAY, "8480-6", "8462-4")], [panel(TUESDAY, "8480-6")])
        assert (rows_of(timelines, "sbp", "value"), rows_of(timelines, "dbp", "value")) == ([100], [])

    def test_a_corrected_code_does_not_revive_the_older_version(self):
        corrected = cancer(updated=TUESDAY) | {"code": coded(SNOMED, "38341003")}
        assert not len(resolved([patient(), cancer(updated=MONDAY)], [corrected]).patients)

    @pytest.mark.parametrize(
        "removal",
        [deleted("Observation/a", TUESDAY), ldl("a", 190, updated=TUESDAY, status="entered-in-error")],
    )
    def test_a_deleted_or_retracted_result_is_gone(self, removal):
        assert not rows_of(resolved([*HER, ldl("a", 190, updated=MONDAY)], [removal]), "ldl", "value")

    def test_a_deleted_patient_leaves_the_cohort(self):
        assert not len(
            resolved([patient(updated=MONDAY), cancer()], [deleted("Patient/p1", TUESDAY)]).patients
        )

    @pytest.mark.parametrize("order", [1, -1])
    def test_she_stays_while_a_record_of_another_type_still_describes_her(self, order):
        rows = decode_bytes(ndjson([patient(updated=MONDAY), cancer(), deleted("Patient/p1", TUESDAY)]))
        registry = conformed(decode_bytes(ndjson([patient()])), RECORDS, type="registry")
        timelines = resolve(pa.concat_tables([rows, registry][::order]), CodeMap.load(None), ZoneInfo("UTC"))
        assert timelines.patients["patient_id"].to_pylist() == ["p1"]

    def test_a_result_moved_to_another_patient_leaves_the_first(self):
        both = [*HER, patient("p2"), cancer("p2"), ldl("a", 190, updated=MONDAY)]
        assert rows_of(resolved(both, [ldl("a", 190, of="p2", updated=TUESDAY)]), "ldl", "patient_id") == [
            "p2"
        ]

    def test_one_result_under_two_ids_is_one_fact(self):
        assert rows_of(resolved([*HER, ldl("a", 190), ldl("b", 190)]), "ldl", "value") == [190]


class TestIdentity:
    @pytest.mark.parametrize(
        "reference",
        [
            "Patient/p1",
            "https://ehr.example/fhir/Patient/p1",
            "Patient/p1/_history/3",
            "urn:uuid:p1",
            "Patient?identifier=urn:mrn|77",
        ],
    )
    def test_each_form_of_reference_finds_her_though_she_arrives_later(self, reference):
        her = patient(identifier=[{"system": "urn:mrn", "value": "77"}])
        assert rows_of(resolved([cancer(), ldl("a", 190, of=reference)], [her]), "ldl", "patient_id") == [
            "p1"
        ]

    def test_an_identifier_that_two_people_share_names_neither(self):
        twins = [patient(id, identifier=[{"system": "urn:mrn", "value": "77"}]) for id in ("p1", "p2")]
        timelines = resolved(
            [*twins, cancer(), cancer("p2"), ldl("a", 190, of="Patient?identifier=urn:mrn|77")]
        )
        assert not rows_of(timelines, "ldl", "value")

    def test_a_diagnosis_whose_patient_never_arrives_is_not_dropped(self):
        assert resolved([cancer()]).patients["patient_id"].to_pylist() == ["p1"]

    def test_a_chain_of_merges_ends_in_one_patient_with_all_her_facts(self):
        chain = [
            patient("a", replaced_by="b", deceasedDateTime="2022-01-01"),
            patient("b", replaced_by="c"),
            patient("c"),
        ]
        timelines = resolved([*chain, cancer("a"), ldl("x", 190, of="b")])
        assert timelines.patients.select(["patient_id", "merged_ids"]).to_pylist() == [
            {"patient_id": "c", "merged_ids": ["a", "b"]}
        ]
        assert rows_of(timelines, "ldl", "patient_id") == rows_of(timelines, "death", "patient_id") == ["c"]

    def test_a_cycle_of_merges_is_one_patient(self):
        cycle = [patient("b", replaced_by="a"), patient("a", replaced_by="b")]
        assert resolved([*cycle, cancer("a"), cancer("b")]).patients["patient_id"].to_pylist() == ["a"]

    def test_the_survivor_can_name_whom_she_replaces_after_that_record_is_deleted(self):
        survivor = patient("new", link=[{"type": "replaces", "other": {"reference": "Patient/old"}}])
        timelines = resolved(
            [patient("old", updated=MONDAY), cancer("old")], [survivor, deleted("Patient/old", TUESDAY)]
        )
        assert timelines.patients["patient_id"].to_pylist() == ["new"]

    def test_an_undone_merge_parts_them_again(self):
        merged = [
            patient("a", replaced_by="b", updated=MONDAY),
            patient("b"),
            cancer("a"),
            ldl("x", 190, of="b"),
        ]
        timelines = resolved(merged, [patient("a", updated=TUESDAY)])
        assert timelines.patients["patient_id"].to_pylist() == ["a"]
        assert not rows_of(timelines, "ldl", "value")


class TestReferences:
    def test_a_drug_is_found_through_a_mixture_and_its_ingredient(self):
        given = {
            "status": "completed",
            "effectiveDateTime": "2020-03-01",
            "medicationReference": {"reference": "Medication/mix"},
        }
        dose = resource("MedicationAdministration", "d", of="p1", **given)
        mix = resource("Medication", "mix", ingredient=[{"itemReference": {"reference": "Medication/red"}}])
        drug = resource("Medication", "red", code={"text": "DOXOrubicin"})
        assert not rows_of(resolved([*HER, dose]), "anthracycline", "text")
        assert rows_of(resolved([*HER, dose], [mix, drug]), "anthracycline", "text") == ["doxorubicin"]

    def test_a_note_in_a_binary_and_again_in_a_report_is_read_once(self):
        data = base64.b64encode(b"Left breast: invasive ductal carcinoma.").decode()
        body = resource("Binary", "b", contentType="text/plain", data=data)
        document = resource(
            "DocumentReference",
            "n",
            of="p1",
            status="current",
            date=MONDAY,
            content=[{"attachment": {"url": "Binary/b"}}],
        )
        form = [{"contentType": "text/plain", "data": data}]
        report = resource(
            "DiagnosticReport",
            "r",
            of="p1",
            status="final",
            code={"text": "Pathology"},
            issued=TUESDAY,
            presentedForm=form,
        )
        assert resolved([*HER, document, body, report]).notes["record"].to_pylist() == ["DocumentReference/n"]

    def test_an_undated_diagnosis_happens_at_its_visit_and_is_known_when_that_ends(self):
        stay = resource(
            "Encounter", "e", of="p1", status="finished", period={"start": MONDAY, "end": WEDNESDAY}
        )
        timelines = resolved([patient(), stay, cancer(on=None, encounter={"reference": "Encounter/e"})])
        assert rows_of(timelines, "breast_cancer", "time", "known") == [
            (datetime(2021, 1, 4, tzinfo=UTC), datetime(2021, 1, 6, tzinfo=UTC))
        ]


class TestTime:
    @pytest.mark.parametrize(
        ("written", "zone", "instant"),
        [
            ("2020", "UTC", "2020-12-31T23:59:59"),
            ("2020-02", "UTC", "2020-02-29T23:59:59"),
            ("2020-02-03", "America/Chicago", "2020-02-04T05:59:59"),
            ("2020-02-03T22:00:00-05:00", "Asia/Tokyo", "2020-02-04T03:00:00"),
            ("2020-03-08T02:30:00", "America/Chicago", "2020-03-08T08:00:00"),
            ("2016-12-31T23:59:60Z", "UTC", "2016-12-31T23:59:59"),
            ("2300-02-03T10:00:00.123456789Z", "UTC", "2300-02-03T10:00:00.123456"),
        ],
    )
    def test_dates_as_sources_write_them(self, written, zone, instant):
        timelines = resolved([*HER, ldl("a", 100, on=written)], zone=zone)
        assert rows_of(timelines, "ldl", "time") == [datetime.fromisoformat(instant + "Z")]

    def test_the_run_is_as_of_the_newest_day_in_anyone_s_chart_but_not_a_future_or_partial_one(self):
        others = [
            ldl("a", 99, of="p2", on="2021-05-05"),
            ldl("b", 98, on="2021"),
            ldl("c", 97, on="2090-01-01"),
        ]
        calendar = resolved([*HER, patient("p2"), *others]).calendar
        assert calendar.newest_day(date(2024, 1, 1)) == date(2021, 5, 5)
        assert calendar.facts_after(date(2021, 5, 5)) == 1

    def test_shifted_dates_are_refused_with_a_date_that_works(self):
        with pytest.raises(InputError, match="--as-of 2150-01-10"):
            resolved([patient(), cancer(on="2150-01-10")]).calendar.newest_day(date(2024, 1, 1))

    def test_a_record_that_maps_to_nothing_still_shows_that_she_was_seen(self):
        timelines = resolved([*HER, ldl("a", 4, on="2023-01-01") | {"code": coded(LOINC, "2823-3")}])
        assert [time.date() for time in rows_of(timelines, "encounter", "time")] == [date(2023, 1, 1)]
        assert timelines.unmapped.select(["code", "patients"]).to_pylist() == [
            {"code": "2823-3", "patients": 1}
        ]


PEOPLE = ["a", "b", "c"]
CHANGES = st.lists(
    st.tuples(st.just("result"), st.sampled_from("wxyz"), st.none() | st.sampled_from(PEOPLE))
    | st.tuples(st.just("link"), st.sampled_from(PEOPLE), st.none() | st.sampled_from(PEOPLE)),
    min_size=1,
    max_size=12,
)


def version(number, change):
    kind, id, other = change
    updated = f"2021-01-01T00:00:{number:02}Z"
    if kind == "link":
        return patient(id, replaced_by=other, updated=updated)
    return ldl(id, 50 + number, of=other, updated=updated) if other else deleted(f"Observation/{id}", updated)


def plainly(changes):
    """Apply the changes in order to dictionaries, and return each merged person's results."""
    state = {(kind, id): (other, 50 + number) for number, (kind, id, other) in enumerate(changes)}
    groups = {person: frozenset([person]) for person in PEOPLE}
    for (kind, id), (other, _) in state.items():
        if kind == "link" and other:
            merged = groups[id] | groups[other]
            groups |= dict.fromkeys(merged, merged)
    results = [(other, value) for (kind, _), (other, value) in state.items() if kind == "result"]
    return {group: sorted(value for owner, value in results if owner in group) for group in groups.values()}


@settings(max_examples=60)
@given(CHANGES, st.randoms(use_true_random=True))
def test_any_order_split_or_repetition_of_deliveries_gives_the_reference_timelines(changes, random):
    base = [
        each
        for person in PEOPLE
        for each in (patient(person, updated="2020-01-01T00:00:00Z"), cancer(person))
    ]
    versions = base + [version(*each) for each in enumerate(changes)]
    sent = versions + random.choices(versions, k=random.randrange(6))
    random.shuffle(sent)
    cuts = [0, *sorted(random.sample(range(1, len(sent)), random.randrange(4))), len(sent)]
    timelines = resolved(*(sent[start:stop] for start, stop in pairwise(cuts)))

    results = rows_of(timelines, "ldl", "patient_id", "value")
    found = {
        frozenset([her["patient_id"], *her["merged_ids"]]): sorted(
            value for id, value in results if id == her["patient_id"]
        )
        for her in timelines.patients.to_pylist()
    }
    assert found == plainly(changes)
    assert timelines.timeline.equals(resolved(versions).timeline)


def test_a_databases_way_of_writing_no_date_is_no_date():
    her = [patient(birthDate="0001-01-01"), cancer(abatementDateTime="9999-12-31")]
    timelines = resolved(
        [*her, ldl("a", 99, on="9999-12-31", issued="2020-03-01T12:00:00Z")], zone="America/Denver"
    )
    assert [time.year for time in rows_of(timelines, "ldl", "time")] == [2020]
    assert timelines.patients["born"].to_pylist() == [None]


def test_a_medication_and_a_substance_with_one_id_are_two_drugs():
    def given(id):
        drug = {"reference": f"Medication/{id}"}
        fields = {"status": "completed", "effectiveDateTime": f"2020-03-0{id}", "medicationReference": drug}
        return resource("MedicationAdministration", id, of="p1", **fields)

    drugs = [
        resource("Medication", "1", code={"text": "trastuzumab"}),
        resource("Substance", "1", code={"text": "doxorubicin"}),
        resource("Medication", "2", ingredient=[{"itemReference": {"reference": "Substance/1"}}]),
    ]
    built = resolved([patient(), cancer(), *drugs, given("1"), given("2")])
    assert rows_of(built, "trastuzumab", "record") == ["MedicationAdministration/1"]
    assert rows_of(built, "anthracycline", "record") == ["MedicationAdministration/2"]


def test_a_role_has_the_name_of_its_practitioner_and_not_of_the_one_with_its_id():
    clinicians = [
        resource("Practitioner", "1", name=[{"text": "Dr Oak"}]),
        resource("Practitioner", "2", name=[{"text": "Dr Elm"}]),
        resource("PractitionerRole", "1", practitioner={"reference": "Practitioner/2"}),
    ]
    hers = patient(generalPractitioner=[{"reference": "PractitionerRole/1"}])
    assert resolved([hers, cancer(), *clinicians]).patients["clinician"].to_pylist() == ["Dr Elm"]

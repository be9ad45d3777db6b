"""Timelines that were updated night by night, against one build from all the records."""

import base64
import random
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from resources import cancer, coded, deleted, ldl, ndjson, patient, resource

from oncorisk.core.codes import CodeMap
from oncorisk.core.records import Kind
from oncorisk.features.cut import first_administrations
from oncorisk.features.directory import Directory
from oncorisk.features.identity import assign_patients, find_merges
from oncorisk.features.profile import profile_of
from oncorisk.features.resolve import current_entities, live_facts, resolve
from oncorisk.features.timelines import TABLES
from oncorisk.jobs import shards, timelines
from oncorisk.jobs.forget import forget
from oncorisk.jobs.ingest import load
from oncorisk.jobs.updating import read_rebuilt
from oncorisk.serving.phenotypes import TaggerChoice, phenotype_rows
from oncorisk.warehouse.compaction import compact
from oncorisk.warehouse.records import Records

UTC = ZoneInfo("UTC")
PEOPLE = [f"p{number}" for number in range(8)]
CLINICIANS = ["Practitioner/d", "PractitionerRole/d"]
TYPES = {"Patient": "p", "Observation": "o", "Condition": "c", "Medication": "m", "Binary": "b"}


def anything(draw, updated):
    """One change, among so few ids that nights keep correcting, moving and merging each other's records."""

    def some(prefix, count=3):
        return f"{prefix}{draw.randrange(count)}"

    def person():
        links = {"replaced_by": draw.choice(PEOPLE)} if draw.random() < 0.3 else {}
        death = {"deceasedDateTime": on} if draw.random() < 0.2 else {}
        mrn = [{"system": "urn:mrn", "value": some("", 5)}]
        return patient(draw.choice(PEOPLE), identifier=mrn, generalPractitioner=[doctor], **links, **death)

    def drug():
        if draw.random() < 0.4:
            return {"ingredient": [{"itemReference": {"reference": some("Medication/m")}}]}
        return {"code": {"text": draw.choice(["doxorubicin", "trastuzumab", "tamoxifen"])}}

    def delete():
        kind = draw.choice(list(TYPES))
        return deleted(f"{kind}/{some(TYPES[kind], 6)}", updated)

    of = draw.choice([*PEOPLE, f"Patient?identifier=urn:mrn|{some('', 5)}"])
    on, doctor = f"2020-0{draw.randint(1, 9)}-10", {"reference": some(draw.choice(CLINICIANS))}
    text = base64.b64encode(f"Invasive ductal carcinoma, grade {draw.randint(1, 3)}.".encode()).decode()
    local = {"coding": [{"system": "urn:lab", "code": "X", "display": some("item ")}]}
    visit = {"period": {"start": on, "end": on}, "participant": [{"individual": doctor}]}
    dose = {"effectiveDateTime": on, "medicationReference": {"reference": some("Medication/m")}}
    body = [{"attachment": {"contentType": "text/plain", "url": some("Binary/b")}}]
    made = draw.choice(
        [
            person,
            person,
            delete,
            lambda: ldl(some("o", 12), 90, on=on) | {"subject": {"display": "Somebody"}},
            lambda: cancer(of, on, some("c", 12)),
            lambda: cancer(of, None, some("c", 12), encounter={"reference": some("Encounter/e")}),
            lambda: ldl(some("o", 12), draw.randint(60, 200), of=of, on=on),
            lambda: ldl(some("o", 12), 1, of=of, on=on) | {"code": local},
            lambda: resource(
                "Encounter", some("e"), of=of, status="finished", type=[coded("x", "y")], **visit
            ),
            lambda: resource("Practitioner", some("d"), name=[{"text": some("Doctor ")}]),
            lambda: resource("PractitionerRole", some("d"), practitioner={"reference": some(CLINICIANS[0])}),
            lambda: resource("Medication", some("m"), **drug()),
            lambda: resource("MedicationAdministration", some("a"), of=of, status="completed", **dose),
            lambda: resource("Binary", some("b"), contentType="text/plain", data=text),
            lambda: resource("DocumentReference", some("n"), of=of, date=f"{on}T10:00:00Z", content=body),
        ]
    )()
    return made | {"meta": {"lastUpdated": updated}}


@pytest.fixture
def deliver(workspace, tmp_path):
    def deliver(resources, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.ndjson"
        path.write_bytes(ndjson(resources))
        load(workspace, [path], **options)

    return deliver


class Here(list):
    def map(self, function):
        return Here(map(function, self))


def regrouped_here(tables, deal, count, step, empty):
    pieces = [piece for table in tables for piece in deal(table)]
    shares = ([piece for to, piece in pieces if to == number] or [empty] for number in range(count))
    return Here(each for number, share in enumerate(shares) for each in step(number, pa.concat_tables(share)))


@pytest.fixture
def in_this_process(monkeypatch):
    """Spark jobs for each of a hundred tiny updates would take most of the time."""
    monkeypatch.setattr("oncorisk.jobs.resolving.distribute", lambda _, items: Here(items))
    monkeypatch.setattr("oncorisk.jobs.resolving.regrouped", regrouped_here)
    monkeypatch.setattr("oncorisk.jobs.resolving.finish", list)
    monkeypatch.setattr("oncorisk.jobs.spark.map_on", lambda _, function, items: list(map(function, items)))


@pytest.fixture
def two_shards(workspace):
    workspace.settings_file.write_text("[engines]\nshard_rows = 100")


def stored(built, name):
    return pa.concat_tables(shards.read(shard, name) for shard in built.shards)


def rows(table):
    return sorted(map(repr, table.to_pylist()))


def rebuilt(built):
    return {name for shard in built.shards for name in read_rebuilt(shard)["patient_id"].to_pylist()}


def dangling(records):
    entities, facts = (records.filter(pc.field("kind") == kind.value) for kind in (Kind.ENTITY, Kind.FACT))
    directory = Directory(ds.dataset(current_entities(entities, {})))
    return assign_patients(live_facts(facts, {}), directory, find_merges(directory))["patient_id"].null_count


def assert_equals_a_full_build(built):
    records = pa.concat_tables(built.records.read(kind) for kind in (Kind.ENTITY, Kind.FACT))
    whole = resolve(records, CodeMap.load(None), UTC)
    for name in TABLES:
        assert rows(stored(built, name)) == rows(getattr(whole, name)), name
    assert rows(stored(built, "phenotypes")) == rows(phenotype_rows(whole.notes, TaggerChoice().load()))
    assert built.overview.dangling == dangling(records)
    assert built.overview.calendar == whole.calendar
    assert built.overview.profile == profile_of(whole.patients, whole.timeline, whole.unmapped)
    assert built.overview.administrations == first_administrations(whole.timeline, UTC)


@pytest.mark.parametrize("seed", range(2))
def test_any_run_of_changes_gives_the_full_build(
    two_shards, workspace, engines, deliver, in_this_process, seed
):
    draw = random.Random(seed)
    deliver([anything(draw, f"2021-01-01T00:{n // 60:02}:{n % 60:02}Z") for n in range(220)])
    first = timelines.build(workspace, engines)
    assert len(first.shards) > 1
    at_first = stored(first, "timeline")
    for night in range(20):
        # Some arrive late, and lose to the version that is there.
        year = 2020 if draw.random() < 0.1 else 2022 + night
        changes = [anything(draw, f"{year}-01-01T00:00:0{n}Z") for n in range(draw.randint(1, 3))]
        deliver(changes, source=draw.choice(["default"] * 9 + ["other"]))
        compact(workspace)
        built = timelines.build(workspace, engines)
        assert built.fully_built == first.fully_built
        assert_equals_a_full_build(built)
    assert stored(first, "timeline") == at_first  # no update wrote into what an earlier command holds


def test_only_the_touched_are_rebuilt_and_rows_find_a_late_patient(workspace, engines, deliver):
    doctor = resource("Practitioner", "d", name=[{"text": "Doctor"}])
    hers = {"generalPractitioner": [{"reference": "Practitioner/d"}]}
    deliver([doctor, patient(**hers), cancer(), cancer("Patient?identifier=urn:mrn|7", id="early")])
    assert timelines.build(workspace, engines).overview.dangling == 1
    deliver([doctor, patient("p2", identifier=[{"system": "urn:mrn", "value": "7"}])])
    built = timelines.build(workspace, engines)
    assert (rebuilt(built), built.overview.dangling) == ({"p2"}, 0)
    assert stored(built, "patients")["patient_id"].to_pylist() == ["p1", "p2"]


def test_timelines_that_outlive_a_forget_are_not_built_upon(workspace, engines, deliver, tmp_path):
    deliver([patient(), cancer(), patient("p2"), cancer("p2")])
    timelines.build(workspace, engines)
    workspace.table("timelines").rename(tmp_path / "kept")
    forget(workspace, engines, "p1", source=None, confirmed=True)
    (tmp_path / "kept").rename(workspace.table("timelines"))  # as an export would, running beside it
    deliver([ldl(f"o{number}", 100, of="p2") for number in range(5)])
    built = timelines.build(workspace, engines)
    assert built.fully_built == Records(workspace).version
    assert stored(built, "patients")["patient_id"].to_pylist() == ["p2"]

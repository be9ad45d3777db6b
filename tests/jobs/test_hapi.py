"""`pull` and `push` against HAPI FHIR's JPA server, which .ci/install-fhir-server fetches."""

import json
import re
import subprocess
import time
from datetime import date
from operator import itemgetter
from pathlib import Path

import httpx2
import pytest
from bulk_builders import downloads, held, pull
from resources import cancer, ldl, patient
from web_builders import free_port, night, person, score, workspace_with

from oncorisk.core.errors import InputError
from oncorisk.ingest.bulk import export, patience
from oncorisk.jobs import pull as job
from oncorisk.jobs.push import push
from oncorisk.jobs.run import run
from oncorisk.jobs.score import Options
from oncorisk.jobs.simulate import simulate
from oncorisk.warehouse.sql import Warehouse

pytestmark = pytest.mark.services
HOME = Path(__file__).parents[2] / ".venv/services/hapi"


@pytest.fixture(scope="module")
def hapi(tmp_path_factory):
    if not (HOME / "classes").exists():
        pytest.fail("These tests need HAPI FHIR: run .ci/install-fhir-server")
    port, folder = free_port(), tmp_path_factory.mktemp("hapi")
    quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"]
    command = ["java", *quick_start, "-cp", f"{HOME}/classes:{HOME}/lib/*", "Hapi", str(port)]
    with (
        subprocess.Popen(command, cwd=folder) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}/fhir", timeout=120, trust_env=False) as client,
    ):
        try:
            _await(client, process)
            yield client
        finally:
            process.kill()


def _await(client, process):
    for _ in range(600):
        assert process.poll() is None
        try:
            return client.get("Patient").raise_for_status()
        except httpx2.ConnectError:
            time.sleep(0.5)
    pytest.fail("HAPI FHIR did not start")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """HAPI asks for two minutes between polls."""
    monkeypatch.setattr(patience, "sleep", lambda _: time.sleep(0.5))


def site_for(hapi, folder, more=""):
    pulling = f'url = "{hapi.base_url}"\noverlap_minutes = 0\nmax_hours = 0.1\n{more}'
    return workspace_with(folder, f'[pull]\n{pulling}\n[push]\nurl = "{hapi.base_url}"\nbatch_size = 2')


def chart(hapi, *resources):
    for each in resources:
        hapi.put(f"{each['resourceType']}/{each['id']}", json=each).raise_for_status()
    time.sleep(1.1)  # `_since` is in whole seconds


def group(*members):
    listed = [{"entity": {"reference": f"Patient/{each}"}} for each in members]
    return {"resourceType": "Group", "id": "breast", "type": "person", "actual": True, "member": listed}


def test_a_group_over_three_nights_with_a_correction_and_new_members(hapi, tmp_path, capsys):
    people = [patient(each) for each in ("a", "b", "outsider")]
    chart(hapi, *people, cancer("a"), cancer("b"), ldl("ldl-a", 100, of="a"), group("a"))
    site = site_for(hapi, tmp_path, 'group = "breast"')
    pull(site)
    assert held(site) == {"Patient/a": None, "Condition/cancer-a": None, "Observation/ldl-a": 100}
    chart(hapi, ldl("ldl-a", 190, of="a"), group("a", "b"))
    pull(site)
    assert held(site)["Observation/ldl-a"] == 190
    assert {"Patient/b", "Condition/cancer-b"} <= held(site).keys()
    assert "Patient/outsider" not in held(site)
    assert "New members of the group: 1." in capsys.readouterr().err
    chart(hapi, group("a", "b", "outsider"))
    pull(site)
    assert "Patient/outsider" in held(site)
    assert downloads(site) == []


@pytest.mark.parametrize("level", ["", "whole_server = true"])
def test_all_patients_then_the_changes_after_an_interruption(hapi, tmp_path, monkeypatch, capsys, level):
    chart(hapi, patient("c"), ldl("ldl-c", 100, of="c"))
    site = site_for(hapi, tmp_path, f'types = ["Observation"]\n{level}')
    pull(site)
    chart(hapi, ldl("ldl-c", 130, of="c"))
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(export, "_await", _interrupt)
        pull(site)
    capsys.readouterr()
    pull(site)
    said = capsys.readouterr().err
    assert "Going on with" in said
    # At the patient level, HAPI also sends records from before `_since`.
    assert not level or re.search(r"total +1 ", said)
    assert held(site)["Observation/ldl-c"] == 130


def _interrupt(*_):
    raise KeyboardInterrupt


def test_a_type_that_it_does_not_know_is_named(hapi, tmp_path):
    with pytest.raises(InputError, match="Observashun"):
        pull(site_for(hapi, tmp_path, 'types = ["Observashun"]'))


def test_pushing_twice_writes_once_and_an_unknown_patient_is_reported(hapi, tmp_path, capsys):
    def stored():
        found = hapi.get("RiskAssessment?patient=d,e", headers={"Cache-Control": "no-cache"}).json()["entry"]
        return {
            each["subject"]["reference"]: (
                each["meta"]["versionId"],
                each["prediction"][0]["probabilityDecimal"],
            )
            for each in (entry["resource"] for entry in found)
        }

    chart(hapi, patient("d"), patient("e"))
    site, ids = site_for(hapi, tmp_path), ["d", "absent", "e"]
    with Warehouse.open(site) as warehouse:
        night(warehouse, "2025-01-01", map(person, ids), scores=[score(each, band="high") for each in ids])
        for _ in range(2):
            with pytest.raises(InputError, match="refused 1 of them"):
                push(site)
            refusal = json.loads(capsys.readouterr().out)
            assert (refusal["patient_id"], refusal["status"]) == ("absent", 400)
            assert "Patient/absent not found" in refusal["reason"]
            assert stored() == {"Patient/d": ("1", 10), "Patient/e": ("1", 10)}
        night(warehouse, "2025-01-02", [person("d")], scores=[score("d", 0.25)])
    push(site)
    assert stored() == {"Patient/d": ("2", 25), "Patient/e": ("1", 10)}


def test_a_hospital_pulled_from_it_scores_as_its_files_do_and_goes_back(hapi, tmp_path, workspace, engines):
    def scores(site):
        with Warehouse.open(site) as warehouse:
            rows = warehouse.risk_scores().read_all().to_pylist()
        key = itemgetter("patient_id", "model", "outcome", "horizon_months")
        return {key(row): (row["status"], row["risk"]) for row in rows if row["patient_id"].isdecimal()}

    simulate(files := tmp_path / "files", patients=8, cores=1)
    resources = [
        json.loads(line) for file in files.glob("*.ndjson") for line in file.read_text().splitlines()
    ]
    entries = [
        {"resource": each, "request": {"method": "PUT", "url": f"{each['resourceType']}/{each['id']}"}}
        for each in resources
    ]
    loaded = hapi.post("", json={"resourceType": "Bundle", "type": "transaction", "entry": entries})
    assert loaded.is_success, loaded.text
    site, options = site_for(hapi, tmp_path / "site", "whole_server = true"), Options(date(2026, 12, 31))
    job.pull_and_score(site, engines, job.Options(), options)
    run(workspace, engines, [files], options, source=None, strict=False, snapshot=False)
    assert scores(site) == scores(workspace)
    assert any(risk for _, risk in scores(site).values())
    push(site_for(hapi, workspace.root), allow_synthetic=True)
    stored = hapi.get("RiskAssessment", params={"date": "2026-12-31", "_summary": "count"}).json()["total"]
    assert stored == len({key[:2] for key in scores(site)})

import json
import socket
import subprocess
import sys

import httpx2
import pytest
from web_clinic import ONCORISK, bundles_of, serving, token_for

from oncorisk.jobs.simulate import simulate
from oncorisk.warehouse.sql import Warehouse

KEY = ("patient_id", "model", "outcome", "horizon_months")
COMPARED = ("status", "band", "model_version", "risk", "risk_low", "risk_high", "earlier_risk")


def test_a_posted_bundle_is_scored_and_nothing_of_it_is_kept(analyst, workspace, tmp_path):
    simulate(tmp_path / "export", patients=1, first=987654, cores=1)
    [(patient_id, bundle)] = bundles_of(tmp_path / "export").items()
    scores = analyst.post("/api/score", content=bundle).json()["scores"]
    assert {row["patient_id"] for row in scores} == {patient_id}
    assert len({row["model"] for row in scores}) == 6
    stored = b"".join(path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())
    assert patient_id.encode() not in stored


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[1]", json.dumps({"resourceType": "Bundle", "entry": 3}).encode()]
)
def test_what_is_not_a_bundle_is_refused(analyst, body):
    assert analyst.post("/api/score", content=body).status_code == 422


@pytest.mark.parametrize(("relation", "status"), [("self", 200), ("next", 422), ("previous", 422)])
def test_one_page_of_a_search_does_not_pass_for_a_whole_chart(analyst, relation, status):
    links = [{"relation": relation, "url": "https://ehr.example/page"}]
    page = {"resourceType": "Bundle", "type": "searchset", "link": links}
    assert analyst.post("/api/score", json=page).status_code == status


def compare_with_the_night(workspace, export, modes):
    """Post each patient of the export, which must also be in the workspace's live run."""
    with Warehouse.open(workspace) as warehouse:
        as_of, rows = warehouse.latest_run().as_of, warehouse.risk_scores().read_all().to_pylist()
        worklist = warehouse.worklist().read_all().to_pylist()
    nightly = {tuple(map(row.get, KEY)): row for row in rows}
    headers = {"Authorization": f"Bearer {token_for(workspace)}"}
    for options in modes:
        scored = set()
        with (
            serving(workspace, *options) as url,
            httpx2.Client(headers=headers, timeout=120, trust_env=False) as client,
        ):
            assert client.post(f"{url}/api/score", content=b"{").status_code == 422
            for patient_id, bundle in bundles_of(export).items():
                answer = client.post(f"{url}/api/score?as_of={as_of}", content=bundle).json()
                assert len(answer["scores"]) == sum(key[0] == patient_id for key in nightly)
                for row in answer["scores"]:
                    expected = nightly[tuple(map(row.get, KEY))]
                    assert list(map(row.get, COMPARED)) == pytest.approx(
                        list(map(expected.get, COMPARED)), abs=1e-5
                    )
                    scored |= {row["model"]} if row["status"] == "scored" else set()
                hers = {task["evidence"] for task in worklist if task["patient_id"] == patient_id}
                assert {task["evidence"] for task in answer["tasks"]} == hers
        assert scored >= {"cardiac", "amenorrhea", "prognosis", "hfa_icos", "predict"}


@pytest.mark.services
def test_a_posted_bundle_gets_the_nights_risks_with_and_without_ray(request, workspace, tmp_path):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        # Ray Serve's replicas listen on every interface, so the test reruns itself with loopback alone.
        isolated = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        command = [*isolated, sys.executable, "-m", "pytest", "-m", "services", request.node.nodeid]
        subprocess.run(command, check=True, cwd=request.config.rootpath)
        return
    subprocess.run([ONCORISK, "--workspace", workspace.root, "demo"], check=True)
    simulate(tmp_path / "export", patients=120)
    compare_with_the_night(workspace, tmp_path / "export", [[], ["--ray"]])

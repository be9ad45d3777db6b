import json

import pytest
from fhir.resources.R4B import get_fhir_model_class
from web_builders import night, person, score, task
from web_clinic import clinic_night

CALL = {
    "hook": "patient-view",
    "hookInstance": "1",
    "context": {"userId": "Practitioner/1", "patientId": "p1"},
}


def valid(resource):
    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    assert not any(empty in json.dumps(resource) for empty in ("null", '""', "[]", "{}"))
    return resource


def pages(client, url, key):
    start = 0
    while start is not None:
        page = client.get(f"{url}&start={start}").json()
        yield from page[key]
        start = page["next"]


def test_paging_gives_the_rows_of_the_export(analyst, warehouse):
    scores = warehouse.risk_scores().read_all()
    assert [row["risk"] for row in pages(analyst, "/api/scores?patients=1", "scores")] == scores[
        "risk"
    ].to_pylist()
    tasks = warehouse.worklist().read_all()["task_id"].to_pylist()
    assert [row["task_id"] for row in pages(analyst, "/api/worklist?limit=1", "tasks")] == tasks


def test_one_patients_scores(analyst):
    [row] = analyst.get("/api/scores?patient_id=p0&model=prognosis").json()["scores"]
    assert (row["patient_id"], row["risk"], row["explanation"]["cluster"]["patients"]) == ("p1", 0.3, 80)
    assert analyst.get("/api/scores?patient_id=nobody").status_code == 404


@pytest.mark.parametrize(("kind", "hers", "everyones"), [("RiskAssessment", 4, 5), ("Task", 2, 2)])
def test_search_read_and_export_give_the_same_valid_resources(analyst, warehouse, kind, hers, everyones):
    clinic_night(warehouse, "2024-03-02", synthetic=True)
    entries = valid(analyst.get(f"/fhir/{kind}?patient=Patient/p1").json())["entry"]
    exported = [valid(json.loads(line)) for line in analyst.get(f"/fhir/export/{kind}.ndjson").iter_lines()]
    assert (len(entries), len(exported)) == (hers, everyones)
    assert sum("HTEST" in json.dumps(each) for each in exported) == 1
    for entry in entries:
        assert analyst.get(entry["fullUrl"]).json() == entry["resource"]
        assert entry["resource"] in exported


def test_a_risk_assessment_gives_percentages_and_says_what_was_not_scored(analyst):
    found = analyst.get("/fhir/RiskAssessment/1-0-cardiac").json()
    assert [each["probabilityDecimal"] for each in found["prediction"]] == [10, 21]
    assert found["note"] == [{"text": "Coronary artery disease. Already diagnosed."}]


def test_the_other_fhir_answers_are_valid(analyst):
    assert valid(analyst.get("/fhir/metadata").json())["fhirVersion"] == "4.0.1"
    assert valid(analyst.get("/fhir/Task?patient=nobody").json())["total"] == 0
    assert valid(analyst.get("/fhir/Task/99").json())["issue"][0]["code"] == "not-found"


def test_a_search_comes_in_pages_and_says_which_parameters_it_used(analyst):
    whole = analyst.get("/fhir/RiskAssessment?patient=p1&method=x").json()
    assert whole["link"] == [
        {"relation": "self", "url": f"{analyst.base_url}/fhir/RiskAssessment?patient=p1"}
    ]
    links, sizes, entries = {"next": "/fhir/RiskAssessment?patient=p1&_count=3"}, [], []
    while "next" in links:
        page = valid(analyst.get(links["next"]).json())
        links = {each["relation"]: each["url"] for each in page["link"]}
        sizes.append((len(page["entry"]), page["total"]))
        entries += page["entry"]
    assert (sizes, entries) == ([(3, 4), (1, 4)], whole["entry"])
    counted = valid(analyst.get("/fhir/RiskAssessment?patient=p1&_count=0").json())
    assert (counted["total"], "entry" in counted, len(counted["link"])) == (4, False, 1)


def test_a_search_by_post_is_the_same_search(analyst):
    posted = analyst.post("/fhir/Task/_search?_count=1", data={"patient": "p1"}).json()
    assert len(posted["entry"]) == 1
    assert posted == analyst.get("/fhir/Task?patient=p1&_count=1").json()
    assert analyst.post("/fhir/Task/_search").status_code == 400


@pytest.mark.parametrize(
    ("who", "total"),
    [("https://ehr.example/Patient/a", 1), ("a,Patient/b", 2), ("a,a,nobody", 1), ("c,d", 1)],
)
def test_each_way_to_name_patients_in_a_search(analyst, warehouse, who, total):
    ids = ("a", "b", "c,d")
    night(warehouse, "2024-03-02", list(map(person, ids)), list(map(task, ids)), list(map(score, ids)))
    assert analyst.get("/fhir/Task", params={"patient": who}).json()["total"] == total


@pytest.mark.parametrize(
    ("url", "status", "code"),
    [
        ("/fhir/Task", 400, "invalid"),
        ("/fhir/Task?patient=p1&_count=-1", 400, "invalid"),
        ("/fhir/Task?patient=p1&status=ready", 400, "invalid"),
        ("/fhir/Task/abc", 404, "not-found"),
        ("/fhir/RiskAssessment/abc", 404, "not-found"),
        ("/fhir/Patient/p1", 404, "not-found"),
        ("/fhir/crash", 500, "exception"),
    ],
)
def test_a_fhir_refusal_is_an_operation_outcome(app, analyst, url, status, code):
    app.get("/fhir/crash")(lambda: 1 / 0)
    answer = analyst.get(url, headers={"Prefer": "handling=strict"})
    assert (answer.status_code, valid(answer.json())["issue"][0]["code"]) == (status, code)


def test_a_misspelt_service_is_not_a_patient_without_tasks(analyst):
    assert [
        analyst.post(f"/cds-services/{each}", json=CALL).status_code
        for each in ("oncorisk-defualt", "default")
    ] == [404, 404]


def test_an_id_that_two_sources_share_is_never_guessed(analyst, warehouse):
    people = [person("p1"), person("p1", source="east")]
    night(warehouse, "2024-03-02", people, [task("p1", source="east")], [score("p1")])
    assert analyst.get("/fhir/Task?patient=p1").status_code == 409
    assert analyst.get("/fhir/Task?patient=p1&source=east").json()["total"] == 1
    services = [each["id"] for each in analyst.get("/cds-services").json()["services"]]
    cards = {each: len(analyst.post(f"/cds-services/{each}", json=CALL).json()["cards"]) for each in services}
    assert cards == {"oncorisk-default": 0, "oncorisk-east": 1}


def test_cards_are_short_and_hold_no_markup_from_the_chart(analyst, warehouse):
    clinic_night(warehouse, "2024-03-02", text="![x](y) <b> www.x.example " + "word " * 40)
    urgent, routine = analyst.post("/cds-services/oncorisk-default", json=CALL).json()["cards"]
    assert (urgent["indicator"], routine["indicator"]) == ("warning", "info")
    assert len(urgent["summary"]) < 140
    assert urgent["detail"].startswith(r"\!\[x\](y) \<b\> www\.x.example")


def test_metrics_count_requests_and_tasks_and_name_nobody(analyst):
    analyst.get("/fhir/Task?patient=p1")
    analyst.get("/api/p1")
    metrics = analyst.get("/metrics").text
    assert 'oncorisk_request_seconds_count{route="/fhir/Task",status="200"} 1.0' in metrics
    assert 'oncorisk_open_tasks{reason="echo_due"} 1.0' in metrics
    assert "p1" not in metrics


def test_ready_fails_when_the_warehouse_does(analyst, warehouse):
    assert analyst.get("/readyz").status_code == 200
    with warehouse.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE runs RENAME TO lost")
    assert [analyst.get(url).status_code for url in ("/healthz", "/readyz")] == [200, 503]

"""The part of benchmarks/product.py that times each web route, for one user at a time."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from os import environ
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import httpx2
import psutil
from fastapi.routing import iter_route_contexts
from harness import Bench, each_size, part
from stand_in import CLIENT, GROUP, standing_in

from oncorisk.serving.web.access import SESSION_COOKIE, csrf_token
from oncorisk.serving.web.accounts import Accounts, Role, new_password
from oncorisk.serving.web.app import create_app
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.workspace import Workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from web_clinic import Page, serving

USER = "benchmark"
REQUESTS, ENOUGH_SECONDS, LARGE_REPLY = 20, 0.5, 10**7
POSTED_FACTS = 40_000  # about the most that fits in the default web.bundle_megabytes
Prepare = Callable[["Visitor"], httpx2.Request]


@dataclass(frozen=True)
class Visitor:
    """An admin. What she does while preparing a request, such as fetching its form, is not timed."""

    client: httpx2.Client
    accounts: Accounts
    password: str
    tasks: list[dict[str, Any]]
    bundle: Path
    chance: Random

    def signed_in(self) -> None:
        session = self.accounts.issue(USER, "session", timedelta(hours=1))
        self.client.cookies.clear()
        self.client.cookies[SESSION_COOKIE], self.client.headers["X-CSRF-Token"] = (
            session,
            csrf_token(session),
        )

    def request(self, method: str, url: str, **body: Any) -> httpx2.Request:
        """The URL's fields are filled from a task drawn at random."""
        return self.client.build_request(method, url.format(**self.chance.choice(self.tasks)), **body)

    def sign_in(self) -> httpx2.Request:
        self.client.headers.pop("X-CSRF-Token", None)
        form = Page(self.client.get("/sign-in")).forms[0] | {"name": USER, "password": self.password}
        return self.request("POST", "/sign-in", data=form)

    def sign_out(self) -> httpx2.Request:
        self.signed_in()
        return self.request("POST", "/sign-out")

    def come_back(self) -> httpx2.Request:
        asked = httpx2.URL(self.client.get("/sign-in/oidc").headers["Location"]).params
        return self.request("GET", f"/sign-in/oidc/callback?code={asked['nonce']}&state={asked['state']}")

    def read_assessment(self) -> httpx2.Request:
        found = self.client.send(self.request("GET", "/fhir/RiskAssessment?patient={patient_id}")).json()
        return self.request("GET", f"/fhir/RiskAssessment/{found['entry'][0]['resource']['id']}")

    def search_by_post(self) -> httpx2.Request:
        form = {"patient": self.chance.choice(self.tasks)["patient_id"]}
        return self.request("POST", "/fhir/RiskAssessment/_search", data=form)

    def open_chart(self) -> httpx2.Request:
        call = {
            "hook": "patient-view",
            "context": {"patientId": self.chance.choice(self.tasks)["patient_id"]},
        }
        return self.request("POST", "/cds-services/oncorisk-default", json=call)

    def post_bundle(self) -> httpx2.Request:
        return self.request("POST", "/api/score", content=self.bundle.read_bytes())

    def note_call(self) -> httpx2.Request:
        return self.request("POST", "/tasks/{task_id}", data={"do": "contact", "choice": "No answer"})


def get(path: str, *variants: str) -> list[tuple[str, str, Prepare]]:
    """A variant is a query to add to the path, or a whole URL."""
    urls = [each if each.startswith("/") else path + each for each in variants or [""]]
    return [
        (f"GET {path}", f"GET {url}", lambda visitor, url=url: visitor.request("GET", url)) for url in urls
    ]


def prepared(route: str, prepare: Prepare) -> tuple[str, str, Prepare]:
    return route, route, prepare


HERS = [
    *get("/patient", "?id={patient_id}"),
    *get("/referral", "?id={patient_id}"),
    *get("/api/scores", "?patient_id={patient_id}"),
    *get("/fhir/RiskAssessment", "?patient={patient_id}"),
    *get("/fhir/Task", "?patient={patient_id}"),
    prepared("GET /fhir/RiskAssessment/{resource_id}", Visitor.read_assessment),
    prepared("POST /fhir/{resource_type}/_search", Visitor.search_by_post),
    prepared("POST /cds-services/{service}", Visitor.open_chart),
    prepared("POST /api/score", Visitor.post_bundle),
]
CASES = [
    *HERS,
    *get("/", "", "?view=overdue", "?reason=echo_due&page=2", "?search={surname}"),
    *get("/audit", "", "?patient={patient_id}"),
    *get("/api/scores", "?patients=200"),
    *get("/api/worklist", "?limit=1000"),
    *get("/fhir/Task/{task_id}"),
    *get(
        "/fhir/export/{resource_type}.ndjson",
        "/fhir/export/Task.ndjson",
        "/fhir/export/RiskAssessment.ndjson",
    ),
    *get("/static/{name}", "/static/style.css"),
    *(case for path in ("/worklist.csv", "/team", "/fhir/metadata", "/cds-services") for case in get(path)),
    *(case for path in ("/metrics", "/healthz", "/readyz", "/openapi.json") for case in get(path)),
    prepared("POST /tasks/{task_id}", Visitor.note_call),
    *get("/sign-in"),
    prepared("POST /sign-in", Visitor.sign_in),
    prepared("POST /sign-out", Visitor.sign_out),
    *get("/sign-in/oidc"),
    prepared("GET /sign-in/oidc/callback", Visitor.come_back),
]


def with_sign_on(issuer: str) -> Any:
    provider = {"issuer": issuer, "client_id": CLIENT, "client_secret": "none", "roles": {GROUP: "navigator"}}
    return patch.dict(environ, ONCORISK_WEB__OIDC=json.dumps(provider))


def offered() -> set[str]:
    with TemporaryDirectory() as folder, with_sign_on("http://127.0.0.1"):
        app = create_app(Workspace.open(Path(folder)))
        with app.state.site.warehouse:
            contexts = iter_route_contexts(app.routes)
            return {f"{method} {route.path}" for route in contexts for method in route.methods - {"HEAD"}}


@part("serve", *(route for route, _, _ in CASES))
def routes(bench: Bench) -> None:
    """Every route, beside a bare FastAPI server that moves as many bytes."""
    for patients in each_size(bench.sizes):
        _time(bench, bench.site(patients), CASES, bench.inputs.bundle())


def time_her_routes(bench: Bench, site: Path) -> None:
    print(f"The posted Bundle holds {POSTED_FACTS:,} of her facts, since all of them would be refused.")
    _time(bench, site, HERS, bench.inputs.bundle(POSTED_FACTS))


def _time(bench: Bench, site: Path, cases: Iterable[tuple[str, str, Prepare]], bundle: Path) -> None:
    with standing_in() as bare, with_sign_on(bare):
        others = set(psutil.Process().children())
        with serving(Workspace.open(site)) as url, _visiting(bench, site, url, bundle) as visitor:
            (server,) = set(psutil.Process().children()) - others
            print(f"{'':52}{'first':>10}{'median':>10}{'CPU':>10}{'kB':>10}   times its baseline")
            bench.timed.add("serve")
            for route, label, prepare in cases:
                visitor.signed_in()
                print(f"{label:52.52}{_figures(visitor, prepare, server, bare)}", flush=True)
                bench.timed.add(route)
            print(f"The server then held {server.memory_info().rss >> 20:,} MB.")


@contextmanager
def _visiting(bench: Bench, site: Path, url: str, bundle: Path) -> Iterator[Visitor]:
    with (
        Warehouse.open(Workspace.open(site)) as warehouse,
        httpx2.Client(base_url=url, timeout=600) as client,
    ):
        accounts, password = Accounts(warehouse), new_password()
        if not accounts.exists(USER):
            accounts.add(USER, Role.ADMIN, None)
        accounts.set_password(USER, password)
        tasks = warehouse.worklist().read_all().select(["task_id", "patient_id", "name"]).to_pylist()
        tasks = [task | {"surname": task["name"].split()[-1]} for task in tasks]
        yield Visitor(client, accounts, password, tasks, bundle, Random(bench.inputs.seed))


def _figures(visitor: Visitor, prepare: Prepare, server: psutil.Process, bare: str) -> str:
    """The first request may load a model or fill a cache, so it stands apart unless it is the only one."""
    client, ours, theirs, cpu, size = visitor.client, [], [], [], 0
    while len(ours) < REQUESTS and sum(ours[1:]) < ENOUGH_SECONDS and size < LARGE_REPLY:
        request, before = prepare(visitor), sum(server.cpu_times()[:2])
        seconds, size = _send(client, request)
        ours.append(seconds)
        cpu.append(sum(server.cpu_times()[:2]) - before)
        theirs.append(
            _send(client, httpx2.Request(request.method, f"{bare}/bytes/{size}", content=request.read()))[0]
        )
    usual, floor, spent = (each[1:] or each for each in (ours, theirs, cpu))
    times = "".join(f"{1000 * each:7,.0f} ms" for each in (ours[0], median(usual), sum(spent) / len(spent)))
    beside = f"{median(usual) / median(floor):.1f} (bare FastAPI, {1000 * median(floor):.1f} ms)"
    return f"{times}{size / 1000:10,.0f}   {beside}"


def _send(client: httpx2.Client, request: httpx2.Request) -> tuple[float, int]:
    began = time.perf_counter()
    response = client.send(request, stream=True)
    size = sum(map(len, response.iter_raw()))
    seconds = time.perf_counter() - began
    sent_away = (
        response.headers.get("Location", "").startswith("/sign-in") and request.url.path != "/sign-out"
    )
    if response.is_error or sent_away:
        sys.exit(f"{request.method} {request.url} was refused with {response.status_code}.")
    return seconds, size

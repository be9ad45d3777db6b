"""A small FHIR server on loopback that holds a client to the IG's rules, and misbehaves on request."""

import gzip
import json
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pytest
from joserfc import jwk, jwt
from resources import ndjson

from oncorisk.core.records import Kind
from oncorisk.features.versions import latest_versions
from oncorisk.ingest.bulk import patience
from oncorisk.jobs import pull as job
from oncorisk.jobs.engines import Engines
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.workspace import Workspace

KEY = jwk.ECKey.generate_key("P-384", {"kid": "key-1"})


@dataclass
class Reply:
    status: int
    body: bytes | dict = b""
    headers: dict = field(default_factory=dict)
    cut: int | None = None  # the connection drops after this many bytes
    unframed: bool = False  # no Content-Length, so a cut looks like the end
    hold: threading.Event | None = None  # awaited before the connection drops


@dataclass
class Request:
    step: str
    method: str
    path: str
    query: dict
    target: str
    headers: dict
    body: bytes


def outcome(code, severity="error", words="Something about Jane Doe"):
    return {
        "resourceType": "OperationOutcome",
        "issue": [{"severity": severity, "code": code, "diagnostics": words}],
    }


def cut(after, **options):
    """A fault that sends only the start of the right answer."""
    return lambda proper: Reply(proper.status, proper.body, proper.headers, cut=after, **options)


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(
            _step(self.command, url.path),
            self.command,
            url.path,
            parse_qs(url.query),
            self.path,
            self.headers,
            body,
        )
        reply = self.server.reply_to(request)
        content = json.dumps(reply.body).encode() if isinstance(reply.body, dict) else reply.body
        self.send_response_only(reply.status)
        for name, value in (
            reply.headers | ({} if reply.unframed else {"Content-Length": len(content)})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: reply.cut])
        if reply.hold:
            reply.hold.wait(60)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


def _step(method, path):
    steps = {
        "smart-configuration": "discovery",
        "metadata": "metadata",
        "/token": "token",
        "$export": "kickoff",
    }
    steps |= {"/jobs/": "delete" if method == "DELETE" else "status", "/files/": "file"}
    return next((step for mark, step in steps.items() if mark in path), "batch")


class Ehr(ThreadingHTTPServer):
    """Like Epic, it allows one export at a time. Its clock moves on a day with each."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = self.file_origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/fhir"
        self.now = datetime(2024, 1, 1, tzinfo=UTC)
        self.key, self.open_to_all, self.token_seconds = KEY, False, 300
        self.requires_token, self.gzips, self.tags = True, False, True
        self.records, self.removed, self.members, self.messages = {}, {}, set(), []
        self.jobs, self.files, self.stored = {}, {}, {}
        self.tokens, self.assertions, self.requests = set(), [], []
        self.faults = defaultdict(deque)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def chart(self, *resources):
        self.records |= {f"{each['resourceType']}/{each['id']}": (each, self.now) for each in resources}
        self.now += timedelta(days=1)

    def remove(self, reference):
        del self.records[reference]
        self.removed[reference] = self.now

    def upset(self, step, *faults):
        """For the next requests: a Reply instead, a function of the right Reply, or None for no fault."""
        self.faults[step].extend(faults)

    def seen(self, step):
        return [each for each in self.requests if each.step == step]

    def reply_to(self, request):
        self.requests.append(request)
        fault = self.faults[request.step].popleft() if self.faults[request.step] else None
        if isinstance(fault, Reply):
            return fault
        public = request.step in ("discovery", "metadata", "token") or self.open_to_all
        public |= request.step == "file" and not self.requires_token
        if not public and request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return Reply(401, outcome("expired"))
        proper = getattr(self, f"_{request.step}")(request)
        return (fault and fault(proper)) or proper

    def _discovery(self, _):
        return Reply(200, {"token_endpoint": f"{self.origin}/token"})

    def _metadata(self, _):
        uris = "http://fhir-registry.smarthealthit.org/StructureDefinition/oauth-uris"
        extension = {"url": uris, "extension": [{"url": "token", "valueUri": f"{self.origin}/token"}]}
        return Reply(200, {"rest": [{"security": {"extension": [extension]}}]})

    def _token(self, request):
        form = {name: value for name, (value,) in parse_qs(request.body.decode()).items()}
        signed = jwt.decode(form["client_assertion"], self.key, algorithms=["RS384", "ES384"])
        claims, used = signed.claims, [each.claims["jti"] for each in self.assertions]
        self.assertions.append(signed)
        valid = (
            form["grant_type"] == "client_credentials"
            and form["client_assertion_type"] == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
            and (claims["iss"], claims["sub"], claims["aud"]) == ("us", "us", f"{self.origin}/token")
            and 0 < claims["exp"] - time.time() <= 300
            and claims["jti"] not in used
            and signed.header["typ"] == "JWT"
        )
        if not valid:
            return Reply(400, {"error": "invalid_client"})
        self.tokens.add(token := f"secret-token-{len(self.assertions)}")
        return Reply(200, {"access_token": token, "token_type": "bearer", "expires_in": self.token_seconds})

    def _kickoff(self, request):
        if (
            request.headers["Prefer"] != "respond-async"
            or request.headers["Accept"] != "application/fhir+json"
        ):
            return Reply(400, outcome("required"))
        if self.jobs:
            return Reply(429, outcome("throttled"))
        since = datetime.fromisoformat(request.query.get("_since", ["1900-01-01T00:00:00Z"])[0])
        types, number, by_type = request.query.get("_type", [""])[0], len(self.requests), defaultdict(list)
        wanted = {f"Patient/{each}" for each in self.members} if "/Group/" in request.path else None
        if request.method == "POST":
            wanted = set(patients_named(request))
        for reference, (resource, updated) in self.records.items():
            hers = wanted is None or resource.get("subject", {}).get("reference", reference) in wanted
            if hers and updated > since and (not types or resource["resourceType"] in types.split(",")):
                by_type[resource["resourceType"]].append(resource)
        gone = [
            {"request": {"method": "DELETE", "url": url}} for url, at in self.removed.items() if at > since
        ]
        deletes = [{"resourceType": "Bundle", "type": "transaction", "entry": gone}]
        self.jobs[f"/jobs/{number}"] = {
            "transactionTime": self.now.isoformat(),
            "requiresAccessToken": self.requires_token,
            "output": [self._listed(number, each) for each in by_type.values()],
            "deleted": [self._listed(number, deletes)] if gone and "_since" in request.query else [],
            "error": [self._listed(number, self.messages)] if self.messages else [],
        }
        self.now += timedelta(days=1)
        return Reply(202, headers={"Content-Location": f"{self.origin}/jobs/{number}"})

    def _listed(self, number, resources):
        kind = resources[0]["resourceType"]
        self.files[path := f"/files/{number}/{kind}"] = ndjson(resources)
        return {
            "type": kind,
            "url": f"{self.file_origin}{path}?signature=secret-link",
            "count": len(resources),
        }

    def _status(self, request):
        return Reply(200, self.jobs[request.path]) if request.path in self.jobs else Reply(404)

    def _delete(self, request):
        return Reply(202 if self.jobs.pop(request.path, None) else 404)

    def _file(self, request):
        content = gzip.compress(self.files[request.path], mtime=0) if self.gzips else self.files[request.path]
        headers = {"Content-Encoding": "gzip"} if self.gzips else {}
        headers |= {"ETag": f'"{sha256(content).hexdigest()}"'} if self.tags else {}
        if "Range" not in request.headers or request.headers["If-Range"] != headers.get("ETag"):
            return Reply(200, content, headers)
        start = int(request.headers["Range"].removeprefix("bytes=").rstrip("-"))
        if start >= len(content):
            return Reply(416)
        span = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        return Reply(206, content[start:], headers | span)

    def _batch(self, request):
        answers = []
        for entry in json.loads(request.body)["entry"]:
            if fault := self.faults["entry"].popleft() if self.faults["entry"] else None:
                answers.append({"response": {"status": str(fault.status), "outcome": fault.body}})
                continue
            self.stored[entry["request"]["url"]] = entry["resource"]
            answers.append({"response": {"status": "200 OK"}})
        return Reply(200, {"resourceType": "Bundle", "type": "batch-response", "entry": answers})


def patients_named(kickoff):
    parameters = json.loads(kickoff.body)["parameter"]
    return [each["valueReference"]["reference"] for each in parameters if each["name"] == "patient"]


@pytest.fixture
def ehr():
    with Ehr() as server:
        yield server


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that the client meant to sleep."""
    asked = []
    monkeypatch.setattr(patience, "sleep", asked.append)
    return asked


def connected(workspace, ehr, section="pull", **settings):
    """`workspace`, read anew with settings for this server. A setting of None is left out."""
    key_file = workspace.root.parent / "key.json"
    key_file.write_text(json.dumps(KEY.as_dict(private=True)))
    settings = {"url": ehr.url, "client_id": "us", "key_file": str(key_file), "attempts": 4} | settings
    lines = (
        f"{section}.{name} = {json.dumps(value)}\n" for name, value in settings.items() if value is not None
    )
    workspace.settings_file.write_text("".join(lines))
    return Workspace.open(workspace.root)


def pull(workspace, **options):
    """Small exports are loaded without starting Spark."""
    with Engines(workspace) as engines:
        job.pull(workspace, engines, job.Options(**options))


def held(workspace):
    """Each live record, as Type/id, with its value if it has one."""
    records = Records(workspace)
    rows = pa.concat_tables(records.read(kind) for kind in (Kind.ENTITY, Kind.FACT))
    live = latest_versions(rows, {}).to_pylist() if len(rows) else []
    return {f"{row['type']}/{row['id']}": row["value"] for row in live if not row["removed"]}


def downloads(workspace):
    return sorted(path for path in workspace.root.glob("pull/*/download/**/*") if path.is_file())

"""Writing resources to a server in batch Bundles, each under its own id."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from oncorisk.core.errors import InputError
from oncorisk.ingest.bulk.refusals import Issue, Outcome, is_passing
from oncorisk.ingest.bulk.server import Server
from oncorisk.ingest.bulk.wire import FHIR_JSON, Call
from oncorisk.ingest.fhir.elements import Element
from oncorisk.ingest.fhir.layout import NOT_JSON

_HEADERS = {"Accept": FHIR_JSON, "Content-Type": FHIR_JSON, "Prefer": "return=minimal"}


class _Response(Element):
    status: str | int = ""
    outcome: Outcome | None = None


class _Entry(Element):
    response: _Response | None = None
    resource: Outcome | None = None  # where some servers put an entry's error


class _Bundle(Element):
    entry: list[_Entry]


class Result(NamedTuple):
    status: int  # 0 if the server gave none
    issues: list[Issue]

    @property
    def stored(self) -> bool:
        return 200 <= self.status < 300

    @property
    def may_pass(self) -> bool:
        return not self.stored and (self.status == 409 or is_passing(self.status, self.issues))


def put_all(server: Server, resources: Sequence[dict[str, Any]]) -> list[Result]:
    """One result for each resource. Those that fail for a passing reason are sent again."""
    results = _put(server, resources)
    for retries in range(server.wire.attempts - 1):
        if not (again := [number for number, result in enumerate(results) if result.may_pass]):
            break
        server.wire.patience.wait(retries, why=f"The server put off {len(again):,} of a batch.")
        for number, result in zip(again, _put(server, [resources[each] for each in again]), strict=True):
            results[number] = result
    return results


def _put(server: Server, resources: Sequence[dict[str, Any]]) -> list[Result]:
    paths = [f"{each['resourceType']}/{each['id']}" for each in resources]
    entries = [
        {"fullUrl": f"{server.base}/{path}", "resource": resource, "request": {"method": "PUT", "url": path}}
        for path, resource in zip(paths, resources, strict=True)
    ]
    bundle = {"resourceType": "Bundle", "type": "batch", "entry": entries}
    call = Call("send a batch", "POST", server.base, _HEADERS, bundle)
    answer = server.ask(call)
    if answer.status != 200:
        advice = (
            "Lower `batch_size`." if answer.status == 413 else "Check that it takes batch Bundles at `url`."
        )
        raise server.refusal(call, answer, advice)
    try:
        answers = msgspec.json.decode(answer.body, type=_Bundle).entry
    except NOT_JSON:
        answers = []
    if len(answers) != len(entries):
        raise InputError(
            "Could not send a batch: the answer is not a Bundle with one entry for each of ours."
        )
    return [_result(entry) for entry in answers]


def _result(entry: _Entry) -> Result:
    response = entry.response or _Response()
    status, outcome = str(response.status)[:3], response.outcome or entry.resource or Outcome()
    return Result(int(status) if status.isdecimal() else 0, list(outcome.issue or ()))

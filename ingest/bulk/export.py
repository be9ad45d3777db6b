"""The requests of one Bulk Data export: kick-off, status and delete."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from urllib.parse import quote, urljoin

import msgspec

from oncorisk.core.errors import InputError
from oncorisk.core.settings.bulk import PullSettings
from oncorisk.ingest.bulk.patience import retry_after
from oncorisk.ingest.bulk.refusals import RefusedError
from oncorisk.ingest.bulk.server import Server
from oncorisk.ingest.bulk.wire import FHIR_JSON, Answer, Call
from oncorisk.ingest.fhir.columns import parse_instant
from oncorisk.ingest.fhir.elements import Element, Many
from oncorisk.ingest.fhir.layout import NOT_JSON

# Without no-cache, HAPI answers a request that it has lately seen with the same old export.
_ASYNC = {"Accept": FHIR_JSON, "Prefer": "respond-async", "Cache-Control": "no-cache"}
_JSON = {"Accept": "application/json"}


class ExportFailedError(InputError):
    """This export will never finish, unlike one whose server is only away."""


class Listed(Element):
    url: str
    type: str | None = None
    count: int | None = None


class _Link(Element):
    relation: str = ""
    url: str = ""


class _Page(Element):
    transaction_time: str
    requires_access_token: bool = False
    output: Many[Listed] = None
    deleted: Many[Listed] = None
    error: Many[Listed] = None
    outcome: Many[Listed] = None
    link: Many[_Link] = None


@dataclass(frozen=True)
class Listing:
    """The server's manifest, all of its pages."""

    time: datetime
    requires_token: bool
    files: dict[str, list[Listed]]  # under output, deleted and error


class Selection(msgspec.Struct, frozen=True):
    """What is exported. A `_since` holds only for the selection that it came from."""

    endpoint: str
    types: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()

    @classmethod
    def of(cls, base: str, settings: PullSettings) -> "Selection":
        level = "" if settings.whole_server else "/Patient"
        level = f"/Group/{quote(settings.group, safe='')}" if settings.group else level
        types = sorted({"Patient", *settings.types}) if settings.types else []
        return cls(f"{base}{level}/$export", tuple(types), tuple(sorted(settings.type_filters)))

    def only_patients(self) -> "Selection":
        filters = (each for each in self.filters if each.startswith("Patient?"))
        return Selection(self.endpoint, ("Patient",), tuple(filters))


def kick_off(
    server: Server, selection: Selection, *, since: datetime | None = None, patients: Sequence[str] = ()
) -> str:
    """Start an export, and return its status URL."""
    query = [("_typeFilter", each) for each in selection.filters]
    query += [("_type", ",".join(selection.types))] if selection.types else []
    query += [("_since", f"{since:%Y-%m-%dT%H:%M:%SZ}")] if since else []
    if patients:
        parameters: list[dict] = [{"name": name, "valueString": value} for name, value in query]
        parameters += [
            {"name": "patient", "valueReference": {"reference": f"Patient/{id}"}} for id in patients
        ]
        body = {"resourceType": "Parameters", "parameter": parameters}
        call = Call(
            "start the export", "POST", selection.endpoint, _ASYNC | {"Content-Type": FHIR_JSON}, body
        )
    else:
        # A bare comma separates types, and before version 3 of the IG it separated filters too.
        pairs = (f"{name}={quote(value, safe=',' if name == '_type' else '')}" for name, value in query)
        url = f"{selection.endpoint}?{'&'.join(pairs)}".rstrip("?")
        call = Call("start the export", "GET", url, _ASYNC)
    answer = server.ask(call)
    if answer.status == 202 and (location := answer.headers.get("Content-Location")):
        return _resolved(answer, location)
    advice = "Check `url`, `group` and `types`, and that it offers Bulk Data export."
    advice += " If it does not take `_since`, pass --full." if since else ""
    raise server.refusal(call, answer, advice, quote=not patients)


def await_listing(server: Server, status_url: str) -> Listing:
    pages, url, seen = [], status_url, set()
    while url and url not in seen:
        seen.add(url)
        answer = _await(server, url)
        try:
            page = msgspec.json.decode(answer.body.decode("utf-8-sig"), type=_Page, strict=False)
        except NOT_JSON:
            raise _no_manifest() from None
        for listed in _all(page.output, page.deleted, page.error, page.outcome):
            listed.url = _resolved(answer, listed.url)
        pages.append(page)
        url = next((_resolved(answer, each.url) for each in page.link or () if each.relation == "next"), "")
    if (time := parse_instant(pages[0].transaction_time)) is None:
        raise _no_manifest()
    files = {
        "output": _all(*(page.output for page in pages)),
        "deleted": _all(*(page.deleted for page in pages)),
        "error": _all(*(page.error for page in pages), *(page.outcome for page in pages)),
    }
    return Listing(time, pages[0].requires_access_token, files)


def delete(server: Server, status_url: str) -> None:
    call = Call("delete the export on the server", "DELETE", status_url, _JSON)
    answer = server.ask(call)
    if answer.status >= 300 and answer.status not in (404, 410):
        raise server.refusal(call, answer)


def _await(server: Server, url: str) -> Answer:
    call = Call("get the export", "GET", url, _JSON)
    for polls in count():
        try:
            answer = server.ask(call)
        except RefusedError as refusal:
            # Some servers report a failed or expired export as `exception`, which FHIR counts as passing.
            is_exception = any(issue.code == "exception" for issue in refusal.issues)
            if is_exception and refusal.status in (404, 410, 500) and refusal.doing == call.doing:
                raise ExportFailedError(str(refusal)) from None
            raise
        if answer.status != 202:
            break
        progress = answer.headers.get("X-Progress", "")[:100]
        shown = f" ({progress})" if progress and progress.isprintable() else ""
        server.wire.patience.wait(polls, retry_after(answer.headers), why=f"The export is not ready{shown}.")
    if answer.status == 200:
        return answer
    error = server.refusal(call, answer)
    if answer.status in (401, 403):
        raise error
    raise ExportFailedError(str(error))


def _no_manifest() -> InputError:
    # Not a failed export: a gateway's sign-in or maintenance page also comes as a 200.
    return InputError("Could not get the export: the answer is not a Bulk Data manifest with a time.")


def _all(*lists: Many[Listed]) -> list[Listed]:
    return [listed for each in lists for listed in each or ()]


def _resolved(answer: Answer, url: str) -> str:
    try:
        return urljoin(str(answer.url), url)
    except ValueError:
        raise InputError("The server gave an address that is not a URL.") from None

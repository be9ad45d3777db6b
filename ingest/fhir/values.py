"""Accounting for one JSON value, whatever it is: a resource, a Bundle, an array, or none of these."""

import re
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_hexdigest

from oncorisk.core.records import ENTITY_DOMAINS, Domain
from oncorisk.ingest.fhir.collector import Collector
from oncorisk.ingest.fhir.elements import BadRecordError, Row
from oncorisk.ingest.fhir.layout import NOT_JSON
from oncorisk.ingest.fhir.references import Scope, read_head, split_url
from oncorisk.ingest.fhir.resources import DOMAINS, Bundle, Entry, LooseBundle, decode_resource
from oncorisk.ingest.receipts import DELETE

MAX_BUNDLE_DEPTH = 16
BAD = (*NOT_JSON, BadRecordError)
Json = Raw | bytes
_LAST_VERSION = "9" * 18
_TYPE_NAME = re.compile(r"[A-Z][A-Za-z]{2,40}")
_SPELLINGS = {name.lower(): name for name in (*DOMAINS, "Bundle")}
_REFERRED_TO = {*ENTITY_DOMAINS, Domain.ENCOUNTER, Domain.CONDITION}


class ValueReader:
    """`time` is the version time of a record that states none."""

    def __init__(self, out: Collector, strict: bool) -> None:
        self._out, self._strict = out, strict
        self._depth = 0

    def read(self, json: Raw, scope: Scope, time: str | None) -> None:
        try:
            is_array = memoryview(json)[:1] == b"["
            elements = msgspec.json.decode(json, type=list[Raw]) if is_array else [json]
        except RecursionError as error:
            self._out.reject(None, reason_for(error), json)
            return
        for element in elements:
            resource = _decoded(element)
            if isinstance(resource, Exception):
                self._explain(element, resource, time)
            else:
                self.take(resource, element, scope, time)

    def take(
        self, resource: Any, json: Json, scope: Scope, time: str | None, entry: Entry | None = None
    ) -> None:
        name = type(resource).__name__
        if name not in DOMAINS:
            if isinstance(resource, Bundle):
                self._read_bundle(resource, time)
            else:
                self._out.skip(name)
            return
        try:
            if self._strict:
                from oncorisk.ingest.fhir.strict import validate  # its import alone takes a second

                validate(name, bytes(json))
            rows = resource.flatten(scope)
        except BAD as error:
            self._out.reject(name, reason_for(error), json)
            return
        identity, meta = resource.id, resource.meta
        if entry:
            identity, url = identity or _id_for(entry), entry.full_url
            if url and url[9:] != identity and url.startswith("urn:") and rows[0].domain in _REFERRED_TO:
                rows[0].aliases = [*(rows[0].aliases or ()), url]
        self._out.add(name, identity, (meta and meta.last_updated) or time, meta and meta.version_id, rows)

    def _read_bundle(self, bundle: Bundle, time: str | None) -> None:
        if self._depth >= MAX_BUNDLE_DEPTH:
            self._out.reject("Bundle", f"Bundles are nested over {MAX_BUNDLE_DEPTH} deep")
            return
        own_time = bundle.timestamp or (bundle.meta and bundle.meta.last_updated)
        time = own_time or time
        entries = [(entry, _decoded(entry.resource)) for entry in bundle.entry or ()]
        if bundle.type == "history":  # it lists the newest version first, and position breaks ties
            entries.reverse()
        scope = Scope(
            {
                entry.full_url: (type(resource).__name__, getattr(resource, "id", None) or _id_for(entry))
                for entry, resource in entries
                if entry.full_url and not isinstance(resource, Exception)
            }
        )
        # An export's deletes have the export's time, and must win that tie whatever their file is called.
        version = _LAST_VERSION if not own_time and not any(entry.resource for entry, _ in entries) else None
        self._depth += 1
        for entry, resource in entries:
            when = (entry.response and entry.response.last_modified) or time
            if entry.request and entry.request.method == DELETE:
                self._delete(entry, entry.request.url or entry.full_url or "", when, version)
            elif _is_patch(entry):
                self._out.reject(None, "a patch cannot be applied; send the whole record", entry.resource)
            elif not isinstance(resource, Exception):
                self.take(resource, entry.resource, scope, when, entry)
            elif entry.resource:
                self._explain(entry.resource, resource, when)
            else:
                self._out.skip("Bundle.entry")
        self._depth -= 1

    def _delete(self, entry: Entry, url: str, time: str | None, default_version: str | None) -> None:
        name, identity, version = split_url(url)
        if not _TYPE_NAME.fullmatch(name):
            self._out.reject(DELETE, "a delete does not name its target as Type/id")
        elif name not in DOMAINS:
            self._out.skip(DELETE)
        elif not identity or "?" in url:
            self._out.reject(DELETE, "a delete by search cannot be applied; it needs the record's id")
        else:
            if entry.response and entry.response.etag:
                version = entry.response.etag.removeprefix("W/").strip('"')
            self._out.add(
                name,
                identity,
                time,
                version or default_version,
                [Row(DOMAINS[name], removed=True, text=DELETE)],
            )

    def _explain(self, json: Raw, error: Exception, time: str | None) -> None:
        """What did not decode is of a type that we do not use, or holds a bad entry, or is bad."""
        try:
            name = read_head(json).resource_type
        except NOT_JSON:
            name = None
        if not isinstance(name, str) or not _TYPE_NAME.fullmatch(name):
            untyped = isinstance(error, msgspec.ValidationError)
            self._out.reject(
                None, "it is not a FHIR resource with a resourceType" if untyped else reason_for(error), json
            )
        elif _SPELLINGS.get(name.lower(), name) != name:
            self._out.reject(None, "its resourceType is in the wrong letter case", json)
        elif name == "Bundle":
            self._salvage(json, time)
        elif name in DOMAINS:
            self._out.reject(name, reason_for(error), json)
        else:
            self._out.skip(name)

    def _salvage(self, json: Raw, time: str | None) -> None:
        try:
            loose = msgspec.json.decode(json, type=LooseBundle)
        except NOT_JSON as error:
            self._out.reject(None, reason_for(error), json)
            return
        entries = []
        for raw in loose.entry or ():
            try:
                entries.append(msgspec.json.decode(raw, type=Entry))
            except NOT_JSON as error:
                self._out.reject(None, reason_for(error))
        self._read_bundle(
            Bundle(meta=loose.meta, type=loose.type, timestamp=loose.timestamp, entry=entries), time
        )


def _decoded(json: Json) -> Any:
    """The resource, or the error."""
    try:
        return decode_resource(json)
    except NOT_JSON as error:
        return error.with_traceback(None)


def _is_patch(entry: Entry) -> bool:
    """A history names the same method beside the whole record that resulted."""
    if not (entry.request and entry.request.method == "PATCH" and entry.resource):
        return False
    try:
        return read_head(entry.resource).resource_type in ("Binary", "Parameters")
    except NOT_JSON:
        return False


def _id_for(entry: Entry) -> str:
    """An entry to be created has no id yet. Its URL, or else its content, names it the same way each time."""
    url = entry.full_url or ""
    named = url.removeprefix("urn:uuid:") if url.startswith("urn:") else split_url(url)[1]
    return named or xxh3_128_hexdigest(memoryview(entry.resource))


def reason_for(error: Exception) -> str:
    """msgspec's messages name types, our fields and offsets, and quote a value only after "Invalid"."""
    if isinstance(error, RecursionError):
        return "its JSON is nested too deeply"
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8"
    if is_cut_short(error):
        return "its JSON is cut short"
    if str(error).endswith(".modifierExtension`"):
        return "it has a modifierExtension, which may change its meaning"
    return "an element has an invalid value" if str(error).startswith("Invalid") else str(error)


def is_cut_short(error: Exception) -> bool:
    return str(error) == "Input data was truncated"

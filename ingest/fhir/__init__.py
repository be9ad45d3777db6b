"""FHIR R4 JSON into record rows."""

from datetime import UTC, datetime

import msgspec
import pyarrow as pa

from oncorisk.core.records import RECORDS
from oncorisk.core.settings.ingest import IngestSettings
from oncorisk.ingest.fhir.decoder import Decoder
from oncorisk.ingest.fhir.elements import Element, Many
from oncorisk.ingest.fhir.layout import NOT_JSON
from oncorisk.ingest.receipts import Ledger
from oncorisk.ingest.rows import Delivery


class _Link(Element):
    relation: str | None = None


class _Linked(Element):
    link: Many[_Link] = None


def is_one_page(content: bytes) -> bool:
    """Whether this is a Bundle that links to other pages of a search."""
    try:
        links = msgspec.json.decode(content, type=_Linked).link
    except NOT_JSON:
        return False
    return any(each.relation in ("next", "prev", "previous") for each in links or ())


def decode_bytes(content: bytes, *, source: str = "default", delivery: int = 1) -> pa.Table:
    """A Bundle, a resource, an array or NDJSON as RECORDS rows, with quarantine rows for what is bad."""
    decoder = Decoder(Delivery(source, delivery, datetime.now(UTC)), Ledger(), IngestSettings())
    decoder.begin("request")
    return pa.concat_tables([RECORDS.empty_table(), *decoder.read_all(content), *decoder.flush()])

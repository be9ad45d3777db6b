"""The rows that every source format is decoded into. They keep the source's own codes and dates."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import msgspec
import pyarrow as pa

# The simulator puts this in Patient.meta.tag; only such patients count as simulated.
SIMULATED_TAG = "urn:oncorisk:simulated"


class Kind(StrEnum):
    """The partitions of the records table."""

    FACT = "fact"
    ENTITY = "entity"  # what facts refer to across patients: see ENTITY_DOMAINS
    QUARANTINE = "quarantine"  # file, line and the reason in `text`; never the content
    RECEIPT = "receipt"  # one per loaded file: its hash in `id`, its counts in `detail`
    SNAPSHOT = "snapshot"  # this delivery held every live record of this source and type


class Domain(StrEnum):
    """What a row is about, whatever the source calls its table."""

    PATIENT = "patient"
    PRACTITIONER = "practitioner"
    DRUG = "drug"
    BINARY = "binary"
    ENCOUNTER = "encounter"
    CONDITION = "condition"
    OBSERVATION = "observation"
    MEDICATION = "medication"
    PROCEDURE = "procedure"
    NOTE = "note"


ENTITY_DOMAINS = frozenset({Domain.PATIENT, Domain.PRACTITIONER, Domain.DRUG, Domain.BINARY})
# Types that can have the same id in one domain. Their records also answer to "Type/id".
SHARING_A_DOMAIN = ("Medication", "Substance", "Practitioner", "PractitionerRole")


class Mode(StrEnum):
    """Whether a fact took place."""

    DONE = "done"  # observed, diagnosed, performed or administered
    REPORTED = "reported"  # dispensed, or said to be taken
    ORDERED = "ordered"  # an order that is active, on hold, stopped or completed
    PLANNED = "planned"  # a draft, proposal, plan or booking


class Origin(StrEnum):
    """Where a fact came from, most trusted first."""

    REGISTRY = "registry"
    STRUCTURED = "structured"
    TEXT = "text"
    DERIVED = "derived"


# One row per part of a record version. Part 0 is the record itself; a panel's components, a condition's
# stage and a drug's ingredients are further parts, and each part repeats the record's subject and times.
RECORDS = pa.schema(
    [
        ("kind", pa.string()),
        ("source", pa.string()),
        ("type", pa.string()),  # the source's resource type or table name
        ("id", pa.string()),
        ("part", pa.int32()),
        # These six, in this order, decide which version wins.
        ("version_time", pa.timestamp("us", "UTC")),
        ("version_number", pa.int64()),  # 0 when the source sends none
        ("delivery", pa.int64()),
        ("file", pa.string()),
        ("line", pa.int64()),
        ("entry", pa.int32()),  # the position within a line that holds a Bundle or an array
        ("removed", pa.bool_()),  # deleted, retracted, refuted or not done; a delete needs no payload
        ("domain", pa.string()),
        ("mode", pa.string()),
        ("origin", pa.string()),  # null means structured
        # A reference is the target's bare id, or else one of its aliases: "urn:uuid:…", or
        # "identifier=system|value". Every record also answers to "urn:uuid:" plus its id.
        ("aliases", pa.list_(pa.string())),
        ("subject", pa.string()),
        ("encounter", pa.string()),
        ("target", pa.string()),  # a medication's or drug's drug, a note's binary, an encounter's clinician
        # ISO 8601 as the source gave it, from "2020" to an instant with or without an offset.
        ("time", pa.string()),  # when it happened or began; for an order, when it was written
        ("end", pa.string()),
        ("charted", pa.string()),  # when it reached the chart
        ("codes", pa.string()),  # see join_codings
        ("site", pa.string()),  # body site and side, as codings
        ("reason", pa.string()),  # what a treatment was for, as codings
        ("value", pa.float64()),  # a result, a dose, or the low end of a range
        ("value_high", pa.float64()),  # the high end of a range
        ("comparator", pa.string()),
        ("unit", pa.string()),
        ("upper_limit", pa.float64()),  # of the normal range, in `unit`
        ("interpretation", pa.string()),  # an HL7 flag such as H, HH or N
        ("value_codes", pa.string()),
        ("text", pa.string()),  # a result as text or a date, a note's plain text, a clinician's name
        ("detail", pa.string()),  # JSON: a patient's Demographics
    ]
)


class Demographics(msgspec.Struct, omit_defaults=True):
    """The payload of a patient record."""

    name: str | None = None
    mrn: str | None = None  # never a social security number
    phone: str | None = None
    language: str | None = None
    sex: str | None = None  # female, male or other
    race: str | None = None
    born: str | None = None
    deceased: bool = False
    died: str | None = None
    site: str | None = None
    clinician: str | None = None
    clinician_reference: str | None = None
    replaced_by: list[str] = []
    replaces: list[str] = []
    simulated: bool = False


class Coding(NamedTuple):
    """A code as the source wrote it. Free text is a coding with only a display."""

    system: str
    code: str
    display: str


CODING_SEPARATOR, FIELD_SEPARATOR = "\x1e", "\x1f"


def join_codings(codings: Iterable[tuple[str, str, str]]) -> str | None:
    """Pack codings into one string, so that a column of them is mapped once per distinct value."""
    return CODING_SEPARATOR.join(FIELD_SEPARATOR.join(coding) for coding in codings) or None


def split_codings(packed: str | None) -> list[Coding]:
    # A display may itself hold a separator, which leaves a fragment with too few fields.
    fields = (coding.split(FIELD_SEPARATOR, 2) for coding in (packed or "").split(CODING_SEPARATOR))
    return [Coding(*three) for three in fields if len(three) == 3]

"""The FHIR data types that we read, and the row that resources are flattened into.

Structs declare only the elements that we keep, and msgspec skips the rest without building it.
"""

from functools import lru_cache
from typing import TypeAlias, TypeVar

import msgspec
from msgspec import Raw

from oncorisk.core.records import CODING_SEPARATOR, Mode, join_codings, split_codings

T = TypeVar("T")
Many: TypeAlias = list[T] | None  # dumps from data frames write null where FHIR omits an element
ABSENT = Raw()
UCUM = "http://unitsofmeasure.org"


class BadRecordError(ValueError):
    """A reason for quarantine. It never quotes the record."""


class Row(msgspec.Struct, gc=False):
    """The payload columns of RECORDS."""

    domain: str
    subject: str | None = None
    encounter: str | None = None
    time: str | None = None
    end: str | None = None
    charted: str | None = None
    codes: str | None = None
    mode: str = Mode.DONE.value
    removed: bool = False
    site: str | None = None
    reason: str | None = None
    target: str | None = None
    value: float | None = None
    value_high: float | None = None
    comparator: str | None = None
    unit: str | None = None
    upper_limit: float | None = None
    interpretation: str | None = None
    value_codes: str | None = None
    text: str | None = None
    detail: str | None = None
    aliases: list[str] | None = None

    def part(self, domain: str, codes: str | None = None) -> "Row":
        """A further row of the same record, with its patient and times."""
        return Row(
            domain,
            self.subject,
            self.encounter,
            self.time,
            self.end,
            self.charted,
            codes,
            self.mode,
            self.removed,
        )


class Element(msgspec.Struct, gc=False, rename="camel"):
    pass


class Coding(Element):
    system: str | None = None
    code: str | None = None
    display: str | None = None


class Period(Element):
    start: str | None = None
    end: str | None = None


class Quantity(Element):
    value: float | None = None
    comparator: str | None = None
    unit: str | None = None
    system: str | None = None
    code: str | None = None

    def best_unit(self) -> str | None:
        return self.code if self.code and (self.system == UCUM or not self.unit) else self.unit


class Range(Element):
    low: Quantity | None = None
    high: Quantity | None = None


class Identifier(Element):
    system: str | None = None
    value: str | None = None
    use: str | None = None
    type: Raw = ABSENT


class Reference(Element):
    reference: str | None = None
    type: str | None = None
    identifier: Identifier | None = None
    display: str | None = None


class Extension(Element):
    url: str = ""
    extension: "list[Extension] | None" = None
    value_codeable_concept: Raw = ABSENT
    value_coding: Coding | None = None
    value_code: str | None = None
    value_string: str | None = None
    value_date_time: str | None = None


class Meta(Element):
    last_updated: str | None = None
    version_id: str | None = None


class Resource(Element, tag_field="resourceType", tag=True):
    id: str | None = None
    meta: Meta | None = None
    contained: Many[Raw] = None
    # One may reverse a record's meaning, so FHIR forbids reading past it. Only an empty list decodes.
    modifier_extension: tuple[()] | None = None


class _Concept(Coding):
    """A CodeableConcept, or the bare Coding that a few elements are."""

    coding: Many[Coding] = None
    text: str | None = None
    extension: Many[Extension] = None


_decode_concepts = msgspec.json.Decoder(list[_Concept | None] | _Concept | None).decode
_SIDE_EXTENSIONS = ("mcode-laterality-qualifier", "mcode-body-location-qualifier", "laterality")


@lru_cache(maxsize=50_000)
def pack(json: bytes) -> str | None:
    """The codings of a concept, or of a list of them.

    Concepts repeat, so resources leave them as raw JSON, and each distinct one is decoded once.
    """
    try:
        found = _decode_concepts(json) if json else None
    except msgspec.ValidationError:
        raise BadRecordError("a coded element is not a CodeableConcept") from None
    return together(*map(_pack_one, filter(None, found if isinstance(found, list) else [found])))


def _pack_one(concept: _Concept) -> str | None:
    codings = [
        (each.system or "", each.code or "", each.display or "")
        for each in concept.coding or [concept]
        if each.code or each.display
    ]
    if concept.text and all(concept.text != display for _, _, display in codings):
        codings.append(("", "", concept.text))
    sides = (each.value_codeable_concept for each in extensions(concept.extension, _SIDE_EXTENSIONS))
    return together(join_codings(codings), *map(codings_of, sides))


def codings_of(concept: Raw) -> str | None:
    return pack(b"" + concept)  # a third of the cost of bytes(concept)


@lru_cache(maxsize=10_000)
def _codes_in(json: bytes) -> tuple[str, ...]:
    codings = split_codings(pack(json))
    spelt_out = ("-".join(each.display.lower().split()) for each in codings)
    return tuple(each.code for each in codings if each.code) or tuple(spelt_out)


def codes_of(concept: Raw) -> tuple[str, ...]:
    """The bare codes, for statuses and flags. Text alone, as in "Entered in Error", is spelt as a code."""
    return _codes_in(b"" + concept)


def as_coding(text: str | None) -> str | None:
    return join_codings([("", "", text)]) if text else None


def together(*packed: str | None) -> str | None:
    return CODING_SEPARATOR.join(filter(None, packed)) or None


def extensions(found: Many[Extension], names: str | tuple[str, ...]) -> list[Extension]:
    return [each for each in found or () if each.url.endswith(names)]


def span(instant: str | None, period: Period | None) -> tuple[str | None, str | None]:
    """The start and end of an element that may be given either way."""
    if period is None:
        return instant, None
    return instant or period.start or period.end, period.end

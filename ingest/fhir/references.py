"""Every form of FHIR reference, reduced to the target's id or one of its aliases."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar
from urllib.parse import unquote

import msgspec

from oncorisk.core.records import SHARING_A_DOMAIN
from oncorisk.ingest.fhir.elements import Element, Identifier, Many, Reference, Resource, pack

R = TypeVar("R", bound=Resource)
NOT_A_PATIENT = ""  # the subject of a record about a group, a device or a place
# By name, by OID, or by HL7's identifier types SS and SB.
_SSN_SYSTEM = re.compile(
    r"(?<![a-z])ssn(?![a-z])|social.?security|2\.16\.840\.1\.113883\.4\.1 |\x1fS[SB]\x1f", re.IGNORECASE
)
_SSN_SHAPE = re.compile(r"\d{3}-\d\d-\d{4}")
_OTHER_SUBJECTS = frozenset({"Group", "Device", "Location", "Practitioner", "Organization", "RelatedPerson"})
# An id is unique only within its type, so `Organization/1` must not be taken for `Practitioner/1`.
_PREFIXES = dict.fromkeys(("binary", "condition", "encounter"), "") | {
    name.lower(): f"{name}/" for name in SHARING_A_DOMAIN
}


class Head(Element):
    """What can be read of any resource, whatever is wrong with the rest."""

    resource_type: object = None
    id: object = None


read_head = msgspec.json.Decoder(Head).decode


class _Identified(Resource, tag="Patient"):
    identifier: Many[Identifier] = None


class Scope:
    """Resolves references among the resources of one Bundle, or of none."""

    def __init__(self, entries: Mapping[str, tuple[str, str]] | None = None) -> None:
        self._entries = entries or {}  # fullUrl -> type and id
        self._targets: dict[str | None, str] = {}
        self._patients: dict[str | None, str] = {}

    def target(self, reference: Reference | None) -> str | None:
        if reference is None:
            return None
        found = self._targets.get(reference.reference)
        if found is None:
            name, found = self.locate(reference)
            if (prefix := _PREFIXES.get(name.rpartition("/")[2].lower()) if name else "") is None:
                return None
            if prefix and found and not found.startswith(("urn:", "identifier=")):
                found = prefix + found
            if found and reference.reference:
                self._targets[reference.reference] = found
        return found

    def patient(self, reference: Reference | None, holder: Resource) -> str | None:
        if reference is None:
            return None
        found = self._patients.get(reference.reference)
        if found is not None:
            return found
        if holder.contained and (inline := contained(holder, reference, _Identified)):
            return next(iter(aliases_of(inline.identifier) or ()), None)
        name, found = self.locate(reference)
        if name in _OTHER_SUBJECTS:
            return NOT_A_PATIENT
        if found and reference.reference:
            self._patients[reference.reference] = found
        return found

    def locate(self, reference: Reference) -> tuple[str | None, str | None]:
        """The target's type, where it is stated, and its id or alias."""
        text = reference.reference
        if not text:
            return reference.type, alias_of(reference.identifier) if reference.identifier else None
        if text in self._entries:
            return self._entries[text]
        name, slash, found = text.partition("/")
        if slash and found and "/" not in found and "?" not in text:
            return name, found
        if text.startswith("urn:"):
            return reference.type, text
        if text.startswith("#"):
            return reference.type, None
        name, target, _ = split_url(text)
        return name or reference.type, target


def split_url(url: str) -> tuple[str, str | None, str | None]:
    """The type, the id or alias, and the version in a relative, absolute, versioned or conditional URL."""
    path, _, query = url.partition("?")
    if "identifier=" in query:
        token = unquote(query.partition("identifier=")[2].partition("&")[0])
        system, _, value = token.rpartition("|")
        return path.rstrip("/").rpartition("/")[2], alias_of(Identifier(system, value)), None
    path, _, version = path.partition("/_history/")
    base, _, found = path.rstrip("/").rpartition("/")
    if query and not base[-1:].isalpha():
        return found, None, None
    return base.rpartition("/")[2], found or None, version or None


def is_ssn(identifier: Identifier) -> bool:
    value = identifier.value or ""
    shaped = len(value) == len("000-00-0000") and bool(_SSN_SHAPE.fullmatch(value))
    return shaped or _names_ssn(identifier.system, b"" + identifier.type)


@lru_cache(maxsize=1_000)
def _names_ssn(system: str | None, kind: bytes) -> bool:
    return bool(_SSN_SYSTEM.search(f"{system} {pack(kind)}"))


def alias_of(identifier: Identifier) -> str | None:
    if not identifier.value or is_ssn(identifier):
        return None
    return f"identifier={identifier.system or ''}|{identifier.value}"


def aliases_of(identifiers: Many[Identifier]) -> list[str] | None:
    return (list(filter(None, map(alias_of, identifiers))) or None) if identifiers else None


def contained(holder: Resource, reference: Reference | None, wanted: type[R]) -> R | None:
    """The resource that a `#` reference names, if it is of the wanted type."""
    if holder.contained and reference and reference.reference and reference.reference.startswith("#"):
        return next(
            (each for each in all_contained(holder, wanted) if each.id == reference.reference[1:]), None
        )
    return None


def all_contained(holder: Resource, wanted: type[R]) -> list[R]:
    return [
        msgspec.json.decode(raw, type=wanted, strict=False)
        for raw in holder.contained or ()
        if read_head(raw).resource_type == wanted.__struct_config__.tag
    ]

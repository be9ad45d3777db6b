"""Patients and their clinicians."""

import re

import msgspec
from msgspec import Raw

from oncorisk.core.records import SIMULATED_TAG, Demographics, split_codings
from oncorisk.ingest.fhir.elements import (
    ABSENT,
    BadRecordError,
    Coding,
    Element,
    Extension,
    Identifier,
    Many,
    Meta,
    Reference,
    Resource,
    Row,
    codes_of,
    codings_of,
    extensions,
)
from oncorisk.ingest.fhir.references import Scope, aliases_of, contained, is_ssn
from oncorisk.ingest.rows import REAL_TIME

_REAL_TIME = re.compile(REAL_TIME, re.ASCII)
_SEXES = {"female": "female", "f": "female", "male": "male", "m": "male", "other": "other"}
_SEXES |= {"248152002": "female", "248153007": "male"}  # SNOMED CT, as US Core's sex extensions give it
_SEX_EXTENSIONS = ("us-core-birthsex", "us-core-sex", "us-core-individual-sex")
_PAST = ("old", "maiden")


class HumanName(Element):
    use: str | None = None
    text: str | None = None
    family: str | None = None
    given: Many[str | None] = None
    prefix: Many[str | None] = None


class ContactPoint(Element):
    system: str | None = None
    value: str | None = None
    use: str | None = None
    rank: int | None = None


class Communication(Element):
    language: Raw = ABSENT
    preferred: bool | None = None


class Link(Element):
    other: Reference | None = None
    type: str | None = None


class TaggedMeta(Meta):
    tag: Many[Coding] = None


class Practitioner(Resource):
    identifier: Many[Identifier] = None
    name: Many[HumanName] = None

    def flatten(self, scope: Scope) -> list[Row]:
        return [
            Row("practitioner", text=full_name(self.name, titled=True), aliases=aliases_of(self.identifier))
        ]


class PractitionerRole(Resource):
    identifier: Many[Identifier] = None
    practitioner: Reference | None = None
    specialty: Raw = ABSENT

    def flatten(self, scope: Scope) -> list[Row]:
        row = Row("practitioner", codes=codings_of(self.specialty), aliases=aliases_of(self.identifier))
        row.target, row.text = clinician(self.practitioner, self, scope)
        return [row]


class Patient(Resource):
    meta: TaggedMeta | None = None
    extension: Many[Extension] = None
    identifier: Many[Identifier] = None
    name: Many[HumanName] = None
    telecom: Many[ContactPoint] = None
    gender: str | None = None
    birth_date: str | None = None
    deceased_boolean: bool | None = None
    deceased_date_time: str | None = None
    communication: Many[Communication] = None
    general_practitioner: Many[Reference] = None
    managing_organization: Reference | None = None
    link: Many[Link] = None

    def flatten(self, scope: Scope) -> list[Row]:
        for label, date in (("birth", self.birth_date), ("death", self.deceased_date_time)):
            if date and not _REAL_TIME.fullmatch(date):
                raise BadRecordError(f"its date of {label} is not a real ISO 8601 date")
        doctor, doctor_name = clinician(next(iter(self.general_practitioner or ()), None), self, scope)
        site, tags = self.managing_organization, self.meta.tag if self.meta else None
        demographics = Demographics(
            name=full_name(self.name),
            mrn=self._mrn(),
            phone=self._phone(),
            language=self._language(),
            sex=self._sex(),
            race=self._race(),
            born=self.birth_date or None,
            deceased=bool(self.deceased_boolean or self.deceased_date_time),
            died=self.deceased_date_time or None,
            site=(site.display or scope.locate(site)[1]) if site else None,
            clinician=doctor_name,
            clinician_reference=doctor,
            replaced_by=self._linked("replaced-by", scope),
            replaces=self._linked("replaces", scope),
            simulated=any(SIMULATED_TAG in (tag.system, tag.code) for tag in tags or ()),
        )
        detail = msgspec.json.encode(demographics).decode()
        aliases = aliases_of(self.identifier) or []
        # A search may leave the system out, and a registry or spreadsheet knows her only by MRN.
        aliases += [f"identifier=|{alias.partition('|')[2]}" for alias in aliases]
        aliases += [f"identifier=mrn|{demographics.mrn}"] if demographics.mrn else []
        return [Row("patient", detail=detail, aliases=list(dict.fromkeys(aliases)) or None)]

    def _linked(self, relation: str, scope: Scope) -> list[str]:
        others = (scope.patient(link.other, self) for link in self.link or () if link.type == relation)
        return list(filter(None, others))

    def _mrn(self) -> str | None:
        """The identifier marked as a record number, or else the usual one. Never a licence or passport."""

        def rank(identifier: Identifier) -> int:
            labels = f"{identifier.system} {codings_of(identifier.type)}".lower()
            if "MR" in codes_of(identifier.type) or "mrn" in labels or "medical record" in labels:
                return 3
            return 2 if identifier.use == "usual" else 0 if identifier.type else 1

        current = [
            each for each in self.identifier or () if each.value and each.use != "old" and not is_ssn(each)
        ]
        best = max(current, key=rank, default=None)
        return best.value if best and rank(best) else None

    def _phone(self) -> str | None:
        phones = [
            each
            for each in self.telecom or ()
            if each.value and each.system in ("phone", "sms") and each.use != "old"
        ]
        return min(phones, key=lambda each: each.rank or 99).value if phones else None

    def _language(self) -> str | None:
        spoken = max(self.communication or (), key=lambda each: bool(each.preferred), default=None)
        codings = split_codings(codings_of(spoken.language)) if spoken else []
        return next((each.display for each in codings if each.display), codings[0].code if codings else None)

    def _sex(self) -> str | None:
        """Sex at birth comes first, because the risks depend on it, and US Core lets `gender` be absent."""
        stated = [
            each.value_coding.code if each.value_coding else each.value_code
            for name in _SEX_EXTENSIONS
            for each in extensions(self.extension, name)
        ]
        return next(filter(None, (_SEXES.get((code or "").lower()) for code in [*stated, self.gender])), None)

    def _race(self) -> str | None:
        for race in extensions(self.extension, "us-core-race"):
            names = [each.value_coding.display for each in race.extension or () if each.value_coding]
            return next(filter(None, [*names, *(each.value_string for each in race.extension or ())]), None)
        return None


def full_name(names: Many[HumanName], *, titled: bool = False) -> str | None:
    if not names:
        return None
    name = min(names, key=lambda each: (each.use in _PAST, each.use != "official"))
    words = [*((name.prefix or ()) if titled else ()), *(name.given or ()), name.family]
    return " ".join(filter(None, words)) or name.text


def clinician(reference: Reference | None, holder: Resource, scope: Scope) -> tuple[str | None, str | None]:
    """A reference to her, and her name where the record gives it."""
    if reference is None:
        return None, None
    if holder.contained and (inline := contained(holder, reference, Practitioner)):
        return None, full_name(inline.name, titled=True)
    target = scope.target(reference)
    return (None, None) if target is None and is_relative(reference, scope) else (target, reference.display)


def is_relative(person: Reference, scope: Scope) -> bool:
    """Whoever came with her is among a visit's participants too."""
    return scope.locate(person)[0] == "RelatedPerson"

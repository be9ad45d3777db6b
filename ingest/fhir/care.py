"""Visits and procedures, and the orders, plans and bookings that lead to them."""

import re
from functools import lru_cache, partial

from msgspec import Raw, field

from oncorisk.core.records import split_codings
from oncorisk.ingest.fhir.elements import (
    ABSENT,
    Element,
    Identifier,
    Many,
    Period,
    Reference,
    Resource,
    Row,
    as_coding,
    codes_of,
    codings_of,
    span,
    together,
)
from oncorisk.ingest.fhir.findings import reasons
from oncorisk.ingest.fhir.people import clinician, is_relative
from oncorisk.ingest.fhir.references import Scope, aliases_of
from oncorisk.ingest.fhir.statuses import DONE, NEVER_HAPPENED, NOT_YET, PLANNED, order_mode

_IN_CHARGE = frozenset({"ATND", "PPRF"})  # attender, primary performer


class Care(Resource):
    status: str | None = None
    subject: Reference | None = None
    encounter: Reference | None = None
    reason_code: Raw = ABSENT
    reason_reference: Many[Reference] = None

    def row(
        self, scope: Scope, times: tuple[str | None, str | None], codes: str | None, mode: str = DONE
    ) -> Row:
        return Row(
            "procedure",
            scope.patient(self.subject, self),
            scope.target(self.encounter),
            times[0],
            times[1],
            None,
            codes,
            PLANNED if self.status in NOT_YET else mode,
            self.status in NEVER_HAPPENED,
            reason=reasons(self.reason_code, self.reason_reference, self),
        )


class Participant(Element):
    type: Raw = ABSENT
    individual: Reference | None = None
    actor: Reference | None = None  # of an Appointment


class Hospitalization(Element):
    discharge_disposition: Raw = ABSENT


class Encounter(Care):
    identifier: Many[Identifier] = None
    setting: Raw = field(default=ABSENT, name="class")
    type: Raw = ABSENT
    service_type: Raw = ABSENT
    participant: Many[Participant] = None
    period: Period | None = None
    hospitalization: Hospitalization | None = None

    def flatten(self, scope: Scope) -> list[Row]:
        codes = together(codings_of(self.type), codings_of(self.service_type), codings_of(self.setting))
        row = self.row(scope, span(None, self.period), codes)
        row.domain, row.aliases = "encounter", aliases_of(self.identifier)
        if people := self.participant:
            seen_by = people[0] if len(people) == 1 else min(people, key=partial(_rank, scope))
            row.target, row.text = clinician(seen_by.individual, self, scope)
        discharge = codings_of(self.hospitalization.discharge_disposition) if self.hospitalization else None
        if discharge and (outcome := _discharge_outcome(discharge)):
            part = row.part(outcome[0], as_coding(outcome[1]))
            part.time, part.end = row.end or row.time, None
            return [row, part]
        return [row]


@lru_cache(maxsize=1_000)
def _discharge_outcome(disposition: str) -> tuple[str, str] | None:
    """The domain and name of a death in hospital or a move to hospice. Either ends her tasks."""
    codings = split_codings(disposition)
    words = {
        word for each in codings for word in re.findall(r"[a-z]+", f"{each.code} {each.display}".lower())
    }
    codes = {each.code for each in codings}
    if "exp" in codes or not words.isdisjoint(("expired", "died", "deceased")):
        return "condition", "Deceased"
    return ("procedure", "Hospice care") if "hosp" in codes or "hospice" in words else None


def _rank(scope: Scope, participant: Participant) -> tuple[bool, bool]:
    person = participant.individual
    return person is None or is_relative(person, scope), _IN_CHARGE.isdisjoint(codes_of(participant.type))


class Procedure(Care):
    code: Raw = ABSENT
    performed_date_time: str | None = None
    performed_period: Period | None = None
    body_site: Raw = ABSENT

    def flatten(self, scope: Scope) -> list[Row]:
        row = self.row(scope, span(self.performed_date_time, self.performed_period), codings_of(self.code))
        if self.body_site:
            row.site = codings_of(self.body_site)
        if self.reason_reference:
            row.target = scope.target(self.reason_reference[0])
        return [row]


class ServiceRequest(Care):
    intent: str | None = None
    do_not_perform: bool | None = None
    code: Raw = ABSENT
    performer_type: Raw = ABSENT
    authored_on: str | None = None
    occurrence_date_time: str | None = None
    occurrence_period: Period | None = None
    body_site: Raw = ABSENT

    def flatten(self, scope: Scope) -> list[Row]:
        written = self.authored_on or span(self.occurrence_date_time, self.occurrence_period)[0]
        codes = together(codings_of(self.code), codings_of(self.performer_type))
        row = self.row(scope, (written, None), codes, order_mode(self.status, self.intent))
        row.site, row.removed = codings_of(self.body_site), row.removed or bool(self.do_not_perform)
        return [row]


class ActivityDetail(Element):
    code: Raw = ABSENT
    product_codeable_concept: Raw = ABSENT
    status: str | None = None
    do_not_perform: bool | None = None


class Activity(Element):
    detail: ActivityDetail | None = None


class CarePlan(Care):
    intent: str | None = None
    category: Raw = ABSENT
    title: str | None = None
    period: Period | None = None
    created: str | None = None
    activity: Many[Activity] = None

    def flatten(self, scope: Scope) -> list[Row]:
        codes = together(codings_of(self.category), as_coding(self.title))
        row = self.row(scope, span(self.created, self.period), codes, order_mode(self.status, self.intent))
        rows = [row]
        for detail in filter(None, (each.detail for each in self.activity or ())):
            if detail.status not in NEVER_HAPPENED and not detail.do_not_perform:
                for domain, concept in (
                    ("procedure", detail.code),
                    ("medication", detail.product_codeable_concept),
                ):
                    if concept:
                        rows.append(row.part(domain, codings_of(concept)))
                        rows[-1].mode = PLANNED
        return rows


class Appointment(Care):
    service_type: Raw = ABSENT
    specialty: Raw = ABSENT
    description: str | None = None
    start: str | None = None
    created: str | None = None
    participant: Many[Participant] = None

    def flatten(self, scope: Scope) -> list[Row]:
        actors = [(scope.locate(each.actor)[0], each.actor) for each in self.participant or () if each.actor]
        # Outside a Bundle, a `urn:uuid:` does not say what it refers to.
        self.subject = next(
            (actor for name in ("Patient", None) for kind, actor in actors if kind == name), None
        )
        codes = together(
            codings_of(self.service_type), codings_of(self.specialty), as_coding(self.description)
        )
        # Like an order, a booking happens when it is made.
        time = (self.created if self.status in NOT_YET else None) or self.start or self.created
        row = self.row(scope, (time, None), codes)
        row.removed |= self.subject is None  # a meeting, or a blocked slot
        return [row]


class EpisodeOfCare(Care):
    patient: Reference | None = None
    type: Raw = ABSENT
    period: Period | None = None

    def flatten(self, scope: Scope) -> list[Row]:
        self.subject = self.patient
        return [self.row(scope, span(None, self.period), codings_of(self.type))]


class Series(Element):
    modality: Raw = ABSENT
    body_site: Raw = ABSENT
    laterality: Raw = ABSENT


class ImagingStudy(Care):
    started: str | None = None
    procedure_code: Raw = ABSENT
    description: str | None = None
    modality: Raw = ABSENT
    series: Many[Series] = None

    def flatten(self, scope: Scope) -> list[Row]:
        series = self.series or []
        modalities = dict.fromkeys(map(codings_of, [self.modality, *(each.modality for each in series)]))
        codes = together(codings_of(self.procedure_code), as_coding(self.description), *modalities)
        row = self.row(scope, (self.started, None), codes)
        row.site = together(
            *dict.fromkeys(codings_of(c) for each in series for c in (each.body_site, each.laterality))
        )
        return [row]

"""Diagnoses and observations."""

from functools import lru_cache

from msgspec import Raw

from oncorisk.core.records import join_codings, split_codings
from oncorisk.ingest.fhir.elements import (
    ABSENT,
    Element,
    Extension,
    Many,
    Period,
    Quantity,
    Range,
    Reference,
    Resource,
    Row,
    as_coding,
    codes_of,
    codings_of,
    extensions,
    pack,
    span,
    together,
)
from oncorisk.ingest.fhir.references import Scope, contained, read_head
from oncorisk.ingest.fhir.statuses import NEVER_HAPPENED, PLANNED

_STAGE_GROUP = join_codings([("http://loinc.org", "21908-9", "")])
_UNTRUE = frozenset({"refuted", "entered-in-error"})
_SUSPECTED = frozenset({"unconfirmed", "provisional", "differential"})
_RELATIVES = frozenset({"RelatedPerson", "FamilyMemberHistory"})


class Stage(Element):
    summary: Raw = ABSENT
    type: Raw = ABSENT


class Condition(Resource):
    extension: Many[Extension] = None
    verification_status: Raw = ABSENT
    code: Raw = ABSENT
    body_site: Raw = ABSENT
    subject: Reference | None = None
    encounter: Reference | None = None
    onset_date_time: str | None = None
    onset_period: Period | None = None
    abatement_date_time: str | None = None
    abatement_period: Period | None = None
    recorded_date: str | None = None
    stage: Many[Stage] = None

    def flatten(self, scope: Scope) -> list[Row]:
        row = Row(
            "condition",
            scope.patient(self.subject, self),
            scope.target(self.encounter),
            span(self.onset_date_time, self.onset_period)[0],
            span(self.abatement_date_time, self.abatement_period)[0],
            self.recorded_date,
            codings_of(self.code),
            site=codings_of(self.body_site),
        )
        if self.extension:
            for asserted in extensions(self.extension, "condition-assertedDate"):
                row.time = row.time or asserted.value_date_time
            for histology in extensions(self.extension, "histology-morphology-behavior"):
                row.codes = together(row.codes, codings_of(histology.value_codeable_concept))
        row.time = row.time or self.recorded_date
        verification = codes_of(self.verification_status)
        row.removed = not _UNTRUE.isdisjoint(verification)
        if not _SUSPECTED.isdisjoint(verification):
            row.mode = PLANNED
        rows = [row]
        for stage in self.stage or ():
            if stage.summary:
                # `type` often names the staging manual, and so does not say that this is a stage.
                part = row.part("observation", together(codings_of(stage.type), _STAGE_GROUP))
                part.value_codes, part.end = codings_of(stage.summary), None
                part.reason, part.site = row.codes, row.site  # which of her cancers has this stage
                rows.append(part)
        return rows


def reasons(codes: Raw, references: Many[Reference], holder: Resource) -> str | None:
    """What a treatment or visit was for, as far as its own record says."""
    found = codings_of(codes) if codes else None
    for reference in references or ():
        if reference.display:
            found = together(found, as_coding(reference.display))
        if holder.contained and (condition := contained(holder, reference, Condition)):
            found = together(found, codings_of(condition.code))
    return found


class Ratio(Element):
    numerator: Quantity | None = None
    denominator: Quantity | None = None


class NormalRange(Element):
    high: Quantity | None = None
    type: Raw = ABSENT


class Component(Resource, tag=False, tag_field=None):
    """A code with a result: an Observation, or one of a panel's components."""

    code: Raw = ABSENT
    value_quantity: Quantity | None = None
    value_codeable_concept: Raw = ABSENT
    value_string: str | None = None
    value_date_time: str | None = None
    value_integer: float | None = None
    value_boolean: bool | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None
    value_period: Period | None = None
    interpretation: Raw = ABSENT
    reference_range: Many[NormalRange] = None

    def put_result(self, row: Row) -> Row:
        quantity = self.value_quantity
        if quantity is not None:
            row.value, row.comparator, row.unit = quantity.value, quantity.comparator, quantity.best_unit()
        elif self.value_codeable_concept:
            row.value_codes = pack(b"" + self.value_codeable_concept)
        else:
            self._put_rarer_result(row)
        if self.interpretation:
            row.interpretation = _flag(b"" + self.interpretation)
        if self.reference_range:
            row.upper_limit = _upper_limit(self.reference_range, quantity)
        return row

    def _put_rarer_result(self, row: Row) -> None:
        row.value = self.value_integer
        row.text = self.value_string or span(self.value_date_time, self.value_period)[0]
        if self.value_boolean is not None:
            row.text = "true" if self.value_boolean else "false"
        if self.value_range:
            put_range(row, self.value_range)
        if self.value_ratio:
            top, bottom = self.value_ratio.numerator, self.value_ratio.denominator
            if top and bottom and top.value is not None and bottom.value:
                row.value, row.comparator = top.value / bottom.value, top.comparator
                row.unit = "/".join(filter(None, (top.best_unit(), bottom.best_unit()))) or None


@lru_cache(maxsize=1_000)
def _flag(interpretation: bytes) -> str | None:
    """Codings come in no order, and a laboratory's own may stand before HL7's."""
    codings = [coding for coding in split_codings(pack(interpretation)) if coding.code]
    return min(codings, key=lambda coding: "hl7.org" not in coding.system).code if codings else None


def put_range(row: Row, bounds: Range) -> None:
    """A range with one end is that end with a comparator."""
    low, high = (each if each and each.value is not None else None for each in (bounds.low, bounds.high))
    if low and high:
        row.value, row.value_high, row.unit = low.value, high.value, low.best_unit() or high.best_unit()
    elif end := low or high:
        row.value, row.comparator, row.unit = end.value, ">=" if low else "<=", end.best_unit()


def _upper_limit(ranges: list[NormalRange], result: Quantity | None) -> float | None:
    for each in ranges:
        high = each.high
        if high is None or (each.type and "normal" not in (codings_of(each.type) or "normal").lower()):
            continue
        units = {high.unit, high.code} - {None}
        if result is None or not units or not units.isdisjoint((result.unit, result.code)):
            return high.value
    return None


class Observation(Component, tag_field="resourceType", tag=True):
    status: str | None = None
    subject: Reference | None = None
    focus: Many[Reference] = None
    encounter: Reference | None = None
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: Period | None = None
    issued: str | None = None
    body_site: Raw = ABSENT
    component: Many[Component] = None

    def flatten(self, scope: Scope) -> list[Row]:
        row = Row(
            "observation",
            scope.patient(self.subject, self),
            scope.target(self.encounter),
            self.effective_date_time,
            None,
            self.issued,
            pack(b"" + self.code),
        )
        if row.time is None:
            row.time, row.end = span(self.effective_instant, self.effective_period)
            row.time = row.time or self.issued
        if self.status != "final":
            row.removed = self.status in NEVER_HAPPENED
            if self.status == "registered":
                row.mode = PLANNED
        if self.focus:
            row.removed |= self._is_about_someone_else(row.subject, scope)
            row.reason = reasons(ABSENT, self.focus, self)
        if self.body_site:
            row.site = codings_of(self.body_site)
        if not self.component:
            return [self.put_result(row)]
        rows = [self.put_result(row)]
        for component in self.component:
            part = row.part("observation", pack(b"" + component.code))
            part.site, part.reason = row.site, row.reason
            rows.append(component.put_result(part))
        return rows

    def _is_about_someone_else(self, subject: str | None, scope: Scope) -> bool:
        """A relative's result is filed in her chart with the relative as its focus."""
        inline = {f"#{head.id}": str(head.resource_type) for head in map(read_head, self.contained or ())}
        for focus in self.focus or ():
            name, target = scope.locate(focus)
            name = inline.get(focus.reference or "", name)
            if name in _RELATIVES or (name == "Patient" and target != subject):
                return True
        return False

"""Drugs, and their orders, dispensings, statements and administrations."""

from functools import lru_cache

from msgspec import Raw

from oncorisk.core.records import FIELD_SEPARATOR, join_codings, split_codings
from oncorisk.ingest.fhir.elements import (
    ABSENT,
    BadRecordError,
    Element,
    Identifier,
    Many,
    Period,
    Quantity,
    Range,
    Reference,
    Resource,
    Row,
    as_coding,
    codings_of,
    span,
    together,
)
from oncorisk.ingest.fhir.findings import put_range, reasons
from oncorisk.ingest.fhir.references import Scope, aliases_of, all_contained
from oncorisk.ingest.fhir.statuses import DONE, NEVER_HAPPENED, NOT_YET, PLANNED, REPORTED, order_mode


class Ingredient(Element):
    item_codeable_concept: Raw = ABSENT
    item_reference: Reference | None = None


class Substance(Resource):
    code: Raw = ABSENT

    def flatten(self, scope: Scope) -> list[Row]:
        return [Row("drug", codes=codings_of(self.code))]


class Medication(Resource):
    status: str | None = None
    identifier: Many[Identifier] = None
    code: Raw = ABSENT
    ingredient: Many[Ingredient] = None

    def flatten(self, scope: Scope) -> list[Row]:
        row = Row("drug", codes=self.names(), aliases=aliases_of(self.identifier))
        row.removed = self.status == "entered-in-error"
        return [row, *self.ingredients(row, _inline_drugs(self), scope)]

    def names(self) -> str | None:
        # MIMIC names a drug only in an identifier.
        identifiers = (
            (each.system or "", each.value, each.value) for each in self.identifier or () if each.value
        )
        return together(codings_of(self.code), join_codings(identifiers))

    def ingredients(self, row: Row, inline: "Inline", scope: Scope) -> list[Row]:
        parts = []
        for ingredient in self.ingredient or ():
            part = row.part(row.domain, codings_of(ingredient.item_codeable_concept))
            part.reason = row.reason
            parts += _name_drug(part, ingredient.item_reference, inline, scope)
        return parts


Inline = dict[str | None, Medication | Substance]


def _inline_drugs(holder: Resource) -> Inline:
    if not holder.contained:
        return {}
    drugs: list[Medication | Substance] = [
        *all_contained(holder, Medication),
        *all_contained(holder, Substance),
    ]
    return {f"#{drug.id}": drug for drug in drugs}


def _name_drug(row: Row, reference: Reference | None, inline: Inline, scope: Scope) -> list[Row]:
    """Point a row at its drug, or copy in a contained one. Each is used once, so a cycle ends."""
    if reference is None:
        return [row]
    drug = inline.pop(reference.reference, None)
    row.codes, row.target = together(row.codes, as_coding(reference.display)), scope.target(reference)
    if isinstance(drug, Medication):
        row.codes = together(drug.names(), row.codes)
        return [row, *drug.ingredients(row, inline, scope)]
    if drug:
        row.codes = together(codings_of(drug.code), row.codes)
    return [row]


class DoseAndRate(Element):
    dose_quantity: Quantity | None = None
    dose_range: Range | None = None


class Repeat(Element):
    bounds_period: Period | None = None


class Timing(Element):
    repeat: Repeat | None = None


class Dosage(Element):
    timing: Timing | None = None
    dose_and_rate: Many[DoseAndRate] = None
    dose: Quantity | None = None  # of an administration

    def put_dose(self, row: Row) -> None:
        given = self.dose_and_rate[0] if self.dose_and_rate else None
        if dose := self.dose or (given and given.dose_quantity):
            row.value, row.unit = dose.value, dose.best_unit()
        elif given and given.dose_range:
            put_range(row, given.dose_range)

    def bounds(self) -> Period | None:
        return self.timing.repeat.bounds_period if self.timing and self.timing.repeat else None


class MedicationUse(Resource):
    status: str | None = None
    medication_codeable_concept: Raw = ABSENT
    medication_reference: Reference | None = None
    subject: Reference | None = None
    encounter: Reference | None = None
    context: Reference | None = None
    reason_code: Raw = ABSENT
    reason_reference: Many[Reference] = None

    def rows(
        self, scope: Scope, mode: str, times: tuple[str | None, str | None], dosage: Dosage | None
    ) -> list[Row]:
        row = Row(
            "medication",
            scope.patient(self.subject, self),
            scope.target(self.encounter or self.context),
            times[0],
            times[1],
            None,
            codings_of(self.medication_codeable_concept),
            PLANNED if self.status in NOT_YET else mode,
            self.status in NEVER_HAPPENED,
        )
        if self.reason_code or self.reason_reference:
            row.reason = reasons(self.reason_code, self.reason_reference, self)
        if dosage:
            dosage.put_dose(row)
        if self.medication_reference:
            return _name_drug(row, self.medication_reference, _inline_drugs(self), scope)
        if not self.medication_codeable_concept and not row.removed:
            raise BadRecordError("it names no medication")
        if row.codes and row.codes.endswith(FIELD_SEPARATOR):
            row.target = _drug_with_local_code(row.codes)
        return [row]


@lru_cache(maxsize=10_000)
def _drug_with_local_code(codes: str) -> str | None:
    """MIMIC's administrations give a bare formulary code, which a Medication has as an identifier."""
    codings = split_codings(codes)
    if len(codings) == 1 and "rxnorm" not in codings[0].system:
        return f"identifier={codings[0].system}|{codings[0].code}"
    return None


class DispenseRequest(Element):
    validity_period: Period | None = None


class MedicationRequest(MedicationUse):
    intent: str | None = None
    do_not_perform: bool | None = None
    reported_boolean: bool | None = None
    reported_reference: Reference | None = None
    authored_on: str | None = None
    dosage_instruction: Many[Dosage] = None
    dispense_request: DispenseRequest | None = None

    def flatten(self, scope: Scope) -> list[Row]:
        dosage = self.dosage_instruction[0] if self.dosage_instruction else None
        period = dosage.bounds() if dosage else None
        if period is None and self.dispense_request:
            period = self.dispense_request.validity_period
        if self.do_not_perform:
            self.status = "cancelled"
        # US Core has no MedicationStatement: a drug that she says she takes is a reported plan.
        listed = self.intent == "plan" and (self.reported_boolean or self.reported_reference)
        mode = REPORTED if listed else order_mode(self.status, self.intent)
        return self.rows(scope, mode, span(self.authored_on, period), dosage)


class MedicationAdministration(MedicationUse):
    effective_date_time: str | None = None
    effective_period: Period | None = None
    dosage: Dosage | None = None

    def flatten(self, scope: Scope) -> list[Row]:
        return self.rows(scope, DONE, span(self.effective_date_time, self.effective_period), self.dosage)


class MedicationStatement(MedicationUse):
    effective_date_time: str | None = None
    effective_period: Period | None = None
    date_asserted: str | None = None
    dosage: Many[Dosage] = None

    def flatten(self, scope: Scope) -> list[Row]:
        start, end = span(self.effective_date_time, self.effective_period)
        rows = self.rows(
            scope, REPORTED, (start or self.date_asserted, end), next(iter(self.dosage or ()), None)
        )
        for row in rows:
            row.charted = self.date_asserted
        return rows


class MedicationDispense(MedicationUse):
    when_prepared: str | None = None
    when_handed_over: str | None = None
    dosage_instruction: Many[Dosage] = None

    def flatten(self, scope: Scope) -> list[Row]:
        times = self.when_handed_over or self.when_prepared, None
        return self.rows(scope, REPORTED, times, next(iter(self.dosage_instruction or ()), None))

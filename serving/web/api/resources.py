"""Scores and tasks as FHIR R4 resources."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal
from urllib.parse import quote

from oncorisk.serving.web import wording

Resource = dict[str, Any]
ResourceType = Literal["RiskAssessment", "Task"]
_TERMS = "http://terminology.hl7.org/CodeSystem"
_TEST_DATA = {
    "security": [{"system": f"{_TERMS}/v3-ActReason", "code": "HTEST", "display": "test health data"}]
}
SYNTHETIC_WARNING = "From a model trained on simulated data. Not for clinical decisions."
_FHIR_ID = re.compile(r"[A-Za-z0-9.-]+")
_TASK_STATUS = {"snoozed": "on-hold", "done": "completed", "dismissed": "cancelled"}


def risk_assessments(scores: Iterable[Any]) -> Iterator[Resource]:
    """One for each patient and model, from rows that are in patient order."""
    for _, hers in groupby(scores, lambda row: row.number):
        for _, rows in groupby(sorted(hers, key=lambda row: row.model), lambda row: row.model):
            yield _risk_assessment(list(rows))


def task(row: Any) -> Resource:
    return _present(
        resourceType="Task",
        id=str(row.task_id),
        meta=_TEST_DATA if row.synthetic_model else None,
        status=_TASK_STATUS.get(row.state) or ("accepted" if row.owner else "ready"),
        intent="proposal",
        priority="urgent" if row.priority == 1 else "routine",
        code=_concept("reason", row.reason, wording.reason(row.reason)),
        description=row.action,
        **{"for": _subject(row)},
        authoredOn=row.opened.isoformat(),
        lastModified=row.worked and row.worked.isoformat(),
        owner=row.owner and {"display": row.owner},
        reasonCode=row.evidence and {"text": row.evidence},
        note=[{"text": SYNTHETIC_WARNING}] if row.synthetic_model else None,
        restriction=row.due and {"period": {"end": row.due.isoformat()}},
    )


def _risk_assessment(rows: list[Any]) -> Resource:
    first, scored = rows[0], [row for row in rows if row.status == "scored"]
    synthetic = any(row.synthetic_model for row in scored)
    notes = [SYNTHETIC_WARNING] if synthetic else []
    notes += [f"{_outcome(row)}. {wording.status(row)}" for row in rows if row.status != "scored"]
    version = next((row.model_version for row in rows if row.model_version), None)
    return _present(
        resourceType="RiskAssessment",
        id=f"{first.run_key}-{first.number}-{first.model.replace('_', '-')}",
        meta=_TEST_DATA if synthetic else None,
        status="final" if scored else "cancelled",
        method=_concept("model", first.model, wording.model(first.model), version),
        subject=_subject(first),
        occurrenceDateTime=first.as_of.isoformat(),
        prediction=[_prediction(row) for row in scored],
        note=[{"text": each} for each in dict.fromkeys(notes)],
    )


def _prediction(row: Any) -> Resource:
    level = row.band and {"system": f"{_TERMS}/risk-probability", "code": row.band.removeprefix("very_")}
    horizon, interval = wording.horizon(row.horizon_months), wording.interval(row)
    text = f"{_outcome(row)} within {horizon}" if horizon else _outcome(row)
    return _present(
        outcome=_concept("outcome", f"{row.outcome}-{row.horizon_months}" if horizon else row.outcome, text),
        # FHIR gives this decimal as a percentage.
        probabilityDecimal=None if row.risk is None else round(100 * row.risk, 6),
        qualitativeRisk=level and {"coding": [level], "text": wording.plain(row.band)},
        rationale=interval and f"Interval: {interval}",
    )


def _outcome(row: Any) -> str:
    return wording.sentence(wording.outcome(row.outcome or row.model))


def _subject(row: Any) -> Resource:
    return _present(
        reference=f"Patient/{row.patient_id}" if _FHIR_ID.fullmatch(row.patient_id) else None,
        type="Patient",
        identifier={"system": f"urn:oncorisk:source:{quote(row.source, safe='')}", "value": row.patient_id},
    )


def _concept(system: str, code: str, text: str, version: str | None = None) -> Resource:
    return {"coding": [_present(system=f"urn:oncorisk:{system}", version=version, code=code)], "text": text}


def _present(**elements: Any) -> Resource:
    """FHIR forbids null and empty elements."""
    return {name: value for name, value in elements.items() if value not in (None, "", [])}

"""A CDS Hooks service: when a clinician opens a chart, a card for each of that patient's open tasks."""

import re
from textwrap import shorten
from typing import Any, Literal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from oncorisk.serving.web import wording
from oncorisk.serving.web.access import Analyst, Short
from oncorisk.serving.web.api.resources import SYNTHETIC_WARNING
from oncorisk.serving.web.rendering import patient_link
from oncorisk.warehouse.sql import patient
from oncorisk.warehouse.sql.runs import LiveRun, glance, live_sources

router = APIRouter(prefix="/cds-services", tags=["CDS Hooks"])
_PREFIX = "oncorisk-"
_LONGEST_SUMMARY = 139
# The detail is GitHub's Markdown, and a chart's text must not become a link or an image.
_MARKUP = re.compile(r"[\\`*_\[\]<>#|&~!:@]|(?<=www)\.", re.IGNORECASE)


class Context(BaseModel):
    patient_id: Short = Field(alias="patientId")


class Call(BaseModel):
    """The rest of the call is ignored: this service never contacts the caller's FHIR server."""

    hook: Literal["patient-view"]
    context: Context


@router.get("")
def discover(visit: Analyst) -> dict[str, Any]:
    """A service for each source, because a patient's id means something only within its source."""
    with visit.site.warehouse.reading() as connection:
        sources = _sources(connection)
    services = [
        {
            "hook": "patient-view",
            "id": _PREFIX + source,
            "title": "Breast-cancer care tasks",
            "description": f"The open worklist tasks of a patient from the source {source}.",
        }
        for source in sources
    ]
    return {"services": services}


@router.post("/{service}")
def patient_view(visit: Analyst, service: Short, call: Call) -> dict[str, Any]:
    source = service.removeprefix(_PREFIX)
    with visit.site.warehouse.reading() as connection:
        run = glance(connection)
        found = patient.find(connection, call.context.patient_id, source)
        # A misspelt service must not pass for a patient with no tasks.
        offered = (
            found
            or not run
            or source in visit.site.keep("sources", run.run_key, lambda: _sources(connection))
        )
        if source == service or not offered:
            raise HTTPException(404, "No such service. GET /cds-services lists them.")
        tasks = [
            task for each in found for task in patient.tasks_of(connection, each) if task.state == "open"
        ]
    visit.audit("CDS hook", patients=found)
    base = str(visit.request.base_url).rstrip("/")
    return {"cards": [_card(task, run, base) for task in tasks] if run else []}


def _sources(connection: Connection) -> list[str]:
    return live_sources(connection) or ["default"]


def _card(task: Any, run: LiveRun, base: str) -> dict[str, Any]:
    mark = "SIMULATED MODEL: " if task.synthetic_model else ""
    lines = [
        task.synthetic_model and SYNTHETIC_WARNING,
        task.evidence,
        task.action and f"Next step: {task.action}",
        task.due and f"Due {wording.day(task.due)}.",
        f"From the chart as of {wording.day(run.as_of)}.",
    ]
    return {
        "summary": shorten(f"{mark}{wording.reason(task.reason)}: {task.action}", _LONGEST_SUMMARY),
        "detail": "\n\n".join(_MARKUP.sub(r"\\\g<0>", line) for line in lines if line),
        "indicator": "warning" if task.priority == 1 else "info",
        "source": {"label": "oncorisk"},
        "links": [{"label": "Open in oncorisk", "url": base + patient_link(task), "type": "absolute"}],
    }

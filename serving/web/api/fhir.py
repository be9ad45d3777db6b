"""FHIR R4: reading and searching RiskAssessment and Task, and exporting them as NDJSON."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, get_args

import msgspec
from anyio.to_thread import run_sync
from fastapi import APIRouter, HTTPException, Path, Query
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import ValidationError

from oncorisk.serving.web.access import Analyst, Whole
from oncorisk.serving.web.api import resources
from oncorisk.serving.web.api.resources import Resource, ResourceType
from oncorisk.serving.web.api.search import Search, search
from oncorisk.warehouse.sql import Warehouse, patient
from oncorisk.warehouse.sql.listing import TASKS
from oncorisk.warehouse.sql.runs import glance
from oncorisk.warehouse.sql.tables import STATE, raised

_LINES_AT_ONCE = 200


class FhirResponse(JSONResponse):
    media_type = "application/fhir+json"


class NdjsonResponse(StreamingResponse):
    media_type = "application/fhir+ndjson"


router = APIRouter(prefix="/fhir", tags=["FHIR"], default_response_class=FhirResponse)


@router.get("/metadata")
def capabilities(visit: Analyst) -> Resource:
    offered = {
        "interaction": [{"code": "read"}, {"code": "search-type"}],
        "searchParam": [{"name": "patient", "type": "reference"}, {"name": "source", "type": "token"}],
    }
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": visit.site.today().isoformat(),
        "kind": "instance",
        "implementation": {"description": "oncorisk"},
        "fhirVersion": "4.0.1",
        "format": ["json"],
        "rest": [
            {"mode": "server", "resource": [{"type": name} | offered for name in get_args(ResourceType)]}
        ],
    }


@router.get("/RiskAssessment")
def search_risk_assessments(visit: Analyst, wanted: Annotated[Search, Query()]) -> Resource:
    return search(visit, "RiskAssessment", wanted)


@router.get("/Task")
def search_tasks(visit: Analyst, wanted: Annotated[Search, Query()]) -> Resource:
    return search(visit, "Task", wanted)


@router.post("/{resource_type}/_search", include_in_schema=False)
async def search_by_post(visit: Analyst, resource_type: ResourceType) -> Resource:
    """The same search, with her id kept out of the address. Parameters may be in either place."""
    try:
        wanted = Search.model_validate({**visit.request.query_params, **await visit.request.form()})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    return await run_sync(search, visit, resource_type, wanted)


@router.get("/RiskAssessment/{resource_id}")
def read_risk_assessment(
    visit: Analyst, resource_id: Annotated[str, Path(pattern=r"^[0-9]{1,9}-[0-9]{1,9}-[a-z-]{1,40}$")]
) -> Resource:
    """Each night's assessments have their own ids, and only the live run's can be read."""
    with visit.site.warehouse.reading() as connection:
        rows = patient.scores_of(connection, int(resource_id.split("-")[1]))
    for resource in resources.risk_assessments(rows):
        if resource["id"] == resource_id:
            visit.audit("read FHIR", "RiskAssessment", patients=rows[:1])
            return resource
    raise HTTPException(404, "The live run has no such RiskAssessment.")


@router.get("/Task/{task_id}")
def read_task(visit: Analyst, task_id: Whole) -> Resource:
    with visit.site.warehouse.reading() as connection:
        row = connection.execute(TASKS.where(raised.c.task_id == task_id)).first()
    if row is None:
        raise HTTPException(404, "The live run has no such Task.")
    visit.audit("read FHIR", "Task", patients=[row])
    return resources.task(row)


@router.get("/export/{resource_type}.ndjson", response_class=NdjsonResponse, status_code=200)
def export(visit: Analyst, resource_type: ResourceType) -> NdjsonResponse:
    """Every RiskAssessment of the live run, or every open Task."""
    with visit.site.warehouse.reading() as connection:
        run = glance(connection)
    visit.audit("export", f"{resource_type} of run {run and run.run_id}")
    return NdjsonResponse(_ndjson(visit.site.warehouse, resource_type))


def _ndjson(warehouse: Warehouse, resource_type: ResourceType) -> Iterator[bytes]:
    query = TASKS.where(STATE == "open") if resource_type == "Task" else patient.SCORES
    with warehouse.reading() as connection:
        rows = connection.execute(query.execution_options(yield_per=_LINES_AT_ONCE))
        found = map(resources.task, rows) if resource_type == "Task" else resources.risk_assessments(rows)
        while lines := list(islice(found, _LINES_AT_ONCE)):
            yield msgspec.json.Encoder().encode_lines(lines)

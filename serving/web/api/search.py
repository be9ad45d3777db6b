"""A FHIR search by patient, and one page of its result."""

import re
from urllib.parse import urlencode

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field

from oncorisk.serving.web.access import Short, Visit, Whole, one_patient
from oncorisk.serving.web.api import resources
from oncorisk.serving.web.api.resources import Resource, ResourceType
from oncorisk.warehouse.sql import patient

_BEFORE_THE_ID = re.compile(r"^(https?://[^,]*/)?Patient/")
_STRICT = re.compile(r'handling\s*=\s*"?strict', re.IGNORECASE)


class Search(BaseModel):
    model_config = ConfigDict(extra="allow")

    patient: Short = Field(description="Her id, with or without `Patient/`; or several, with commas between.")
    source: Short | None = None
    count: Whole | None = Field(None, alias="_count", description="The most resources in a page.")
    offset: Whole = Field(0, alias="_offset")

    @property
    def ids(self) -> list[str]:
        # An id from a spreadsheet may itself hold a comma.
        return list({_BEFORE_THE_ID.sub("", each): None for each in (self.patient, *self.patient.split(","))})

    def query(self, offset: int) -> str:
        used = {
            "patient": self.patient,
            "source": self.source,
            "_count": self.count,
            "_offset": offset or None,
        }
        return urlencode({name: value for name, value in used.items() if value is not None})


def search(visit: Visit, resource_type: ResourceType, wanted: Search) -> Resource:
    ignored = set(wanted.model_extra or ()) - {"_format"}
    if ignored and _STRICT.search(visit.request.headers.get("prefer", "")):
        raise HTTPException(400, "A search takes only patient, source, _count and _offset.")
    with visit.site.warehouse.reading() as connection:
        people = {
            her.number: her for each in wanted.ids for her in one_patient(connection, each, wanted.source)
        }
        if resource_type == "Task":
            found = [
                resources.task(row) for her in people.values() for row in patient.tasks_of(connection, her)
            ]
        else:
            scores = (row for number in people for row in patient.scores_of(connection, number))
            found = list(resources.risk_assessments(scores))
    visit.audit("read FHIR", resource_type, patients=people.values())
    return _page(f"{visit.request.base_url}fhir/{resource_type}", wanted, found)


def _page(url: str, wanted: Search, found: list[Resource]) -> Resource:
    """The `self` link names the parameters that were used, which is how a client learns of ignored ones."""
    end = len(found) if wanted.count is None else wanted.offset + wanted.count
    starts = {"self": wanted.offset} | ({"next": end} if wanted.count and end < len(found) else {})
    links = [{"relation": name, "url": f"{url}?{wanted.query(start)}"} for name, start in starts.items()]
    entries = [
        {"fullUrl": f"{url}/{each['id']}", "resource": each, "search": {"mode": "match"}}
        for each in found[wanted.offset : end]
    ]
    bundle = {"resourceType": "Bundle", "type": "searchset", "total": len(found), "link": links}
    return bundle | {"entry": entries} if entries else bundle

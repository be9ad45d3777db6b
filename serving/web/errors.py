"""Refusals, each in its caller's format: a page, JSON, or a FHIR OperationOutcome."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from oncorisk.core.errors import InputError, OncoriskError
from oncorisk.serving.web.rendering import link, page

_LOG = logging.getLogger("oncorisk.web")
_FHIR = "/fhir"
_FOR_SYSTEMS = (_FHIR, "/api", "/cds-services", "/metrics", "/readyz", "/healthz")
_FHIR_ISSUES = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    409: "multiple-matches",
    413: "too-long",
    500: "exception",
    503: "transient",
}


class Problem(BaseModel):
    detail: str


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return _answer(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        problems = (f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        status = 422
        if request.scope["path"].startswith(_FHIR):
            # FHIR keeps 422 for a resource that breaks a rule. An id that we never give out is not found.
            status = 404 if error.errors()[0]["loc"][0] == "path" else 400
        return _answer(request, status, "; ".join(problems))

    @app.exception_handler(OncoriskError)
    async def failed(request: Request, error: OncoriskError) -> Response:
        if isinstance(error, InputError):
            return _answer(request, 422, str(error))
        # These name the server's files and settings, which are for the operator's eyes.
        _LOG.error("%s", error)
        return _answer(request, 503, "The server cannot do this now. Its log says why.")


def as_json(path: str, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if path.startswith(_FHIR):
        issue = {"severity": "error", "code": _FHIR_ISSUES.get(status, "invalid"), "diagnostics": detail}
        outcome = {"resourceType": "OperationOutcome", "issue": [issue]}
        return JSONResponse(outcome, status, headers, "application/fhir+json")
    return JSONResponse({"detail": detail}, status, headers)


def _answer(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    path = request.scope["path"]
    if path.startswith(_FOR_SYSTEMS):
        return as_json(path, status, detail, headers)
    note = getattr(request.state, "unsaved_note", None)
    if status == 401 and not note:
        query = request.scope["query_string"].decode("latin-1")
        wanted = (f"{path}?{query}" if query else path) if request.method == "GET" and path != "/" else None
        return RedirectResponse(link("/sign-in", next=wanted), 303)
    response = page(request, "problem.html", status=status, detail=detail, note=note)
    response.headers.update(headers or {})
    return response

"""What a server says when it will not do something."""

import re
from collections.abc import Iterable
from http import HTTPStatus

import msgspec

from oncorisk.core.errors import InputError, UsageError
from oncorisk.ingest.fhir.elements import Element, Many
from oncorisk.ingest.fhir.layout import NOT_JSON

# FHIR's IssueType `transient` and its children.
_TRANSIENT = {"transient", "lock-error", "no-store", "exception", "timeout", "incomplete", "throttled"}
_TRANSIENT |= {"server_error", "temporarily_unavailable"}  # OAuth's
_CODE = re.compile(r"[a-z_-]{1,30}")
_LONGEST_QUOTE = 500


class _Details(Element):
    text: str | None = None


class Issue(Element):
    severity: str | None = None
    code: str | None = None
    diagnostics: str | None = None
    details: _Details | None = None

    @property
    def is_failure(self) -> bool:
        return self.severity not in ("information", "warning")

    @property
    def kind(self) -> str:
        """Safe to log, unlike `words`, which may name a patient."""
        return self.code if self.code and _CODE.fullmatch(self.code) else "unknown"

    @property
    def words(self) -> str:
        return " ".join(filter(None, [self.details.text if self.details else None, self.diagnostics]))


class Outcome(Element):
    issue: Many[Issue] = None
    error: str | None = None  # OAuth's form


def issues_in(body: bytes) -> list[Issue]:
    """None at all for a body that is not FHIR, such as a gateway's page."""
    try:
        outcome = msgspec.json.decode(body, type=Outcome)
    except NOT_JSON:
        return []
    if outcome.error and _CODE.fullmatch(outcome.error):
        return [Issue(code=outcome.error)]
    return list(outcome.issue or ())


def quoted(issues: Iterable[Issue]) -> str:
    words = "; ".join(dict.fromkeys(issue.words for issue in issues if issue.words))[:_LONGEST_QUOTE]
    return "".join(each if each.isprintable() else " " for each in words)


def is_passing(status: int, issues: list[Issue]) -> bool:
    """Whether the same request may succeed later."""
    if any(issue.is_failure and issue.code in _TRANSIENT for issue in issues):
        return True
    return status in (408, 429, 502, 503, 504) or (status == 500 and not issues)


class UnreachableError(InputError):
    """No whole answer came."""


class RefusedError(InputError):
    """The server answered with an error."""

    def __init__(self, doing: str, status: int, issues: list[Issue], advice: str = "") -> None:
        self.doing, self.status, self.issues = doing, status, issues
        phrase = next((f" {each.phrase}" for each in HTTPStatus if each == status), "")
        kinds = ", ".join(dict.fromkeys(issue.kind for issue in issues))
        answer = f"HTTP {status}{phrase}" + (f" ({kinds})" if kinds else "")
        super().__init__(f"Could not {doing}: the server answered {answer}. {advice}".strip())
        if status in (401, 403):
            self.exit_code = UsageError.exit_code

"""HTTP with bounded retries. Each hop of a redirect is checked before anything is sent to it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import httpx2

from oncorisk.core.errors import InputError
from oncorisk.core.settings.bulk import ServerSettings, is_loopback
from oncorisk.ingest.bulk.patience import Patience, retry_after
from oncorisk.ingest.bulk.refusals import Issue, RefusedError, UnreachableError, is_passing, issues_in

T = TypeVar("T")
FHIR_JSON = "application/fhir+json"
_MOST_REDIRECTS = 5
_LARGEST_ANSWER = 64 << 20  # data files are streamed, and have no limit


@dataclass(frozen=True)
class Call:
    doing: str  # completes "Could not …". A URL can hold a signature or a patient's id, so none is shown
    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    json: Any = None
    form: dict[str, str] | None = None


@dataclass(frozen=True)
class Answer:
    status: int
    url: httpx2.URL
    headers: httpx2.Headers
    body: bytes

    @property
    def issues(self) -> list[Issue]:
        return issues_in(self.body)


class NotNowError(Exception):
    """This try failed and another may not. `final` is raised once there have been enough."""

    def __init__(self, final: InputError, asked: float | None = None) -> None:
        self.final, self.asked = final, asked


def origin(url: httpx2.URL | str) -> str:
    parsed = httpx2.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


class Wire:
    def __init__(self, settings: ServerSettings, say: Callable[[str], None]) -> None:
        self.attempts, self.say = settings.attempts, say
        self.patience = Patience(settings.max_hours, say)
        self._is_local = is_loopback(httpx2.URL(str(settings.url)).host)
        self._client = httpx2.Client(
            timeout=httpx2.Timeout(settings.timeout_seconds, connect=min(30, settings.timeout_seconds)),
            headers={"User-Agent": "oncorisk", "Accept-Encoding": "gzip"},
            # Plain HTTP is for loopback, and must not leave by a proxy that the environment names.
            mounts={"http://": httpx2.HTTPTransport()},
        )

    def close(self) -> None:
        self._client.close()

    def persist(self, once: Callable[[], T]) -> T:
        failures = 0
        while True:
            self.patience.check()
            try:
                return once()
            except NotNowError as failure:
                if failures + 1 >= self.attempts:
                    raise failure.final from None
                self.patience.wait(failures, failure.asked, why=str(failure.final))
                failures += 1

    @contextmanager
    def open(self, call: Call, token: str | None = None) -> Iterator[httpx2.Response]:
        """One try. The token goes no further than the first redirect that leaves the call's origin."""
        try:
            with closing(self._follow(call, token)) as response:
                yield response
        except (httpx2.InvalidURL, UnicodeError):
            raise InputError(
                f"Could not {call.doing}: the server gave an address that is not a URL."
            ) from None
        except httpx2.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UnreachableError(
                    f"Could not {call.doing}: the certificate of {origin(error.request.url)} is not trusted. "
                    "If your own authority signed it, name that authority's PEM file in SSL_CERT_FILE."
                ) from None
            what = f"the connection to {origin(error.request.url)} failed ({type(error).__name__})"
            raise NotNowError(UnreachableError(f"Could not {call.doing}: {what}.")) from None

    def read(self, call: Call, response: httpx2.Response) -> Answer:
        """Raises NotNowError for a failure that may pass."""
        body = bytearray()
        for chunk in response.iter_bytes():
            self.patience.check()
            body += chunk
            if len(body) > _LARGEST_ANSWER:
                raise InputError(f"Could not {call.doing}: the answer is over {_LARGEST_ANSWER >> 20} MB.")
        answer = Answer(response.status_code, response.url, response.headers, bytes(body))
        if response.is_error and is_passing(answer.status, answer.issues):
            refusal = RefusedError(call.doing, answer.status, answer.issues)
            raise NotNowError(refusal, retry_after(answer.headers))
        return answer

    def fetch(self, call: Call) -> Answer:
        """One try, without a token."""
        with self.open(call) as response:
            return self.read(call, response)

    def _follow(self, call: Call, token: str | None) -> httpx2.Response:
        url = httpx2.URL(call.url)
        for _ in range(_MOST_REDIRECTS + 1):
            if url.scheme != "https" and not (
                url.scheme == "http" and self._is_local and is_loopback(url.host)
            ):
                raise InputError(f"Could not {call.doing}: {origin(url)} does not use HTTPS.")
            token = token if origin(url) == origin(call.url) else None
            headers = call.headers | ({"Authorization": f"Bearer {token}"} if token else {})
            request = self._client.build_request(
                call.method, url, headers=headers, json=call.json, data=call.form
            )
            response = self._client.send(request, stream=True)
            # A session cookie is as good as the token, and cookies take no notice of ports.
            self._client.cookies.clear()
            if not response.has_redirect_location:
                return response
            response.close()
            url = url.join(response.headers["Location"])
            if call.method != "GET" and origin(url) != origin(call.url):
                raise InputError(f"Could not {call.doing}: the server redirects it to {origin(url)}.")
            if (
                response.status_code == 303
            ):  # it is done, and the answer is there: to send it again would repeat it
                call = replace(call, method="GET", json=None, form=None)
        raise InputError(f"Could not {call.doing}: it was redirected more than {_MOST_REDIRECTS} times.")

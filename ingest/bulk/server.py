"""One FHIR server, and who may see its token."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

import httpx2
from pydantic import ValidationError

from oncorisk.core.errors import UsageError
from oncorisk.core.settings.bulk import PullSettings, ServerSettings
from oncorisk.ingest.bulk.keys import Signer
from oncorisk.ingest.bulk.refusals import Issue, RefusedError, quoted
from oncorisk.ingest.bulk.tokens import Tokens
from oncorisk.ingest.bulk.wire import Answer, Call, Wire, origin

S = TypeVar("S", bound=ServerSettings)


def aimed_at(settings: S, url: str | None, section: str) -> S:
    """The settings with a URL from the command line. Credentials stay with the server that they are for."""
    if url is None and settings.url is None:
        raise UsageError(f"Name the FHIR server: give its URL, or set {section}.url in oncorisk.toml.")
    try:
        given = settings.url if url is None else type(settings)(url=url).url  # type: ignore[call-arg]
    except ValidationError as error:
        raise UsageError(f"The URL cannot be used. {error.errors()[0]['msg']}.") from None
    if settings.client_id and str(given).rstrip("/") != str(settings.url).rstrip("/"):
        raise UsageError(f"{section}.client_id is for {settings.url}, and will not be used for another URL.")
    return settings.model_copy(update={"url": given})


class Server:
    def __init__(self, settings: ServerSettings, say: Callable[[str], None], *, quote: bool = False) -> None:
        """`quote` lets the server's own words into messages, though they may name a patient."""
        self.base, self.say, self.quote = str(settings.url).rstrip("/"), say, quote
        others = settings.other_origins if isinstance(settings, PullSettings) else []
        self._origins = {origin(str(url)) for url in [self.base, *others]}
        signer = Signer.of(settings)
        self.wire = Wire(settings, say)
        self._tokens = signer and Tokens(self.wire, self.base, signer, settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wire.close()

    def ask(self, call: Call) -> Answer:
        """The answer, once it is a success or an error that will not pass."""

        def once() -> Answer:
            with self.open(call) as response:
                return self.wire.read(call, response)

        return self.wire.persist(once)

    @contextmanager
    def open(self, call: Call, *, authorized: bool = True) -> Iterator[httpx2.Response]:
        """One try, and one more with a new token if the server ended the old one early."""
        tokens = self._tokens if authorized and self._is_own(call.url) else None
        with self.wire.open(call, tokens.current() if tokens else None) as response:
            if not tokens or response.status_code != 401:
                yield response
                return
        tokens.expire()
        with self.wire.open(call, tokens.current()) as response:
            yield response

    def refusal(self, call: Call, answer: Answer, advice: str = "", *, quote: bool = False) -> RefusedError:
        if answer.status in (401, 403):
            advice = self._about_access(answer)
        words = self.words(answer.issues) if quote or self.quote else ""
        said = f'It says: "{words}" ' if words else ""
        return RefusedError(call.doing, answer.status, answer.issues, said + advice)

    def words(self, issues: list[Issue]) -> str:
        hide = self._tokens.hidden_in if self._tokens else str
        return quoted(Issue(diagnostics=hide(issue.words)) for issue in issues)

    def _is_own(self, url: httpx2.URL | str) -> bool:
        try:
            return origin(url) in self._origins
        except (httpx2.InvalidURL, UnicodeError):
            return False

    def _about_access(self, answer: Answer) -> str:
        if not self._tokens:
            return "It needs credentials: set `client_id` and `key_file`."
        if not self._is_own(answer.url):
            return f"No token went to {origin(answer.url)}; if that is the server's own, see `other_origins`."
        return "Check `scope`, and what the server allows this client."

"""Access tokens by SMART Backend Services."""

import re
from functools import cached_property
from time import monotonic
from urllib.parse import urljoin, urlsplit

import msgspec

from oncorisk.core.errors import UsageError
from oncorisk.core.settings.bulk import ServerSettings
from oncorisk.ingest.bulk.keys import Signer
from oncorisk.ingest.bulk.refusals import RefusedError
from oncorisk.ingest.bulk.wire import FHIR_JSON, Call, Wire
from oncorisk.ingest.fhir.layout import NOT_JSON

_JSON = {"Accept": "application/json"}
_RENEW_AT = 0.8  # of a token's life
_HEADER_VALUE = re.compile(r"[!-~]+")
_SCOPE = re.compile(r"system/[A-Za-z*]+\.[a-z*]+")


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300
    scope: str | list[str] | None = None


class Tokens:
    def __init__(self, wire: Wire, base: str, signer: Signer, settings: ServerSettings) -> None:
        self._wire, self._base, self._signer, self._settings = wire, base, signer, settings
        self._token, self._good_until = "", 0.0

    def current(self) -> str:
        if not self._token or monotonic() >= self._good_until:
            url = self._url
            grant = self._wire.persist(lambda: self._ask(url))
            if not self._token:
                self._tell_scopes(grant)
            self._token, self._good_until = grant.access_token, monotonic() + _RENEW_AT * grant.expires_in
        return self._token

    def expire(self) -> None:
        self._good_until = 0.0

    def hidden_in(self, text: str) -> str:
        return text.replace(self._token, "(token)") if self._token else text

    def _tell_scopes(self, grant: _Grant) -> None:
        """A server may grant less than was asked for, and an export then leaves out the rest unremarked."""
        granted = _SCOPE.findall(str(grant.scope))
        if granted and not set(_SCOPE.findall(self._settings.scope)) <= set(granted):
            self._wire.say(f"The server granted other scopes than were asked for: {' '.join(granted)}.")

    def _ask(self, url: str) -> _Grant:
        """Each try signs anew, since the server refuses an assertion that it has seen."""
        form = {
            "grant_type": "client_credentials",
            "scope": self._settings.scope,
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": self._signer.assertion(url),
        }
        call = Call("get an access token", "POST", url, _JSON, form=form)
        answer = self._wire.fetch(call)
        if answer.status != 200:
            advice = (
                "Check `client_id`, `scope`, the key that the server has on file, and this machine's clock."
            )
            raise UsageError(str(RefusedError(call.doing, answer.status, answer.issues, advice)))
        try:
            grant = msgspec.json.decode(answer.body, type=_Grant, strict=False)
        except NOT_JSON:
            grant = _Grant("")
        if not _HEADER_VALUE.fullmatch(grant.access_token):
            raise UsageError("The token endpoint's answer holds no access token. Check `token_url`.")
        return grant

    @cached_property
    def _url(self) -> str:
        if self._settings.token_url:
            return str(self._settings.token_url)
        for path, headers, find in [
            (".well-known/smart-configuration", _JSON, _configured),
            ("metadata", {"Accept": FHIR_JSON}, _declared),
        ]:
            call = Call("find the token endpoint", "GET", f"{self._base}/{path}", headers)
            answer = self._wire.persist(lambda call=call: self._wire.fetch(call))  # type: ignore[misc]
            try:
                if answer.status == 200 and isinstance(url := find(msgspec.json.decode(answer.body)), str):
                    return url if urlsplit(url).scheme else urljoin(f"{self._base}/", url)
            except (*NOT_JSON, ValueError, KeyError, TypeError, AttributeError):
                continue
        raise UsageError(f"{self._base} names no SMART token endpoint. Check `url`, or set `token_url`.")


def _configured(configuration: dict) -> str | None:
    return configuration["token_endpoint"]


def _declared(capabilities: dict) -> str | None:
    """Servers from before SMART 2 name it only in their CapabilityStatement."""
    urls = (
        part["valueUri"]
        for rest in capabilities["rest"]
        for extension in rest.get("security", {}).get("extension", ())
        if extension["url"].endswith("/oauth-uris")
        for part in extension["extension"]
        if part["url"] == "token"
    )
    return next(urls, None)

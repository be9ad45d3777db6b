"""Keys and tokens, and where they may go."""

import json
import ssl
import subprocess

import pytest
from bulk_builders import KEY, Ehr, Reply, connected, held, outcome, pull
from joserfc import jwk

from oncorisk.core.errors import InputError, OncoriskError, UsageError

RSA = jwk.RSAKey.generate_key(2048)


@pytest.fixture
def other(ehr):
    """A second port with the same files."""
    with Ehr() as server:
        server.files, server.open_to_all = ehr.files, True
        yield server


def tokens_seen(server, step="file"):
    return {each.headers["Authorization"] for each in server.seen(step)}


@pytest.mark.parametrize(
    ("key", "text", "key_id", "header"),
    [
        (RSA, RSA.as_pem(private=True).decode(), "mine", ("RS384", "mine")),
        (RSA, json.dumps(RSA.as_dict(private=True)), None, ("RS384", RSA.thumbprint())),
        (KEY, KEY.as_pem(private=True).decode(), None, ("ES384", KEY.thumbprint())),
        (
            KEY,
            json.dumps({"keys": [KEY.as_dict(private=False), KEY.as_dict(private=True)]}),
            None,
            ("ES384", "key-1"),
        ),
        (
            KEY,
            json.dumps({"keys": [RSA.as_dict(private=True), KEY.as_dict(private=True)]}),
            "key-1",
            ("ES384", "key-1"),
        ),
    ],
    ids=["rsa-pem", "rsa-jwk", "ec-pem", "pair", "set"],
)
def test_each_form_of_key_signs(site, ehr, monkeypatch, key, text, key_id, header):
    ehr.key = key
    monkeypatch.setenv("ONCORISK_PULL__KEY", text)
    pull(site := connected(site, ehr, key_file=None, key_id=key_id))
    assert [(each.header["alg"], each.header["kid"]) for each in ehr.assertions] == [header]
    assert site.settings.model_dump(mode="json")["pull"]["key"] == "**********"


@pytest.mark.parametrize(
    "text",
    [
        "my-secret",
        '{"kty": "oct", "k": "my-secret", "d": 1}',
        '{"kty": "EC", "d": "my-secret"}',
        '{"keys": 3}',
        RSA.as_pem(private=False).decode(),
        RSA.as_pem(private=True, password="my-secret").decode(),
        jwk.ECKey.generate_key("P-256").as_pem(private=True).decode(),
    ],
    ids=range(7),
)
def test_an_unusable_key_is_refused_without_being_quoted(site, ehr, text):
    site.settings.pull.key_file.write_text(text)
    with pytest.raises(UsageError, match="key cannot be used") as error:
        pull(site)
    assert "my-secret" not in str(error.value)
    assert ehr.requests == []


def test_an_older_server_names_its_token_endpoint_in_its_capabilities(site, ehr):
    ehr.upset("discovery", Reply(200, b"<html>"))
    pull(site)
    assert len(ehr.assertions) == 1


def test_each_try_for_a_token_signs_a_new_assertion(site, ehr):
    ehr.upset("token", lambda _: Reply(503))
    pull(site)
    assert len({each.claims["jti"] for each in ehr.assertions}) == 2


def test_a_token_is_renewed_before_it_expires(site, ehr):
    ehr.token_seconds = 0
    pull(site)
    assert len(tokens_seen(ehr)) == len(ehr.seen("file")) == 3


@pytest.mark.parametrize("step", ["kickoff", "status", "file"])
def test_a_token_that_ends_early_is_replaced(site, ehr, step):
    ehr.upset(step, lambda _: ehr.tokens.clear())
    pull(site)
    assert len(ehr.assertions) == 2
    assert held(site).keys() == ehr.records.keys()


def test_wrong_or_missing_credentials_are_a_matter_of_settings(site, ehr):
    for settings, advice in [
        ({"client_id": "them"}, "invalid_client"),
        ({"client_id": None, "key_file": None}, "needs"),
    ]:
        with pytest.raises(OncoriskError, match=advice) as error:
            pull(connected(site, ehr, **settings))
        assert error.value.exit_code == 2


def test_files_that_need_no_token_get_none(site, ehr):
    ehr.requires_token = False
    pull(site)
    assert tokens_seen(ehr) == {None}


def test_a_redirect_to_another_port_gets_neither_token_nor_cookie(site, ehr, other):
    def away(_):
        return Reply(
            307, headers={"Location": other.origin + ehr.requests[-1].path, "Set-Cookie": "a=b; Path=/"}
        )

    ehr.upset("file", away, away, away)
    pull(connected(site, ehr, other_origins=[other.origin]))
    assert [(each.headers["Authorization"], each.headers["Cookie"]) for each in other.requests] == [
        (None, None)
    ] * 3
    assert held(site).keys() == ehr.records.keys()


def test_a_redirect_within_the_server_keeps_the_token(site, ehr):
    ehr.upset("file", lambda _: Reply(302, headers={"Location": ehr.requests[-1].path}))
    pull(site)
    assert tokens_seen(ehr) == {"Bearer secret-token-1"}


def test_files_at_another_origin_get_the_token_only_if_it_is_named(site, ehr, other):
    ehr.file_origin, other.open_to_all, other.tokens = other.origin, False, ehr.tokens
    with pytest.raises(OncoriskError, match="other_origins"):
        pull(site)
    assert tokens_seen(other) == {None}
    pull(connected(site, ehr, other_origins=[other.origin]))
    assert held(site).keys() == ehr.records.keys()


def test_an_assertion_follows_no_redirect_to_another_port(site, ehr, other):
    ehr.upset("token", Reply(307, headers={"Location": f"{other.origin}/token"}))
    with pytest.raises(InputError, match="redirects"):
        pull(site)
    assert other.requests == []


def test_loopback_goes_through_no_proxy(site, other, monkeypatch):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, other.origin)
    monkeypatch.setenv("no_proxy", "")
    pull(site)
    assert other.requests == []


def test_a_server_elsewhere_cannot_send_us_to_plain_http(site, ehr):
    """The base is never contacted: the token endpoint comes first, and is refused."""
    with pytest.raises(InputError, match="does not use HTTPS"):
        pull(connected(site, ehr, url="https://ehr.invalid/fhir", token_url=f"{ehr.origin}/token"))
    assert ehr.requests == []


@pytest.mark.parametrize("location", ["file:///files/1", "/files/loop", "http://127.0.0.1:port/"])
def test_a_redirect_to_nowhere_is_an_error(site, ehr, location):
    ehr.upset("file", *[Reply(302, headers={"Location": location})] * 6)
    with pytest.raises(InputError, match="Could not download"):
        pull(site)


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("http://ehr.invalid/fhir", "must use https"),
        ("https://me:my-secret@ehr.invalid/fhir", "no user name"),
        ("https://ehr.invalid/fhir/Patient/$export", "server's base"),
        ("ehr", "valid URL"),
    ],
)
def test_unsafe_urls_are_refused_from_the_command_line_and_from_settings(site, ehr, url, problem):
    for workspace, options in [(site, {"url": url}), (None, {})]:
        with pytest.raises(UsageError, match=problem) as error:
            pull(workspace or connected(site, ehr, url=url), **options)
        assert "my-secret" not in str(error.value)


def test_credentials_are_not_used_for_another_url(site, other):
    with pytest.raises(UsageError, match="will not be used"):
        pull(site, url=other.url)
    assert other.requests == []


def test_no_token_or_signed_link_is_printed_or_stored(site, ehr, capsys):
    ehr.upset("file", None, *[Reply(403, outcome("forbidden", words="Bad: secret-token-1"))] * 2)
    with pytest.raises(OncoriskError, match=r"Bad: \(token\)") as error:
        pull(site, server_messages=True)
    pull(site)
    assert "secret-" not in str(error.value) + "".join(capsys.readouterr())
    assert all(b"secret-" not in each.read_bytes() for each in site.root.rglob("*") if each.is_file())


@pytest.mark.services
def test_https_needs_a_certificate_that_we_trust(site, ehr, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "tls.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ehr -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    ehr.socket = context.wrap_socket(ehr.socket, server_side=True)
    ehr.origin = ehr.file_origin = ehr.origin.replace("http:", "https:")
    site = connected(site, ehr, url=f"{ehr.origin}/fhir")
    with pytest.raises(InputError, match="SSL_CERT_FILE"):
        pull(site)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    pull(site)
    assert held(site).keys() == ehr.records.keys()


def test_a_token_endpoint_may_be_relative_and_may_fail_for_a_while(site, ehr):
    ehr.upset("discovery", Reply(200, {"token_endpoint": "../token"}))
    ehr.upset("token", Reply(500, {"error": "server_error"}))
    pull(site)
    assert held(site).keys() == ehr.records.keys()


@pytest.mark.parametrize(("granted", "told"), [("system/*.read launch", 0), ("system/Patient.read", 1)])
def test_narrower_scopes_are_told(site, ehr, capsys, granted, told):
    ehr.upset("token", lambda reply: Reply(200, reply.body | {"scope": granted}))
    pull(site)
    assert capsys.readouterr().err.count("other scopes than were asked for: system/Patient.read.") == told

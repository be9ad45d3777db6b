import socket
import ssl
import subprocess

import httpx2
import pytest
from typer.testing import CliRunner
from web_clinic import serving

from oncorisk.core.errors import UsageError
from oncorisk.jobs.cli import app
from oncorisk.serving.web.accounts import Accounts
from oncorisk.warehouse.sql import Warehouse


def oncorisk(workspace, *arguments, typed=None):
    command = ["--workspace", str(workspace.root), *arguments]
    return CliRunner().invoke(app, command, input=typed, catch_exceptions=False).stdout.strip()


def test_users_are_added_changed_and_listed(workspace):
    made_up = oncorisk(workspace, "users", "add", "nurse")
    with Warehouse.open(workspace) as warehouse:
        accounts = Accounts(warehouse)
        assert accounts.check_password("nurse", made_up).role == "navigator"
        oncorisk(workspace, "users", "password", "nurse", "--password-stdin", typed="her own password\n")
        oncorisk(workspace, "users", "role", "nurse", "admin")
        assert accounts.check_password("nurse", "her own password").role == "admin"
        token = oncorisk(workspace, "users", "token", "nurse")
        assert oncorisk(workspace, "users", "list") == "nurse\tadmin\tpassword\ttokens: 1"
        oncorisk(workspace, "users", "revoke", "nurse")
        assert accounts.holder(token, "token") is None
    for arguments, problem in [
        (["add", "NURSE"], "already"),
        (["add", "a b"], "name"),
        (["token", "nobody"], "no user"),
        (["add", "other", "--password-stdin"], "12 characters"),
    ]:
        with pytest.raises(UsageError, match=problem):
            oncorisk(workspace, "users", *arguments, typed="short\n")


def test_serve_answers_on_loopback_and_stops_cleanly(workspace):
    oncorisk(workspace, "users", "add", "robot", "--role", "analyst")
    headers = {"Authorization": f"Bearer {oncorisk(workspace, 'users', 'token', 'robot')}"}
    with serving(workspace) as url, httpx2.Client(base_url=url, trust_env=False) as client:
        assert url.startswith("http://127.0.0.1:")
        assert [client.get("/api/worklist", headers=each).status_code for each in (headers, {})] == [200, 401]
        unnamed_proxy = client.get("/healthz", headers={"X-Forwarded-Proto": "https"})
        assert "strict-transport-security" not in unnamed_proxy.headers


def test_a_port_in_use_is_a_clear_error(workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="--port"):
        oncorisk(workspace, "serve", "--port", str(taken.getsockname()[1]))


@pytest.mark.services
def test_serve_speaks_tls_and_believes_a_named_proxy(workspace):
    key, certificate = workspace.root / "key.pem", workspace.root / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    workspace.settings_file.write_text(f'web.tls_certificate = "{certificate}"\nweb.tls_key = "{key}"')
    with serving(workspace) as url:
        trust = ssl.create_default_context(cafile=certificate)
        assert "Secure" in httpx2.get(f"{url}/sign-in", verify=trust, trust_env=False).headers["set-cookie"]
    workspace.settings_file.write_text('web.proxies = ["127.0.0.1"]')
    with serving(workspace) as url:
        forwarded = httpx2.get(f"{url}/sign-in", headers={"X-Forwarded-Proto": "https"}, trust_env=False)
        assert "Secure" in forwarded.headers["set-cookie"]

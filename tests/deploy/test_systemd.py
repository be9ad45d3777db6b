"""The systemd units, read by systemd itself."""

import re
import shlex
import shutil
import sys

import pytest
from deploy_builders import DEPLOY, attempt, broken, require_accepted

COMMON = "oncorisk-.service.d/common.conf"
SERVICES = sorted((DEPLOY / "systemd").glob("*.service"))


@pytest.fixture
def units(tmp_path):
    """A copy that names our own program, since systemd checks that it exists."""
    folder = shutil.copytree(DEPLOY / "systemd", tmp_path / "units")
    for unit in folder.glob("*.service"):
        unit.write_text(broken(unit.read_text(), "/opt/oncorisk", sys.prefix))
    return folder


def verify(folder):
    # It exits 0 on a line that it ignores, so its silence is the verdict.
    return attempt("systemd-analyze", "verify", *folder.glob("*.service"), *folder.glob("*.timer"))


@pytest.mark.parametrize("service", SERVICES, ids=lambda path: path.stem)
def test_oncorisk_accepts_each_unit_s_command_and_variables(service, monkeypatch):
    text = service.read_text() + (DEPLOY / "systemd" / COMMON).read_text()
    [command] = re.findall("^ExecStart=(.*)", text, re.M)
    variables = shlex.split(" ".join(re.findall("^Environment=(.*)", text, re.M)))
    require_accepted(shlex.split(command)[1:], dict(each.split("=") for each in variables), monkeypatch)


@pytest.mark.services
def test_systemd_accepts_the_units(units):
    assert verify(units) == (0, "")


@pytest.mark.services
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [(COMMON, "ProtectSystem=strict", "ProtectSystem=stict"), ("oncorisk-night.timer", "04:15", "25:15")],
)
def test_systemd_refuses_a_broken_unit(units, name, old, new):
    (units / name).write_text(broken((units / name).read_text(), old, new))
    assert new.split("=")[-1] in verify(units)[1]


@pytest.mark.services
@pytest.mark.parametrize("service", SERVICES, ids=lambda path: path.stem)
def test_the_shared_hardening_reaches_each_service(units, service):
    rate = ("systemd-analyze", "security", "--offline=yes", "--threshold=20", units / service.name)
    assert attempt(*rate)[0] == 0
    (units / COMMON).unlink()
    assert attempt(*rate)[0] != 0

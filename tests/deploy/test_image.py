"""The Dockerfile, as far as it can be checked without an engine."""

import re
import tomllib

import pytest
from deploy_builders import DEPLOY, ROOT, attempt, broken, image_environment, require_accepted, validator

DOCKERFILE = (DEPLOY / "image/Dockerfile").read_text()


def lint(text):
    return attempt(validator("hadolint"), "--config", DEPLOY / "image/.hadolint.yaml", "-", input=text)


@pytest.mark.services
def test_hadolint_accepts_the_dockerfile_and_refuses_broken_ones():
    assert lint(DOCKERFILE) == (0, "")
    for old, new, rule in [
        ("USER 10001:10001", "USER root", "DL3002"),
        ("--from=build", "--from=other", "DL3022"),
    ]:
        code, output = lint(broken(DOCKERFILE, old, new))
        assert code == 1
        assert rule in output


def test_the_build_is_given_the_package_and_nothing_else():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    source = {name.split(".")[1] for name in packages if "." in name}
    files = {"LICENSE", "README.md", "constraints.txt", "pyproject.toml", "deploy/image"}
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == source | files


def test_every_file_names_this_version_s_image():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    files = [DEPLOY / "image/Dockerfile", *DEPLOY.rglob("*.yaml"), ROOT / "docs/deploy.md"]
    tags = {
        tag for path in files for tag in re.findall(r"(?:oncorisk:|newTag: )(\d[\d.]*\d)", path.read_text())
    }
    assert tags == {version}


def test_oncorisk_accepts_the_image_s_variables(monkeypatch):
    assert "ONCORISK_WORKSPACE" in image_environment()
    require_accepted(["status"], image_environment(), monkeypatch)


@pytest.mark.parametrize(
    ("arguments", "environment", "complaint"),
    [
        (["nightly"], {}, "nightly"),
        (["serve", "--host", "0.0.0.0"], {}, "--host"),
        (["status"], {"ONCORISK_TIME_ZONE": "UTC"}, "TIME_ZONE"),
        (["status"], {"ONCORISK_KAFKA__BROKERS": "kafka:9092"}, "brokers"),
        (["serve"], {"ONCORISK_WEB__HOST": "0.0.0.0"}, "tls_certificate"),
    ],
)
def test_the_check_of_commands_and_variables_can_fail(arguments, environment, complaint, monkeypatch):
    with pytest.raises(Exception, match=complaint):
        require_accepted(arguments, environment, monkeypatch)

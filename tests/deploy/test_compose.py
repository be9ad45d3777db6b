"""The Compose file, read by Compose itself, and its broker's settings, read by Kafka."""

import json
import os

import pytest
from deploy_builders import DEPLOY, attempt, broken, image_environment, require_accepted, validator
from kafka_broker import JARS

pytestmark = pytest.mark.services

COMPOSE = (DEPLOY / "compose/compose.yaml").read_text()
SITE = {"TIMEZONE": "America/Chicago", "POSTGRES_PASSWORD": "p@ss/word", "EXTRACTS": "/srv/extracts"}


def configure(folder, text=COMPOSE, site=SITE):
    (folder / "compose.yaml").write_text(text)
    command = (validator("docker-compose"), "--profile", "night", "config", "--format", "json")
    return attempt(*command, cwd=folder, env=site | {"HOME": str(folder)})


@pytest.fixture
def services(tmp_path):
    code, output = configure(tmp_path)
    assert code == 0, output
    return json.loads(output)["services"]


def test_oncorisk_accepts_each_service_s_command_and_variables(services, monkeypatch):
    ours = {name: each for name, each in services.items() if each["image"].startswith("oncorisk:")}
    assert set(ours) == {"night", "stream", "web"}
    for service in ours.values():
        require_accepted(service["command"], image_environment() | service["environment"], monkeypatch)


def test_only_the_web_app_is_published_and_only_on_loopback(services):
    published = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])]
    assert published == [("web", "127.0.0.1")]


def test_compose_refuses_a_broken_file_and_a_missing_password(tmp_path):
    code, output = configure(tmp_path, broken(COMPOSE, "shm_size: 3g", "shm: 3g"))
    assert code == 1
    assert "shm" in output
    code, output = configure(tmp_path, site=SITE | {"POSTGRES_PASSWORD": ""})
    assert code == 1
    assert "POSTGRES_PASSWORD" in output


def test_kafka_s_own_image_set_up_accepts_the_broker_s_variables(services, tmp_path):
    """The image hands its variables to this class, which checks them and formats the storage."""

    def set_up(name, **changes):
        folders = {each: tmp_path / name / each for each in ("default", "mounted", "final")}
        for folder in folders.values():
            folder.mkdir(parents=True)
        for file in ("server", "log4j", "tools-log4j"):
            (folders["default"] / f"{file}.properties").touch()
        options = [f"--{each}-configs-dir={path}" for each, path in folders.items()]
        local = {"KAFKA_LOG_DIRS": str(tmp_path / name / "log"), "PATH": os.environ["PATH"]}
        java = (
            "java",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            JARS / "broker/*",
            "kafka.docker.KafkaDockerWrapper",
        )
        return attempt(*java, "setup", *options, env=services["kafka"]["environment"] | local | changes)

    version = services["kafka"]["image"].split(":")[1]
    assert (JARS / f"broker/kafka_2.13-{version}.jar").exists()
    code, output = set_up("good")
    assert code == 0, output
    assert (tmp_path / "good/log/meta.properties").exists()
    code, output = set_up("bad", KAFKA_NODE_ID="2")
    assert code == 1
    assert "controller.quorum.voters" in output

"""An S3 server, and Spark and Ray clusters whose workers see neither the driver's files nor this checkout."""

import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pyspark
import pytest
from web_builders import free_port

from oncorisk.core import storage
from oncorisk.warehouse.workspace import Workspace

CHECKOUT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
SPARK_HOME = Path(pyspark.__file__).parent
SECRET_KEY = "the-secret-" + secrets.token_hex(8)
_WEED = CHECKOUT / ".venv/services/s3/bin/weed"


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.2)
    return found


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def _title(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


@contextmanager
def machine(command, log, environment, hidden=()):
    """A process with its own mounts and process table. Killing it ends all that it started."""
    mounts = "".join(f"mount -t tmpfs none {shlex.quote(str(folder))} && " for folder in hidden)
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    environment = {
        name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ
    } | environment
    with log.open("w") as output:
        process = subprocess.Popen(
            [*unshare, "sh", "-c", f'{mounts}exec "$@"', "sh", *map(str, command)],
            env=environment,
            cwd=log.parent,
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The variables that reach it."""
    if not _WEED.exists():
        pytest.fail("These tests need SeaweedFS: run .ci/install-s3")
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    user = {
        "name": "site",
        "credentials": [{"accessKey": "site", "secretKey": SECRET_KEY}],
        "actions": ["Admin"],
    }
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    ports = [
        f"-{part}.port{kind}={free_port()}"
        for part in ("master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    command = [
        *(
            _WEED,
            "server",
            f"-dir={folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
        ),
        *(
            "-s3",
            f"-s3.port={port}",
            f"-s3.port.grpc={free_port()}",
            "-s3.port.iceberg=0",
            "-s3.config=users.json",
        ),
        *("-volume.max=500", "-master.volumeSizeLimitMB=64", "-master.raftHashicorp", *ports),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
    ]
    with machine(command, folder / "log", {"HOME": str(folder)}):
        wait_for(lambda: listens(port))
        yield {
            "AWS_ACCESS_KEY_ID": "site",
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


def new_bucket(variables, patch):
    for name, value in variables.items():
        patch.setenv(name, value)
    bucket = storage.locate(f"s3://test-{secrets.token_hex(4)}")
    bucket.call("create_bucket")
    return bucket


@pytest.fixture
def bucket(s3_server, monkeypatch):
    return new_bucket(s3_server, monkeypatch)


@pytest.fixture
def s3_workspace(bucket, postgres_url):
    storage.write_whole(bucket / "site" / "oncorisk.toml", f'warehouse.url = "{postgres_url}"')
    return Workspace.open(f"{bucket}/site")


@dataclass
class Cluster:
    """A Spark master with two workers of one core, and two Ray nodes of one. None has an AWS key."""

    folder: Path  # the machines' logs and scratch
    driver: Path  # what only the driver sees
    machines: ExitStack
    spark_port: int = field(default_factory=free_port)
    client_port: int = field(default_factory=free_port)
    token: str = field(default_factory=lambda: secrets.token_hex(32))

    @property
    def master(self):
        return f"spark://127.0.0.1:{self.spark_port}"

    @property
    def variables(self):
        """The driver's."""
        return {
            "ONCORISK_ENGINES__SPARK_MASTER": self.master,
            "ONCORISK_ENGINES__RAY_ADDRESS": f"ray://127.0.0.1:{self.client_port}",
            "RAY_AUTH_TOKEN": self.token,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "localhost",
            "TMPDIR": str(self.driver),
        }

    def start(self):
        self._spark("master.Master", "--port", self.spark_port)
        self._ray()
        wait_for(lambda: listens(self.spark_port) and listens(self.client_port))
        self._spark_worker()
        self.add_machines()

    def add_machines(self):
        """The second Spark worker and the second Ray node, which a test may kill."""
        self.spark_worker = self._spark_worker()
        (self.folder / "wanted").touch()
        wait_for((self.folder / "running").exists)

    def ray_tasks_running(self):
        """Ray names a worker's process after its task."""
        processes = psutil.Process().children(recursive=True)
        return sum(_title(process).startswith("ray::_call") for process in processes)

    def kill_ray_node(self):
        (self.folder / "wanted").unlink()
        wait_for(lambda: not (self.folder / "running").exists())

    def _spark_worker(self):
        work = tempfile.mkdtemp(dir=self.folder)
        return self._spark("worker.Worker", "--cores", 1, "--memory", "1g", "--work-dir", work, self.master)

    def _spark(self, role, *arguments):
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", "127.0.0.1"]
        environment = {
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_SCALA_VERSION": "2.13",
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "localhost",
            "SPARK_LOCAL_DIRS": str(self.folder),
            "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
        }
        return self._machine([*command, "--webui-port", 0, *arguments], environment)

    def _ray(self):
        from oncorisk.jobs.ray import ENVIRONMENT, private_home

        environment = ENVIRONMENT | {
            "HOME": str(private_home(self.folder)),
            "RAY_AUTH_TOKEN": self.token,
            "RAY_TMPDIR": str(self.folder),
            "GRPC_ENABLE_FORK_SUPPORT": "0",  # or the head's fork for a new client sometimes aborts
        }
        self._machine([sys.executable, "-P", CHECKOUT / "tests/ray_nodes.py", self.client_port], environment)

    def _machine(self, command, environment):
        log = self.folder / f"{secrets.token_hex(4)}.log"
        hidden = [self.driver, *(marker.parent for marker in CHECKOUT.glob("*/__init__.py"))]
        environment |= {"AWS_EC2_METADATA_DISABLED": "true", "PYTHONUNBUFFERED": "1"}
        return self.machines.enter_context(machine(command, log, environment, hidden))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # Ray's Unix sockets need a short path.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        ExitStack() as machines,
    ):
        cluster = Cluster(Path(folder), tmp_path_factory.mktemp("driver"), machines)
        cluster.start()
        yield cluster

"""A real Kafka broker on loopback. One listener is open, and the other wants mutual TLS and SASL."""

import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

JARS = Path(sys.prefix, "services/kafka")
PASSWORD = "not\\so secret"
_JAVA = ["java", "-Xmx400m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{JARS}/broker/*"]
_PROPERTIES = """\
process.roles=broker,controller
node.id=1
log.dirs={folder}/log
controller.quorum.voters=1@127.0.0.1:{2}
listeners=OPEN://127.0.0.1:{0},SECURE://127.0.0.1:{1},CONTROLLER://127.0.0.1:{2}
advertised.listeners=OPEN://127.0.0.1:{0},SECURE://127.0.0.1:{1}
listener.security.protocol.map=OPEN:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
num.partitions=3
offsets.topic.replication.factor=1
log.cleaner.enable=false
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.secure.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.secure.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.keystore.location={folder}/both.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/certificate.pem
"""


@dataclass
class Broker:
    folder: Path
    ports: list[int]

    @property
    def environment(self):
        settings = {
            "SERVERS": f"127.0.0.1:{self.ports[1]}",
            "JARS": JARS / "connector",
            "CA_FILE": self.folder / "certificate.pem",
            "KEY_FILE": self.folder / "both.pem",
            "USER": "reader",
            "PASSWORD": PASSWORD,
        }
        return {f"ONCORISK_KAFKA__{name}": str(value) for name, value in settings.items()}

    @property
    def open_address(self):
        return f"127.0.0.1:{self.ports[0]}"

    def send(self, topic, messages, partition=None):
        from kafka import KafkaProducer

        producer = KafkaProducer(bootstrap_servers=self.open_address, enable_idempotence=False)
        for sent in [
            producer.send(topic, key=key, value=value, partition=partition) for key, value in messages
        ]:
            sent.get(60)
        producer.close()

    def start(self):
        with (self.folder / "output").open("a") as output:
            command = [*_JAVA, "kafka.Kafka", self.folder / "properties"]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        while not _listens(self.ports[1]):
            assert self.process.poll() is None, (self.folder / "output").read_text()
            time.sleep(0.2)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kafka")
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    certify = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 "
        "-keyout key.pem -out certificate.pem && cat key.pem certificate.pem > both.pem"
    )
    subprocess.run(["sh", "-c", certify], cwd=folder, check=True, capture_output=True)
    (folder / "properties").write_text(_PROPERTIES.format(*ports, folder=folder))
    user = f"SCRAM-SHA-512=[name=reader,password={PASSWORD}]"
    arguments = ["format", "-t", "b25jb3Jpc2stdGVzdHMtMQ", "-c", folder / "properties", "--add-scram", user]
    subprocess.run([*_JAVA, "kafka.tools.StorageTool", *arguments], check=True)
    broker = Broker(folder, ports)
    broker.start()
    yield broker
    broker.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

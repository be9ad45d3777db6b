"""Kubernetes' real API server and Job controller on loopback. There is no node: tests play the kubelet."""

import json
import re
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml
from deploy_builders import attempt, succeed, validator

# Stands in for KubeRay's definition, whose schema is checked by tests/deploy/kuberay.
_RAY_CLUSTERS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rayclusters.ray.io}
spec:
  group: ray.io
  scope: Namespaced
  names: {kind: RayCluster, plural: rayclusters}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(1)  # each look starts a kubectl
    return found


@contextmanager
def running(log, *command, **options):
    """A process, which is killed afterwards with all its descendants."""
    with log.open("w") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


@dataclass
class Cluster:
    folder: Path
    port: int

    def sign_in(self, token):
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "oncorisk"}}
            ],
            "current-context": "test",
        }
        path = self.folder / f"{token[-8:]}.config"
        path.write_text(yaml.safe_dump(config))
        return path

    @property
    def kubectl(self):
        return validator("kubectl"), "--kubeconfig", self.folder / "admin.config", "--cache-dir", self.folder

    def __call__(self, *arguments, **options):
        return succeed(*self.kubectl, *arguments, **options)

    def get(self, *arguments):
        return json.loads(self("get", *arguments, "--output", "json"))

    def rehearse(self, *objects):
        """A dry run on the server, to which an unknown field or any warning is an error."""
        options = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
        return attempt(*self.kubectl, "apply", *options, "--filename", "-", input=yaml.safe_dump_all(objects))

    def start(self, pod):
        """The arguments and variables that a kubelet would give to the pod's container."""
        [container] = pod["spec"]["containers"]
        service = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.port)}
        fields = {
            "status.podIP": "127.0.0.1",
            **{f"metadata.{name}": value for name, value in pod["metadata"].items()},
            **{
                f"metadata.annotations['{name}']": value
                for name, value in pod["metadata"].get("annotations", {}).items()
            },
        }
        variables = {}

        def expand(text):
            return re.sub(r"\$\((\w+)\)", lambda found: (service | variables)[found[1]], text)

        for source in container.get("envFrom", []):
            if "configMapRef" in source:
                variables |= self.get("configmap", source["configMapRef"]["name"])["data"]
        for each in container.get("env", []):
            match each.get("valueFrom"):
                case None:
                    value = expand(each.get("value", ""))
                case {"fieldRef": {"fieldPath": path}}:
                    value = fields[path]
                case {"resourceFieldRef": {"resource": "requests.cpu"}}:
                    value = container["resources"]["requests"]["cpu"]
                case {"secretKeyRef": {"name": name, "key": key}}:
                    value = f"the-{name}-{key}"
            variables[each["name"]] = value
        return [expand(each) for each in container.get("args", [])], variables


@contextmanager
def control_plane(folder):
    with ExitStack() as sockets:
        port, clients, peers = (
            sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)
        )
    cluster = Cluster(folder, port)
    admin = cluster.sign_in("admin")
    (folder / "tokens").write_text("admin,admin,admin,system:masters\n")
    succeed("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
    store = f"http://127.0.0.1:{clients}"
    with ExitStack() as stack:

        def start(name, options):
            log = folder / f"{name}.log"
            return stack.enter_context(running(log, validator(name), *options.split(), cwd=folder))

        start(
            "etcd",
            f"--listen-client-urls={store} --advertise-client-urls={store} "
            f"--listen-peer-urls=http://127.0.0.1:{peers}",
        )
        server = start(
            "kube-apiserver",
            f"--etcd-servers={store} --secure-port={port} --cert-dir=. "
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none "
            "--authorization-mode=RBAC --token-auth-file=tokens --service-account-issuer=test "
            "--service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key",
        )
        wait_for(lambda: server.poll() or attempt(*cluster.kubectl, "get", "--raw", "/readyz")[0] == 0)
        assert server.poll() is None, (folder / "kube-apiserver.log").read_text()[-3000:]
        start(
            "kube-controller-manager",
            f"--kubeconfig={admin.name} --secure-port=0 --leader-elect=false "
            "--controllers=job-controller,serviceaccount-controller",
        )
        cluster("apply", "--filename", "-", input=_RAY_CLUSTERS)
        cluster("wait", "--for", "condition=established", "crd/rayclusters.ray.io")
        yield cluster

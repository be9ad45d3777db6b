"""The manifests, applied to a real API server."""

import json
import os
import shutil
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import pytest
import yaml
from control_plane import control_plane, running, wait_for
from deploy_builders import DEPLOY, attempt, broken, image_environment, require_accepted, succeed, validator
from fhir_builders import write
from stream_builders import lvef, treated

pytestmark = pytest.mark.services

MANIFESTS = DEPLOY / "kubernetes"
IMAGE_PATH = os.pathsep.join([f"{sys.prefix}/bin", str(DEPLOY / "image"), os.environ["PATH"]])


def rendered(folder=MANIFESTS):
    objects = yaml.safe_load_all(succeed(validator("kubectl"), "kustomize", folder))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def edited(tmp_path, name, old, new):
    folder = shutil.copytree(MANIFESTS, tmp_path / "edited")
    (folder / name).write_text(broken((folder / name).read_text(), old, new))
    return rendered(folder)


def as_pod(template, name="rehearsal"):
    metadata = template["metadata"] | {"name": name, "namespace": "oncorisk"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def templates(objects):
    ray = objects["RayCluster/ray"]["spec"]
    return {
        "night": objects["CronJob/night"]["spec"]["jobTemplate"]["spec"]["template"],
        "web": objects["Deployment/web"]["spec"]["template"],
        "head": ray["headGroupSpec"]["template"],
        "worker": ray["workerGroupSpecs"][0]["template"],
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        cluster("apply", "--kustomize", MANIFESTS, "--validate=strict", "--warnings-as-errors")
        wait_for(lambda: len(cluster.get("serviceaccounts")["items"]) == 2)
        yield cluster


def pods_of(cluster, job):
    return cluster.get("pods", "--selector", f"job-name={job}")["items"]


def start_night(cluster, job):
    cluster("create", "job", job, "--from", "cronjob/night")
    return wait_for(lambda: pods_of(cluster, job))[0]


def report(cluster, pod, **status):
    patch = json.dumps({"status": status})
    cluster("patch", "pod", pod["metadata"]["name"], "--subresource", "status", "--patch", patch)


def test_every_pod_meets_the_restricted_security_standard(cluster):
    code, output = cluster.rehearse(*(as_pod(each, name) for name, each in templates(rendered()).items()))
    assert code == 0, output


def test_a_site_can_leave_out_spark_and_ray(cluster, tmp_path):
    objects = edited(tmp_path, "kustomization.yaml", "[spark, ray]", "[]")
    assert "RayCluster/ray" not in objects
    assert "SPARK" not in json.dumps(objects)
    code, output = cluster.rehearse(*objects.values())
    assert code == 0, output


def test_one_line_renames_every_image(tmp_path):
    objects = edited(tmp_path, "kustomization.yaml", "newName: oncorisk", "newName: team/risk")
    pods = templates(objects)
    images = {each["spec"]["containers"][0]["image"] for each in pods.values()}
    assert images == {pods["night"]["metadata"]["annotations"]["executor-image"]}
    assert images.pop().startswith("team/risk:")


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("night.yaml", "backoffLimit", "retries", "retries"),
        ("night.yaml", "restartPolicy: Never", "restartPolicy: OnFailure", "podFailurePolicy"),
        ("ray/cluster.yaml", "runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
    ],
)
def test_the_server_refuses_a_broken_manifest(cluster, tmp_path, name, old, new, complaint):
    objects = edited(tmp_path, name, old, new)
    code, output = cluster.rehearse(objects["CronJob/night"], as_pod(templates(objects)["head"]))
    assert code == 1
    assert complaint in output


def test_kuberay_s_types_accept_the_ray_cluster_and_refuse_a_broken_one():
    text = json.dumps(rendered()["RayCluster/ray"])
    assert attempt(validator("check"), input=text) == (0, "")
    for old, new, complaint in [("minReplicas", "fewest", "fewest"), ('"false"', "false", "rayStartParams")]:
        code, output = attempt(validator("check"), input=broken(text, old, new))
        assert code == 1
        assert complaint in output


@pytest.mark.parametrize("name", ["night", "web"])
def test_oncorisk_accepts_each_pod_s_command_and_variables(cluster, name, monkeypatch):
    arguments, variables = cluster.start(as_pod(templates(rendered())[name]))
    require_accepted(arguments, image_environment() | variables, monkeypatch)


def test_the_job_controller_retries_only_the_exit_codes_that_may_pass(cluster):
    jobs = {code: f"exit-{code}" for code in (1, 2, 3, 4, 137)}
    for code, job in jobs.items():
        ended = {"name": "oncorisk", "state": {"terminated": {"exitCode": code}}}
        report(cluster, start_night(cluster, job), phase="Failed", containerStatuses=[ended])

    def verdict(job):
        if len(pods_of(cluster, job)) > 1:
            return "retried"
        return next(
            (each["reason"] for each in cluster.get("job", job)["status"].get("conditions", [])), None
        )

    verdicts = {code: wait_for(lambda job=job: verdict(job)) for code, job in jobs.items()}
    assert verdicts == {
        1: "retried",
        2: "PodFailurePolicy",
        3: "PodFailurePolicy",
        4: "retried",
        137: "retried",
    }


def test_a_night_runs_on_the_executor_pods_that_its_account_may_create(cluster, tmp_path):
    """Spark's driver talks to the API server. We start each pod that it creates as a plain process."""
    night = start_night(cluster, "spark")
    _, variables = cluster.start(night)
    conf = broken(variables["ONCORISK_ENGINES__SPARK_CONF"], "/run/spark", str(MANIFESTS / "spark"))
    variables |= {
        "PATH": IMAGE_PATH,
        "KUBECONFIG": str(cluster.sign_in(cluster("create", "token", "night").strip())),
        "ONCORISK_ENGINES__SPARK_CONF": conf,
        "ONCORISK_WORKSPACE": str(tmp_path / "workspace"),
    }
    extract = write(tmp_path / "extract.ndjson", [*treated(), lvef("fallen", 40)])
    log = tmp_path / "night.log"

    def executors():
        return cluster.get("pods", "--selector", "app=spark")["items"]

    with ExitStack() as stack:
        driver = stack.enter_context(running(log, "oncorisk", "--debug", "run", extract, env=variables))
        wait_for(lambda: driver.poll() is not None or len(executors()) == 2)
        assert driver.poll() is None, log.read_text()
        for pod in executors():
            assert pod["metadata"]["ownerReferences"][0]["name"] == night["metadata"]["name"]
            [container] = pod["spec"]["containers"]
            assert container["image"] == night["spec"]["containers"][0]["image"]
            (folder := tmp_path / pod["metadata"]["name"]).mkdir()
            arguments, given = cluster.start(pod)
            assert given["SPARK_LOCAL_DIRS"] in [each["mountPath"] for each in container["volumeMounts"]]
            given |= {"PATH": IMAGE_PATH, "SPARK_LOCAL_IP": "127.0.0.1"}
            given |= {"SPARK_LOCAL_DIRS": str(folder), "EXECUTOR_LOG": str(folder / "log")}
            command = [container["command"][-1], *arguments]
            stack.enter_context(running(folder / "output", *command, env=given, cwd=folder))
            report(cluster, pod, phase="Running")
        assert driver.wait(600) == 0, log.read_text()
    assert "1 cardiotoxicity" in log.read_text()
    assert not executors()


def test_a_ray_head_started_as_kuberay_would_passes_its_probes_and_wants_the_token(cluster, tmp_path):
    from oncorisk.jobs.ray import ENVIRONMENT, private_home

    objects = rendered()
    pods = {name: cluster.start(as_pod(each))[1] for name, each in templates(objects).items()}
    assert pods["head"] == pods["worker"]
    variables = {name: value for name, value in image_environment().items() if name.startswith("RAY_")}
    variables |= pods["head"]
    # Only the variable that keeps Ray on loopback may be missing from a real cluster.
    assert {name for name, _ in ENVIRONMENT.items() - variables.items()} == {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    }
    here = ENVIRONMENT | {"PATH": IMAGE_PATH, "HOME": str(private_home(tmp_path))}

    head = objects["RayCluster/ray"]["spec"]["headGroupSpec"]
    [container] = head["template"]["spec"]["containers"]
    probe = container["livenessProbe"]["httpGet"]
    # The head also does the workers' part here.
    options = head["rayStartParams"] | {"num-cpus": 1, "node-ip-address": "127.0.0.1"}
    options |= {
        "dashboard-host": "127.0.0.1",
        "dashboard-agent-listen-port": 52365,
        "metrics-export-port": 8080,
    }

    def ready():
        with suppress(OSError, httpx2.TransportError):
            socket.create_connection(("127.0.0.1", container["readinessProbe"]["tcpSocket"]["port"])).close()
            return httpx2.get(f"http://127.0.0.1:{probe['port']}{probe['path']}", trust_env=False).is_success

    def join(token):
        address = broken(pods["night"]["ONCORISK_ENGINES__RAY_ADDRESS"], "ray-head-svc", "127.0.0.1")
        code = (
            "import pathlib; from oncorisk.jobs.ray import join_ray\n"
            f"with join_ray(pathlib.Path('{token}').resolve(), '{address}', 300) as ray: "
            "print('answer', *ray.spread(abs, [-7]))"
        )
        return attempt(sys.executable, "-c", code, env=here | {"RAY_AUTH_TOKEN": token}, cwd=tmp_path)

    with TemporaryDirectory(dir="/tmp") as short:
        flags = [f"--{name}={value}" for name, value in (options | {"temp-dir": short}).items()]
        with running(
            tmp_path / "log", "ray", "start", "--head", "--block", *flags, env=variables | here
        ) as node:
            wait_for(lambda: node.poll() is not None or ready())
            assert node.poll() is None, (tmp_path / "log").read_text()
            output = join(pods["night"]["RAY_AUTH_TOKEN"])[1]
            logs = Path(short).glob("session_latest/logs/ray_client_server*.err")
            assert "answer 7" in output, "\n".join([output, *map(Path.read_text, logs)])
            assert "RAY_AUTH_TOKEN" in join("another")[1]

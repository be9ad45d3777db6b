"""The manifests, applied to a real API server."""

import json
import shutil

import pytest
import yaml
from control_plane import control_plane, wait_for
from deploy_builders import DEPLOY, attempt, broken, image_environment, require_accepted, succeed, validator

pytestmark = pytest.mark.services

MANIFESTS = DEPLOY / "kubernetes"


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

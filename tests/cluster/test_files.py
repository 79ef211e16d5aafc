"""The checks of cluster/ that need none of Kubernetes, a container engine and Slurm."""

import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def load_manifest(name):
    return yaml.safe_load((ROOT / f"cluster/kuberay/{name}.yaml").read_text())


CLUSTER_SPECS = [load_manifest("raycluster")["spec"], load_manifest("rayjob")["spec"]["rayClusterSpec"]]


def validate_resource(resource):
    kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)


def test_scripts_pass_shellcheck():
    if not shutil.which("shellcheck"):
        pytest.skip("shellcheck is not installed")
    scripts = [*ROOT.glob("cluster/*.sh"), ROOT / "cluster/slurm.sbatch"]
    process = subprocess.run(["shellcheck", "-x", *scripts], cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_worker_requires_token(tmp_path):
    command = [ROOT / "cluster/worker.sh", "127.0.0.1"]
    process = subprocess.run(command, env={"HOME": tmp_path, "PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
    assert process.returncode == 2 and "no token" in process.stderr


@pytest.mark.parametrize("spec", CLUSTER_SPECS)
def test_manifest_is_valid_and_matches_ray_version(spec):
    head, claim = spec["headGroupSpec"], load_manifest("volume")
    validate_resource(claim)
    for group in (head, *spec["workerGroupSpecs"]):
        validate_resource({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}, **group["template"]})
    assert spec["rayVersion"] == version("ray") and spec["authOptions"] == {"mode": "token"}
    assert head["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]


def test_image_contains_manifest_entrypoint():
    copies = re.findall(r"^COPY (.+) (\S+)$", (ROOT / "cluster/Dockerfile").read_text(), re.MULTILINE)
    matches = {(pattern, target): list(ROOT.glob(pattern)) for sources, target in copies for pattern in sources.split()}
    assert all(matches.values())
    image_files = {target + file.name for (_, target), files in matches.items() for file in files}
    assert load_manifest("rayjob")["spec"]["entrypoint"].split()[0] in image_files


@pytest.mark.parametrize("spec", CLUSTER_SPECS)
def test_head_pod_makes_volume_writable_without_fs_group(spec):
    pod = spec["headGroupSpec"]["template"]["spec"]
    (container,) = pod["initContainers"]
    (user_id,) = re.findall(r"^USER (\d+)$", (ROOT / "cluster/Dockerfile").read_text(), re.MULTILINE)
    (mount,) = pod["containers"][0]["volumeMounts"]
    assert container["volumeMounts"] == [mount] and container["securityContext"]["runAsUser"] == 0
    assert container["command"][-1].startswith(f"chown {user_id}:{user_id} {mount['mountPath']}")


def test_image_and_pods_keep_idle_workers():
    name, value = "RAY_idle_worker_killing_time_threshold_ms", "120000"
    assert f"ENV {name}={value}" in (ROOT / "cluster/Dockerfile").read_text()
    for spec in CLUSTER_SPECS:
        for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
            assert {"name": name, "value": value} in group["template"]["spec"]["containers"][0]["env"]


def test_slurm_allocation_survives_node_failure():
    # sbatch reads directives only up to the first command.
    header = re.match(r"(#.*\n)+", (ROOT / "cluster/slurm.sbatch").read_text())[0]
    assert "#SBATCH --no-kill" in header.splitlines()

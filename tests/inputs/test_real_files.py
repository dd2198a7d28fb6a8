"""Files that others wrote: public samples, and the output of a real kubectl."""

import re
import subprocess

import pytest

from agmarl.cluster.objects import GIB
from agmarl.cluster.quantity import parse_milli
from agmarl.inputs.reader import read_snapshot
from tests.control_plane import find_program, node_manifest, pod_manifest
from tests.inputs.objects import container, sidecar


def test_public_kubectl_samples(data_dir):
    found = read_snapshot(data_dir / "kubectl")
    assert (len(found.nodes), len(found.pods), sum(node.gpus for node in found.nodes)) == (8, 31, 1)
    shop = [pod for pod in found.pods if pod.namespace == "default"]
    assert (len(shop), sum(pod.cpu_milli for pod in shop)) == (12, 1570)


def test_alibaba_gpu_tables(data_dir):
    folder = data_dir / "alibaba-gpu-2023"
    found = read_snapshot([folder / "openb_node_list_gpu_node.csv", folder / "openb_pod_list_gpuspec33.csv"])
    assert (len(found.nodes), sum(node.gpus for node in found.nodes), len(found.pods)) == (1213, 6212, 8152)
    pod = found.pods[1]
    assert (pod.cpu_milli, pod.memory_bytes, pod.gpu_milli, pod.arrival) == (6000, 12 * GIB, 460, 427_061)
    assert {model for pod in found.pods for model in pod.rules.gpu_models} == {
        n.gpu_model for n in found.nodes
    }


SPECS = {
    "plain": {},
    "limits": {"containers": [container() | {"resources": {"limits": {"cpu": "0.3", "memory": "129e6"}}}]},
    "sidecar-first": {"initContainers": [sidecar(cpu="1", memory="1Gi"), container("init", cpu="2")]},
    "sidecar-last": {"initContainers": [container("init", cpu="2"), sidecar(cpu="1", memory="1Gi")]},
    "pod-level": {"resources": {"requests": {"cpu": "3", "memory": "1.5Gi"}}},
    "pod-limit": {"resources": {"limits": {"cpu": "3"}}, "containers": [container(memory="5.")]},
}


def test_every_output_of_kubectl_gives_the_requests_that_it_describes(control_plane, read, tmp_path):
    for kind in ("deployments", "replicasets"):  # other tests leave some, and a dump would add their pods
        for each in control_plane.request("GET", f"/apis/apps/v1/{kind}")["items"]:
            namespace, name = each["metadata"]["namespace"], each["metadata"]["name"]
            control_plane.request("DELETE", f"/apis/apps/v1/namespaces/{namespace}/{kind}/{name}")
    if not (program := find_program("kubectl")):
        pytest.skip("needs kubectl beside kube-apiserver")

    def kubectl(arguments):
        command = [program, f"--kubeconfig={control_plane.kubeconfig}", f"--cache-dir={tmp_path / 'cache'}"]
        return subprocess.run([*command, *arguments.split()], check=True, capture_output=True).stdout

    manifest = node_manifest("n1", cpu="64", spec={"taints": [{"key": "k", "effect": "NoSchedule"}]})
    control_plane.create_node(manifest)
    manifests = [pod_manifest(name, spec=spec) for name, spec in SPECS.items()]
    for each in manifests:
        control_plane.create_pod(each)

    # The pods are bound only afterwards, as the dump would ask their node for logs.
    found = read(kubectl("get nodes,pods -A -o json"))
    forms = "get nodes,pods -A -o yaml", "cluster-info dump -A", "cluster-info dump -A -o yaml"
    kubectl("cluster-info dump -A --output-directory=dump")
    for other in [read_snapshot("dump"), *(read(kubectl(form)) for form in forms)]:
        assert (other.nodes, other.pods) == (found.nodes, found.pods)

    for name in SPECS:
        binding = {"metadata": {"name": name}, "target": {"name": "n1"}}
        control_plane.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)
    rows = re.findall(r"default +(\S+) +(\S+) \S+ +\S+ \S+ +(\S+)", kubectl("describe node n1").decode())
    described = {name: (parse_milli(cpu), parse_milli(memory) // 1000) for name, cpu, memory in rows}
    stored, written = (
        {pod.name: (pod.cpu_milli, pod.memory_bytes) for pod in each.pods}
        for each in (found, read(manifests))
    )
    assert written == stored  # the API server has filled in the defaults
    for name, spec in SPECS.items():
        if "resources" not in spec:  # `describe` overlooks pod-level resources
            assert stored[name] == described[name]

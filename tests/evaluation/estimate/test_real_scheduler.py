"""What `estimate` writes, on a real control plane."""

import base64
import json

import yaml

from agmarl.evaluation.estimate.search import _PROFILES
from agmarl.policies.bundle import load_bundle
from tests.control_plane import node_manifest, pod_manifest


def built(plane, overlay):
    """The overlay's objects, by kind and by name without a hash."""
    found = {}
    for each in yaml.safe_load_all(plane.kubectl("kustomize", overlay)):
        name = each["metadata"]["name"]
        found[each["kind"], name.rpartition("-")[0] if each["kind"] == "ConfigMap" else name] = each
    return found


def test_each_configuration_starts_a_scheduler_that_packs(loose, control_plane):
    out, plane = loose[0], control_plane
    configs = [
        yaml.safe_load(file.read_text())
        for file in out.glob("*/scheduler.yaml")
        if file.parent.name != "base"
    ]
    for overlay in out.glob("*/second-scheduler"):
        found = built(plane, overlay)
        containers = found["Deployment", "agmarl"]["spec"]["template"]["spec"]["containers"]
        assert [each["name"] for each in containers] == ["scheduler"]
        configs.append(yaml.safe_load(found["ConfigMap", "agmarl-scheduler"]["data"]["scheduler.yaml"]))
    assert len(configs) >= 2 and {each["percentageOfNodesToScore"] for each in configs} == {100}
    # One more scheduler has every profile that the search could have found.
    profiles = [
        each.configuration()["profiles"][0] | {"schedulerName": f"s{n}"} for n, each in enumerate(_PROFILES)
    ]
    for name in ("empty", "busy"):
        plane.create_node(node_manifest(name))
    plane.create_pod(pod_manifest("resident", "4", "16Gi", spec={"nodeName": "busy"}))
    for number, text in enumerate(dict.fromkeys(map(json.dumps, [*configs, {"profiles": profiles}]))):
        config = json.loads(text)
        if election := config.get("leaderElection"):
            election |= {"resourceNamespace": "default", "resourceName": f"estimate-{number}"}
        scheduler, names = (
            plane.start_scheduler(config),
            [each["schedulerName"] for each in config["profiles"]],
        )
        for name in names:
            plane.create_pod(pod_manifest(f"{name}-{number}", spec={"schedulerName": name}))
        assert set(plane.wait_for_binds(f"{name}-{number}" for name in names).values()) == {"busy"}
        plane.stop(scheduler)


def test_the_overlays_serve_their_policies(loose, control_plane):
    shipped, own = (built(control_plane, loose[0] / name / "overlay") for name in ("agmarl", "policy-2"))
    settings = [each["ConfigMap", "agmarl-extender"]["data"] for each in (shipped, own)]
    assert settings == [
        {"MODE": "enforce", "POLICY": "default", "RETIRE": "off"},
        {"MODE": "enforce", "POLICY": "/bundle", "RETIRE": "enforce"},
    ]
    assert own["Lease", "agmarl-retire"]["metadata"]["namespace"] == "kube-system"
    bundle, given = own["ConfigMap", "agmarl-bundle"], load_bundle(loose[0].parent / "my ${policy}")
    assert base64.b64decode(bundle["binaryData"]["vote.onnx"]) == given.vote
    volumes = own["Deployment", "agmarl"]["spec"]["template"]["spec"]["volumes"]
    assert bundle["metadata"]["name"] in [each.get("configMap", {}).get("name") for each in volumes]

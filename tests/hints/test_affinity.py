import json

import pytest
import yaml

from agmarl.hints.affinity import Target, pod_spec
from agmarl.hints.intents import FLAGS, LISTS, STRONG, UNITS, WEAK, Intent
from agmarl.hints.rules import parse
from tests.control_plane import node_manifest, pod_manifest
from tests.hints.cases import CASES, create_cluster, place

AWKWARD = ("Node_7", "gpu-*", "prod/Search", "3", "a" * 200, "x.", "us-east-1a")


def test_the_six_cases_hold_without_the_extender(control_plane, hint):
    create_cluster(control_plane)
    control_plane.start_scheduler()
    for name, case in CASES.items():
        spec = yaml.safe_load(hint("--affinity", case.hint)[1])
        placed = place(control_plane, name, case.replicas, spec=spec)
        assert case.holds(placed), (name, placed)


def test_spot_and_named_nodes_are_shunned_yet_never_ruled_out(control_plane):
    spot = {"eks": {"eks.amazonaws.com/capacityType": "SPOT"}, "gke": {"cloud.google.com/gke-spot": "true"}}
    for name in ("eks", "gke", "node-1", "plain"):
        control_plane.create_node(node_manifest(name, labels=spot.get(name)))
    control_plane.start_scheduler()
    spec, _ = pod_spec(parse("never on spot or node-1"))
    assert set(place(control_plane, "web", 4, spec=spec)) == {"plain"}
    control_plane.request("DELETE", "/api/v1/nodes/plain")
    assert len(place(control_plane, "web", 4, spec=spec)) == 4


@pytest.mark.parametrize("target", [Target(), Target("app=web,example.com/tier=a", "example.com/rack")])
def test_the_apiserver_accepts_every_intent(control_plane, target):
    intents = [Intent(name, True, STRONG) for name in FLAGS]
    intents += [Intent(name, AWKWARD, WEAK, 0.001) for name in LISTS]
    intents += [Intent(name, amount, STRONG) for name in UNITS for amount in (0.001, 1e9)]
    for number, chosen in enumerate([intents, *([each] for each in intents)]):
        spec, _ = pod_spec(chosen, target)
        assert spec and "required" not in json.dumps(spec) and "DoNotSchedule" not in json.dumps(spec)
        control_plane.create_pod(pod_manifest(f"pod-{number}", labels={"app": "web"}, spec=spec))


def test_the_weaker_of_two_rivals_is_left_out():
    spec, notes = pod_spec([Intent("colocate", strength=STRONG), Intent("spread_zones")])
    assert list(spec) == ["affinity"] and "spread_zones is left out" in notes[0]
    spec, notes = pod_spec([Intent("colocate"), Intent("spread_zones")])
    assert list(spec) == ["topologySpreadConstraints"] and "colocate is left out" in notes[0]


def test_a_name_that_affinity_cannot_hold_is_reported():
    assert pod_spec([Intent("avoid_nodes", ("gpu-*",))]) == (
        {},
        ["gpu-* is left out: affinity needs a whole, valid name"],
    )

"""The six cases of Sliwko and Mizeria-Pietraszko (arXiv 2601.09282), on 8 nodes in 2 zones and 5 racks."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from agmarl.cluster.objects import GIB, Node
from tests.control_plane import node_manifest, pod_manifest

_RACKS = (1, 1, 2, 2, 3, 3, 4, 5)
GPU_NODES = {"node-3", "node-7"}
FAST_NODES = {"node-2", "node-8"}
# The nearest node to both wanted workloads also runs the unwanted one.
RESIDENTS = {"database": ("node-1", "node-5"), "cache": ("node-1", "node-6"), "logging-agent": ("node-1",)}

NODES = [
    Node(
        name=(name := f"node-{number}"),
        cpu_milli=8000,
        memory_bytes=32 * GIB,
        gpus=2 * (name in GPU_NODES),
        region="us-east-1",
        zone="us-east-1a" if rack <= 2 else "us-east-1b",
        rack=f"rack-{rack}",
        labels={"agmarl.io/network-gbps": "100" if name in FAST_NODES else "10"},
    )
    for number, rack in enumerate(_RACKS, 1)
]


class Case(NamedTuple):
    hint: str
    replicas: int
    holds: Callable[[list[str]], bool]  # of the nodes that the replicas got


def _three_in_each_zone(placed):
    zones = {node.name: node.zone for node in NODES}
    return sorted(Counter(zones[name] for name in placed).values()) == [3, 3]


CASES = {
    "zones": Case("spread these pods evenly across all zones", 6, _three_in_each_zone),
    "gpu": Case("this is a training job, it must run on nodes with GPUs", 6, GPU_NODES.issuperset),
    "workloads": Case(
        "run near the database and cache deployments, but stay away from logging-agent",
        6,
        {"node-5", "node-6"}.issuperset,
    ),
    "burst": Case("put all pods of this deployment on a single node", 20, lambda on: len(set(on)) == 1),
    "network": Case("needs nodes with at least 100 Gbps of network speed", 6, FAST_NODES.issuperset),
    "conflict": Case("keep all pods on one node. They must be spread across zones", 6, _three_in_each_zone),
}


def create_cluster(plane, gpu_labels=True):
    """`gpu_labels` adds the label of NVIDIA's feature discovery: affinity cannot see a node's resources."""
    for node in NODES:
        labels = node.labels | {
            "topology.kubernetes.io/region": node.region,
            "topology.kubernetes.io/zone": node.zone,
            "agmarl.io/rack": node.rack,
        }
        if node.gpus and gpu_labels:
            labels["nvidia.com/gpu.count"] = str(node.gpus)
        plane.create_node(
            node_manifest(node.name, labels=labels, extended={"nvidia.com/gpu": str(node.gpus)})
        )
    for app, nodes in RESIDENTS.items():
        for node in nodes:
            plane.create_pod(pod_manifest(f"{app}-{node}", labels={"app": app}, spec={"nodeName": node}))


def place(plane, app, replicas, **fields):
    """The nodes that a burst of replicas gets. `fields` go to `pod_manifest`. The pods are deleted again."""
    names = [f"{app}-{number}" for number in range(replicas)]
    for name in names:
        plane.create_pod(pod_manifest(name, labels={"app": app}, **fields))
    bound = plane.wait_for_binds(names)
    for name in names:
        plane.delete_pod(name)
    return list(bound.values())

"""What a report shows beyond the metrics: load over time, and behaviour under stress."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from agmarl.cluster.resources import CPU, MEMORY
from agmarl.sim.metrics import waiting_times
from agmarl.sim.pending import pending_reasons
from agmarl.sim.simulator import Simulator
from agmarl.sim.state import STRESS_EDGES, UNBORN, Cluster
from agmarl.workloads.episode import HOUR

TENANT_FACTS = ("pods", "wait_mean", "served", "wait_p95", "weight")


@dataclass
class Details:
    """One policy's episodes. The first four fields show the first episode, and the rest sum over all."""

    hours: float = 0.0
    load: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # [N, SAMPLES]; NaN while stopped
    pending: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [SAMPLES]
    restarts: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [N]
    by_stress: np.ndarray = field(default_factory=lambda: np.zeros((3, len(STRESS_EDGES))))  # see Cluster
    pods_per_node: list[float] = field(default_factory=list)
    retired: list[int] = field(default_factory=list)  # nodes
    drain_seconds: list[float] = field(default_factory=list)
    correlations: list[list[float]] = field(default_factory=list)  # of failures with CPU and memory requests
    tenants: dict[str, list[list[float]]] = field(default_factory=dict)  # TENANT_FACTS by episode
    left_pending: Counter[str] = field(default_factory=Counter)  # pods without a node at the end, by reason


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if len(one) > 1 and one.std() > 0 and other.std() > 0 else 0.0


def add_details(details: Details, simulator: Simulator) -> None:
    """Of a simulator that has ended."""
    first = simulator.clusters[0]
    if not details.hours:
        details.hours, details.restarts = (
            simulator.episodes[0].horizon / HOUR,
            first.nodes["all_restarts"].copy(),
        )
        details.load, details.pending = first.load_samples.T, first.pending_samples
    for cluster, episode in zip(simulator.clusters, simulator.episodes, strict=True):
        details.by_stress += cluster.by_stress
        details.drain_seconds += np.diff(cluster.drains).ravel().tolist()
        details.left_pending.update(pending_reasons(cluster, episode))
        _add_totals(details, cluster, episode.tenants)


def _add_totals(details: Details, cluster: Cluster, tenants: Mapping[str, float]) -> None:
    pods, born = cluster.pods, cluster.pods["state"] != UNBORN
    details.pods_per_node.append(
        cluster.tenants["served"].sum() / max(cluster.nodes["paid_seconds"].sum(), 1)
    )
    details.retired.append(int(cluster.retiring["retired"][0]))
    details.correlations.append(
        [_correlation(cluster.requests[born, each], pods["failures"][born]) for each in (CPU, MEMORY)]
    )
    waits = waiting_times(cluster)
    for index, name in enumerate(tenants):
        own, tenant = waits[pods["tenant"] == index], cluster.tenants[index]
        if len(own):
            served = tenant["served"] / max(tenant["served"] + tenant["waited"], 1e-9)
            details.tenants.setdefault(name, []).append(
                [len(own), own.mean(), served, np.percentile(own, 95), tenants[name]]
            )

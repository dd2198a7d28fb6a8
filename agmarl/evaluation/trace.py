"""What a report shows beyond the metrics: load over time, and behaviour under stress."""

from dataclasses import dataclass, field

import numpy as np

from agmarl.cluster.choice import WAIT, Choice
from agmarl.cluster.resources import CPU, MEMORY, PODS
from agmarl.decision.settings import StressBlend
from agmarl.decision.stress import stress_of
from agmarl.sim.metrics import waiting_times
from agmarl.sim.simulator import Simulator
from agmarl.sim.state import UNBORN, Cluster

TIME_BINS = 192
STRESS_EDGES = (0.0, 0.1, 0.2, 0.35, 0.5)


@dataclass
class Details:
    """One policy's episodes. The first four fields show the first episode, and the rest sum over all."""

    hours: float = 0.0
    load: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # [N, TIME_BINS]; NaN while stopped
    pending: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [TIME_BINS]
    restarts: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [N]
    # [3, STRESS_EDGES]: decisions, those that chose to wait, and the other pods pending at them.
    by_stress: np.ndarray = field(default_factory=lambda: np.zeros((3, len(STRESS_EDGES))))
    pods_per_node: list[float] = field(default_factory=list)
    drain_seconds: list[float] = field(default_factory=list)
    correlations: list[list[float]] = field(default_factory=list)  # of failures with CPU and memory requests
    tenants: dict[str, list[list[float]]] = field(default_factory=dict)  # pods, mean wait, share served


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if len(one) > 1 and one.std() > 0 and other.std() > 0 else 0.0


class Tracer:
    """Watches one call of `play`, and adds what it saw to `details`."""

    def __init__(self, details: Details) -> None:
        self._details = details
        self._is_first = not details.hours
        self._steps: list[np.ndarray] = []
        self._shown_bins = 0

    def __call__(self, simulator: Simulator, choice: Choice) -> None:
        view = simulator.view
        cluster, stress = view.cluster, stress_of(view, StressBlend())
        self._steps.append(
            np.array([cluster.active, cluster.now, cluster.pending - 1, stress, choice.node == WAIT])
        )
        if self._is_first and cluster.active[0]:
            self._paint(simulator, int(cluster.now[0] / simulator.episodes[0].horizon * TIME_BINS))

    def _paint(self, simulator: Simulator, until: int) -> None:
        """Fill the first episode's bins before `until` with its present state."""
        details, cluster = self._details, simulator.clusters[0]
        if not details.hours:
            details.hours = simulator.episodes[0].horizon / 3600
            details.load, details.pending = np.empty((len(cluster.nodes), TIME_BINS)), np.empty(TIME_BINS)
        if until > self._shown_bins:
            shares = (cluster.requested / np.maximum(cluster.allocatable, 1))[:, :PODS].max(axis=1)
            present = simulator.view.nodes.present[0, : len(shares)]
            details.load[:, self._shown_bins : until] = np.where(present, shares, np.nan)[:, None]
            details.pending[self._shown_bins : until] = simulator.view.cluster.pending[0] - 1
            self._shown_bins = until

    def finish(self, simulator: Simulator) -> None:
        details = self._details
        if self._is_first:
            self._paint(simulator, TIME_BINS)
            details.restarts = simulator.clusters[0].nodes["all_restarts"].copy()
        steps = np.array(self._steps).reshape(-1, 5, len(simulator.clusters))
        for b, (cluster, episode) in enumerate(zip(simulator.clusters, simulator.episodes, strict=True)):
            _, now, pending, stress, waited = steps[steps[:, 0, b] > 0, :, b].T
            level = np.searchsorted(STRESS_EDGES, stress, side="right") - 1
            details.by_stress += [
                np.bincount(level, each, len(STRESS_EDGES)) for each in (None, waited, pending)
            ]
            for _, end in episode.stressed:
                if end < episode.horizon:
                    details.drain_seconds.append(
                        now[(now >= end) & (pending == 0)].min(initial=episode.horizon) - end
                    )
            self._add_totals(cluster, list(episode.tenants))

    def _add_totals(self, cluster: Cluster, tenants: list[str]) -> None:
        details, pods, born = self._details, cluster.pods, cluster.pods["state"] != UNBORN
        details.pods_per_node.append(
            cluster.tenants["served"].sum() / max(cluster.nodes["paid_seconds"].sum(), 1)
        )
        details.correlations.append(
            [_correlation(cluster.requests[born, each], pods["failures"][born]) for each in (CPU, MEMORY)]
        )
        waits = waiting_times(cluster)
        for index, name in enumerate(tenants):
            own, tenant = waits[pods["tenant"] == index], cluster.tenants[index]
            if len(own):
                served = tenant["served"] / max(tenant["served"] + tenant["waited"], 1e-9)
                details.tenants.setdefault(name, []).append([len(own), own.mean(), served])

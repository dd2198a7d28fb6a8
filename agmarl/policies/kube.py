"""kube-scheduler 1.34's scoring: NodeResourcesFit, BalancedAllocation, the default spread and soft taints."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, get_args

import numpy as np
from numba import carray

from agmarl.cluster.choice import Choice, Policy, QueueOrder, best_column, best_hinted, pick_best
from agmarl.cluster.reference import by_reference
from agmarl.cluster.resources import CPU, GPU, MEMORY
from agmarl.cluster.routine import Routine, routine
from agmarl.cluster.view import UNKNOWN, View
from agmarl.compiled import compiled, kernel
from agmarl.policies.profile import BIN_PACK, KUBE_DEFAULT, TOP_SHAPE_SCORE, Profile, Strategy

_NODE_SKEW, _ZONE_SKEW = 3, 5
_LEAST, _MOST, _RATIO = range(len(get_args(Strategy)))
_PLUGINS = ("fit", "balance", "spread", "taints")
_PROFILE = np.dtype(
    [("strategy", "i8"), ("resources", "i8", 3), ("curve", "i8", 101), *((name, "i8") for name in _PLUGINS)]
)


def _curve(shape: Sequence[tuple[int, int]]) -> list[int]:
    """The score at each whole percent of utilization. Go's division rounds towards 0."""
    points = [(utilization, score * 100 // TOP_SHAPE_SCORE) for utilization, score in shape] or [(0, 0)]
    curve = [points[0][1]] * (points[0][0] + 1)
    for (left, low), (right, high) in pairwise(points):
        curve += [low + int((high - low) * step / (right - left)) for step in range(1, right - left + 1)]
    return curve + curve[-1:] * (101 - len(curve))


def _as_records(profiles: Sequence[Profile]) -> np.ndarray:
    rows = [
        (
            get_args(Strategy).index(each.strategy),
            (each.cpu, each.memory, each.gpu),
            _curve(each.shape),
            *(getattr(each, name) for name in _PLUGINS),
        )
        for each in profiles
    ]
    return np.array(rows, _PROFILE)


@kernel
def _fit(view: View, b: int, n: int, profile: np.record) -> int:
    points = weights = 0
    for resource in (CPU, MEMORY, GPU):
        total, weight = view.nodes.allocatable[b, n, resource], profile.resources[resource]
        # An extended resource counts only for a pod that asks for it.
        if total == 0 or weight == 0 or (resource == GPU and view.pod.request[b, GPU] == 0):
            continue
        if resource == GPU:
            used = view.nodes.requested[b, n, GPU] + view.pod.request[b, GPU]
        else:
            used = view.nodes.scoring_requested[b, n, resource] + view.pod.scoring_request[b, resource]
        used = min(used, total)
        score = (total - used if profile.strategy == _LEAST else used) * 100 // total
        if profile.strategy == _RATIO:
            score = profile.curve[score]
            weight *= score > 0
        points += score * weight
        weights += weight
    # Only RequestedToCapacityRatio rounds to the nearest.
    return (2 * points + weights * (profile.strategy == _RATIO)) // max(2 * weights, 1)


@kernel
def _balance(view: View, b: int, n: int) -> int:
    total, used, request = view.nodes.allocatable[b, n], view.nodes.requested[b, n], view.pod.request[b]
    if request[CPU] == request[MEMORY] == 0:
        return 0
    if total[CPU] == 0 or total[MEMORY] == 0:
        return 100
    cpu = min((used[CPU] + request[CPU]) / total[CPU], 1.0)
    memory = min((used[MEMORY] + request[MEMORY]) / total[MEMORY], 1.0)
    return int((1 - abs((cpu - memory) / 2)) * 100)


@compiled
def _spread(feasible: np.ndarray, present: np.ndarray, replicas: np.ndarray, zone: np.ndarray) -> np.ndarray:
    slots = len(feasible)
    in_zone, zone_seen = np.zeros(slots + 1), np.zeros(slots + 1, np.bool_)  # UNKNOWN indexes the last
    for n in range(slots):
        if present[n]:
            in_zone[zone[n]] += replicas[n]
            zone_seen[zone[n]] |= feasible[n]
    node_weight, zone_weight = math.log(feasible.sum() + 2), math.log(zone_seen.sum() + 2)
    points = np.zeros(slots, np.int64)
    lowest, highest = 2**62, 0
    for n in range(slots):
        if feasible[n]:
            crowding = replicas[n] * node_weight + _NODE_SKEW - 1
            if zone[n] != UNKNOWN:
                crowding += in_zone[zone[n]] * zone_weight + _ZONE_SKEW - 1
            points[n] = int(crowding + 0.5)
            lowest, highest = min(lowest, points[n]), max(highest, points[n])
    for n in range(slots):
        points[n] = 100 * (highest + lowest - points[n]) // highest if feasible[n] else 0
    return points


@kernel
def _add_other_plugins(view: View, b: int, profile: np.record, scores: np.ndarray) -> None:
    """`scores` [N] come with the spread's points."""
    feasible, taints, most_taints = view.pod.feasible[b], view.pod.soft_taints[b], 1
    for n in range(len(scores)):
        most_taints = max(most_taints, taints[n] * feasible[n])
    for n in range(len(scores)):
        if feasible[n]:
            objection = 100 * taints[n] // most_taints if taints[n] else 0
            scores[n] = (
                profile.spread * scores[n]
                + profile.fit * _fit(view, b, n, profile)
                + profile.balance * _balance(view, b, n)
                + profile.taints * (100 - objection)
            )


@compiled
def _score_cluster(view: View, b: int, profile: np.record) -> np.ndarray:
    nodes, pod = view.nodes, view.pod
    # The default constraints apply to the pods of ReplicaSets and StatefulSets, and not of Jobs.
    if profile.spread and pod.owned[b] and not pod.job[b]:
        scores = _spread(pod.feasible[b], nodes.present[b], pod.replicas[b], nodes.zone[b])
    else:
        scores = np.zeros(pod.feasible.shape[1], np.int64)
    _add_other_plugins(view, b, profile, scores)
    return scores


@compiled
def _scores(view: View, profiles: np.ndarray) -> np.ndarray:
    shown, scores = by_reference(view), np.zeros(view.pod.feasible.shape, np.int64)
    for b in range(len(scores)):
        if view.cluster.active[b]:
            for n, score in enumerate(_score_cluster(shown, b, profiles[b % len(profiles)])):
                scores[b, n] = score
    return scores


def _choose(view: View, b: int, address: Any) -> int:
    scores = _score_cluster(view, b, carray(address, 1, _PROFILE)[0])
    return best_column(scores, view.pod.feasible[b], view.cluster.luck[b])


class KubeScheduler(Policy):
    def __init__(self, profiles: Sequence[Profile]) -> None:
        """One profile, or one for each cluster."""
        self._profiles = _as_records(profiles)

    def scores(self, view: View) -> np.ndarray:
        """[B, N]; meaningful for feasible nodes, and only up to a constant for each cluster."""
        return _scores(view, self._profiles)

    def choose(self, view: View) -> Choice:
        among = best_hinted(view.pod.feasible, view.pod.hint)
        return Choice(pick_best(self.scores(view), among, view.cluster.luck))

    def routine(self) -> Routine | None:
        is_unchanged = (type(self).choose, type(self).scores) == (KubeScheduler.choose, KubeScheduler.scores)
        return routine(_choose, self._profiles) if is_unchanged else None


class KubeDefault(KubeScheduler):
    def __init__(self) -> None:
        super().__init__([KUBE_DEFAULT])


class BinPack(KubeScheduler):
    """The default profile with the scoring strategy MostAllocated."""

    def __init__(self) -> None:
        super().__init__([BIN_PACK])


class DominantResourceFairness(KubeDefault):
    """Serves the tenant with the lowest dominant share first."""

    queue_order = QueueOrder.DOMINANT_SHARE

"""kube-scheduler 1.34's scoring: NodeResourcesFit, BalancedAllocation and the default topology spread."""

import math

import numpy as np

from agmarl.cluster.choice import Choice, Policy, QueueOrder, hinted_nodes, pick_best
from agmarl.cluster.reference import by_reference
from agmarl.cluster.resources import CPU, MEMORY
from agmarl.cluster.view import UNKNOWN, View
from agmarl.compiled import compiled, kernel

_SPREAD_WEIGHT = 2
_NODE_SKEW, _ZONE_SKEW = 3, 5


@kernel
def _fit(view: View, b: int, n: int, most_allocated: bool) -> int:
    points = counted = 0
    for resource in (CPU, MEMORY):
        total = view.nodes.allocatable[b, n, resource]
        used = view.nodes.scoring_requested[b, n, resource] + view.pod.scoring_request[b, resource]
        if total > 0:
            points += (min(used, total) if most_allocated else max(total - used, 0)) * 100 // total
            counted += 1
    return points // max(counted, 1)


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


@compiled
def kube_scores(view: View, most_allocated: bool) -> np.ndarray:
    """[B, N]; meaningful for feasible nodes, and only up to a constant for each cluster."""
    shown, nodes, pod = by_reference(view), view.nodes, view.pod
    scores = np.zeros(pod.feasible.shape, np.int64)
    for b in range(len(scores)):
        if not view.cluster.active[b]:
            continue
        # The default constraints apply to the pods of ReplicaSets and StatefulSets, and not of Jobs.
        spreads = pod.owned[b] and not pod.job[b]
        spread = (
            _spread(pod.feasible[b], nodes.present[b], pod.replicas[b], nodes.zone[b])
            if spreads
            else scores[b]
        )
        for n in range(pod.feasible.shape[1]):
            if pod.feasible[b, n]:
                scores[b, n] = (
                    _SPREAD_WEIGHT * spread[n] + _fit(shown, b, n, most_allocated) + _balance(shown, b, n)
                )
    return scores


class KubeDefault(Policy):
    most_allocated = False

    def choose(self, view: View) -> Choice:
        scores = kube_scores(view, self.most_allocated)
        return Choice(pick_best(scores, hinted_nodes(view), view.cluster.luck))


class BinPack(KubeDefault):
    """The default profile with the scoring strategy MostAllocated."""

    most_allocated = True


class DominantResourceFairness(KubeDefault):
    """Serves the tenant with the lowest dominant share first."""

    queue_order = QueueOrder.DOMINANT_SHARE

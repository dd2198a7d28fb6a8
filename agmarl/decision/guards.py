"""The guards: rules that no policy learns, and that narrow the feasible nodes before any scores count.

Each guard rates how far a node would breach it, 0 for not at all, and keeps the nodes that breach it least.
So it never leaves none, and a later guard gives way to an earlier one.
"""

import numpy as np

from agmarl.cluster.choice import best_hinted, keep_fewest, welcome_nodes
from agmarl.cluster.reference import by_reference
from agmarl.cluster.resources import CPU, GPU, MEMORY
from agmarl.cluster.view import UNKNOWN, View
from agmarl.compiled import compiled, kernel

GUARDS = (
    "accelerator_guard",
    "replica_guard",
    "zone_guard",
    "own_node_guard",
    "room_guard",
    "best_effort_guard",
)
_ACCELERATOR, _REPLICA, _ZONE, _OWN_NODE, _ROOM, _BEST_EFFORT = range(_COUNT := len(GUARDS))
_NOT_JUDGED = -1


@kernel
def _applies(guard: int, view: View, b: int, replicas: int) -> bool:
    pod, request = view.pod, view.pod.request[b]
    accelerated = request[GPU] > 0 or pod.other_accelerator[b]
    if guard == _ACCELERATOR:
        return not accelerated
    if guard == _ROOM:
        return True
    if guard == _BEST_EFFORT:
        return request[CPU] == 0 and request[MEMORY] == 0 and not accelerated
    return replicas > 0 and not pod.job[b] and (guard != _OWN_NODE or pod.critical[b])


@kernel
def _breach(guard: int, view: View, b: int, n: int, replicas: int, by_zone: np.ndarray) -> int:
    """`replicas` of the pod's revision run in the cluster, `by_zone` of them in each zone."""
    nodes, pod = view.nodes, view.pod
    if guard == _ACCELERATOR:
        return int(nodes.allocatable[b, n, GPU] > 0 or nodes.other_accelerator[b, n])
    if guard == _REPLICA:
        # Under half of the replicas so far is under half of any later number too.
        return pod.replicas[b, n] * (2 * (pod.replicas[b, n] + 1) >= replicas + 1)
    if guard == _ZONE:
        zone = nodes.zone[b, n]
        if pod.critical[b]:
            # To shun nodes without a zone would pile the replicas on the few that have one.
            return _NOT_JUDGED if zone == UNKNOWN else by_zone[zone]
        return int(zone == UNKNOWN or by_zone[zone] == replicas)  # it may lie in the zone that has them all
    if guard == _OWN_NODE:
        return pod.replicas[b, n]
    if guard == _ROOM:
        total, used, asked = nodes.allocatable[b, n], nodes.scoring_requested[b, n], pod.scoring_request[b]
        return int(used[CPU] + asked[CPU] > total[CPU] or used[MEMORY] + asked[MEMORY] > total[MEMORY])
    return nodes.best_effort_pods[b, n]


@kernel
def _narrow(view: View, b: int, among: np.ndarray, scratch: np.ndarray, passed: np.ndarray) -> None:
    by_zone, breaches, replicas = scratch[0], scratch[1], 0
    by_zone.fill(0)
    for n in range(len(among)):
        passed[n] = _COUNT * among[n]
        if view.pod.replicas[b, n] and view.nodes.present[b, n]:
            replicas += view.pod.replicas[b, n]
            if view.nodes.zone[b, n] != UNKNOWN:
                by_zone[view.nodes.zone[b, n]] += view.pod.replicas[b, n]
    for guard in range(_COUNT):
        if not _applies(guard, view, b, replicas):
            continue
        least = 2**62
        for n in range(len(among)):
            if passed[n] == _COUNT:
                breaches[n] = _breach(guard, view, b, n, replicas, by_zone)
                if breaches[n] != _NOT_JUDGED:
                    least = min(least, breaches[n])
        for n in range(len(among)):
            if passed[n] == _COUNT and breaches[n] > least:
                passed[n] = guard


@compiled
def _passed(view: View, among: np.ndarray) -> np.ndarray:
    passed, scratch = np.empty(among.shape, np.int8), np.empty((2, among.shape[1]), np.int64)
    shown = by_reference(view)
    for b in range(len(among)):
        _narrow(shown, b, among[b], scratch, passed[b])
    return passed


@compiled
def guarded_in(view: View, b: int) -> np.ndarray:
    """[N]: `guarded` in compiled code, for one cluster's pod without a hint."""
    slots = view.pod.feasible.shape[1]
    among, passed = np.empty(slots, np.bool_), np.empty(slots, np.int8)
    keep_fewest(view.pod.feasible[b], view.pod.soft_taints[b], among)
    _narrow(view, b, among, np.empty((2, slots), np.int64), passed)
    for n in range(slots):
        among[n] = passed[n] == _COUNT
    return among


def guards_passed(view: View) -> np.ndarray:
    """[B, N]: how many of GUARDS a welcome node passed before one dropped it.

    A hint outranks the guards: of the nodes that meet it best, they leave some too.
    """
    welcome = welcome_nodes(view)
    passed = _passed(view, welcome)
    if view.pod.hint.any():
        passed[_passed(view, best_hinted(welcome, view.pod.hint)) == _COUNT] = _COUNT
    return passed


def guarded(view: View) -> np.ndarray:
    """[B, N]: the welcome nodes that pass all guards. There is one wherever a node is feasible."""
    return guards_passed(view) == _COUNT

"""A batch problem as arrays, and an assignment that cannot be made infeasible.

P is the number of pending pods, N of nodes, R of resources and D of shared GPU devices on a node.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from agmarl.cluster.arrays import NO_GROUP
from agmarl.cluster.objects import MILLI
from agmarl.cluster.resources import ANY_DEVICE, GPU, fullest_device
from agmarl.compiled import kernel

UNPLACED = -1
NO_POD = -1

# For what only kernels call. It needs no entry from Python, which is half of the compile time.
inner = register_jitable(error_model="numpy", _nrt=False)


class Problem(NamedTuple):
    """Pods of one shape are interchangeable, and follow each other.

    The GPU column counts idle devices, in thousandths. The first share on a device takes it from that column.
    """

    request: np.ndarray  # [P, R]
    share: np.ndarray  # [P]: thousandths of one device, or 0
    rule: np.ndarray  # [P]: its row of `allowed`
    group: np.ndarray  # [P]: its row of `conflict`, or NO_GROUP
    level: np.ndarray  # [P]: 0 is the highest priority
    value: np.ndarray  # [P]: what placing it adds to its level's score, at least 1
    shape: np.ndarray  # [P]
    shape_start: np.ndarray  # [shapes + 1]: the first pod of each
    allowed: np.ndarray  # [rules, N], anti-affinity with running pods included
    conflict: np.ndarray  # [groups, groups]: two such pods may not share a node
    free: np.ndarray  # [N, R]: what running pods leave, never negative
    device_room: np.ndarray  # [N, D]: MILLI on a device without shares
    price: np.ndarray  # [N]: what the first pod on a node adds to the cost
    scale: np.ndarray  # [R]: one over the mean request, 0 for a resource that is never short


class Genome(NamedTuple):
    node: np.ndarray  # [P]: a node, or UNPLACED
    device: np.ndarray  # [P]: the device of a placed share, else ANY_DEVICE


class Packing(NamedTuple):
    """A genome with what makes a move cheap: free room, each node's pods, and the pods without a node."""

    node: np.ndarray
    device: np.ndarray
    free: np.ndarray
    device_room: np.ndarray
    residents: np.ndarray  # [N]: how many pending pods it holds
    first: np.ndarray  # [N]: the head of a linked list of them, or NO_POD
    following: np.ndarray  # [P]
    preceding: np.ndarray  # [P]
    pool: np.ndarray  # [P]: the unplaced pods come first
    pool_position: np.ndarray  # [P]
    pool_size: np.ndarray  # [1]


def empty_packing(problem: Problem) -> Packing:
    pods, nodes = len(problem.request), len(problem.free)
    return Packing(
        node=np.full(pods, UNPLACED),
        device=np.full(pods, ANY_DEVICE),
        free=problem.free.copy(),
        device_room=problem.device_room.copy(),
        residents=np.zeros(nodes, np.int64),
        first=np.full(nodes, NO_POD),
        following=np.full(pods, NO_POD),
        preceding=np.full(pods, NO_POD),
        pool=np.arange(pods),
        pool_position=np.arange(pods),
        pool_size=np.array([pods]),
    )


@inner
def fits(problem: Problem, packing: Packing, pod: int, node: int) -> bool:
    for resource in range(problem.request.shape[1]):
        if problem.request[pod, resource] > packing.free[node, resource]:
            return False
    if not problem.allowed[problem.rule[pod], node]:
        return False
    share = problem.share[pod]
    if share > 0 and packing.free[node, GPU] < MILLI:
        device = fullest_device(packing.device_room[node], share)
        if device < 0 or packing.device_room[node, device] == MILLI:
            return False
    if problem.group[pod] != NO_GROUP:
        other = packing.first[node]
        while other != NO_POD:
            if (
                problem.group[other] != NO_GROUP
                and problem.conflict[problem.group[pod], problem.group[other]]
            ):
                return False
            other = packing.following[other]
    return True


@inner
def place(problem: Problem, packing: Packing, pod: int, node: int, device: int) -> None:
    """Put an unplaced pod where it `fits`. With ANY_DEVICE, a share takes the fullest device with room."""
    for resource in range(problem.request.shape[1]):
        packing.free[node, resource] -= problem.request[pod, resource]
    if problem.share[pod] > 0:
        if device == ANY_DEVICE:
            device = fullest_device(packing.device_room[node], problem.share[pod])
        if packing.device_room[node, device] == MILLI:
            packing.free[node, GPU] -= MILLI
        packing.device_room[node, device] -= problem.share[pod]
    packing.node[pod], packing.device[pod] = node, device

    head = packing.first[node]
    packing.following[pod], packing.preceding[pod] = head, NO_POD
    if head != NO_POD:
        packing.preceding[head] = pod
    packing.first[node] = pod
    packing.residents[node] += 1

    packing.pool_size[0] -= 1
    last = packing.pool[packing.pool_size[0]]
    packing.pool[packing.pool_position[pod]] = last
    packing.pool_position[last] = packing.pool_position[pod]


@inner
def remove(problem: Problem, packing: Packing, pod: int) -> None:
    node, device = packing.node[pod], packing.device[pod]
    for resource in range(problem.request.shape[1]):
        packing.free[node, resource] += problem.request[pod, resource]
    if problem.share[pod] > 0:
        packing.device_room[node, device] += problem.share[pod]
        if packing.device_room[node, device] == MILLI:
            packing.free[node, GPU] += MILLI
    packing.node[pod], packing.device[pod] = UNPLACED, ANY_DEVICE

    before, after = packing.preceding[pod], packing.following[pod]
    if before == NO_POD:
        packing.first[node] = after
    else:
        packing.following[before] = after
    if after != NO_POD:
        packing.preceding[after] = before
    packing.residents[node] -= 1

    packing.pool[packing.pool_size[0]] = pod
    packing.pool_position[pod] = packing.pool_size[0]
    packing.pool_size[0] += 1


@kernel
def _add_scores(problem: Problem, packing: Packing, scores: np.ndarray) -> None:
    for pod in range(len(packing.node)):
        if packing.node[pod] != UNPLACED:
            scores[problem.level[pod]] += problem.value[pod]
    for node in range(len(packing.residents)):
        if packing.residents[node] > 0:
            scores[-1] -= problem.price[node]


def fitness(problem: Problem, packing: Packing) -> tuple[int, ...]:
    """The value placed at each level, then minus the cost. The larger tuple is the better assignment."""
    scores = np.zeros(problem.level.max(initial=0) + 2, np.int64)
    _add_scores(problem, packing, scores)
    return tuple(scores.tolist())

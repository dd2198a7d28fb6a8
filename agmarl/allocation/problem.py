"""From a cluster and an objective to the solvers' arrays, and from their answer back."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from agmarl.allocation.packing import UNPLACED, Genome, Problem
from agmarl.allocation.state import ClusterState
from agmarl.cluster.arrays import indices
from agmarl.cluster.objects import GIB, MILLI
from agmarl.cluster.resources import CPU, GPU, MEMORY

_VALUE_STEP = 1 / 128_000  # Both a millicore and a MiB are whole numbers of these.
_PRICE_STEP = 1e-6
_EXACT_IN_A_FLOAT = 2.0**50
# A resource guides the packing where it runs out at most this many times later than the first one.
_SCARCE_WITHIN = 3


class Task(NamedTuple):
    """A `Problem`, and what its numbers stand for."""

    problem: Problem
    pods: np.ndarray  # [P]: each one's index in the cluster
    priorities: list[int]  # of each level
    value_unit: float
    price_unit: float


def worth(request: np.ndarray, objective: str) -> np.ndarray:
    """What placing each of these pods adds to the objective: 1, or its cores plus its GiB."""
    if objective == "count":
        return np.ones(len(request))
    return request[:, CPU] / MILLI + request[:, MEMORY] / GIB


def _integers(amounts: np.ndarray, step: float, least: int) -> tuple[np.ndarray, float]:
    """The amounts as the smallest whole multiples of one unit, and that unit."""
    step = max(step, amounts.sum() / _EXACT_IN_A_FLOAT)
    whole = np.maximum(np.rint(amounts / step).astype(np.int64), least)
    divisor = int(np.gcd.reduce(whole)) or 1
    return whole // divisor, step * divisor


def _scale(request: np.ndarray, free: np.ndarray) -> np.ndarray:
    mean = request.mean(axis=0)
    scale = np.divide(1, mean, out=np.zeros_like(mean), where=mean > 0)
    room = np.where(free * scale > 0, free * scale, np.inf)
    scarce = np.isfinite(room) & (room <= _SCARCE_WITHIN * room.min(axis=1, keepdims=True))
    return scale * scarce.any(axis=0)


def build_task(state: ClusterState, objective: str) -> Task | None:
    """The pending pods that fit some node now, or None if there is no such pod."""
    alike = defaultdict(list)
    for pod in state.queue(state.pending):
        alike[state.pods[pod].priority, state.shape(pod)].append(pod)
    shapes = [members for members in alike.values() if state.feasible(members[0]).any()]
    if not shapes:
        return None
    pods, sizes = np.concatenate(shapes), [len(members) for members in shapes]

    rule = indices(zip(state.rule[pods].tolist(), state.group[pods].tolist(), strict=True))
    allowed = np.array([state.permitted(pod) for pod in pods[np.unique(rule, return_index=True)[1]]])
    falling, level = np.unique([-state.pods[pod].priority for pod in pods], return_inverse=True)
    request, free = state.request[pods], np.maximum(state.allocatable - state.requested, 0)
    scale = _scale(request, free)
    share = np.where(request[:, GPU] < MILLI, request[:, GPU], 0)
    request[:, GPU] -= share
    free[:, GPU] = (state.gpu_free == MILLI).sum(axis=1) * MILLI
    value, value_unit = _integers(worth(request, objective), _VALUE_STEP, 1)
    price, price_unit = _integers(state.price * ~state.in_use() * (objective == "cost"), _PRICE_STEP, 0)

    problem = Problem(
        request=request,
        share=share,
        rule=rule,
        group=state.group[pods],
        level=level,
        value=value,
        shape=np.repeat(np.arange(len(shapes)), sizes),
        shape_start=np.cumsum([0, *sizes]),
        allowed=allowed,
        conflict=state.conflict,
        free=free,
        device_room=state.gpu_free[:, : None if share.any() else 0].astype(np.int64, order="C"),
        price=price,
        scale=scale,
    )
    return Task(problem, pods, (-falling).tolist(), value_unit, price_unit)


def apply(task: Task, genome: Genome, state: ClusterState) -> None:
    # Shares go first: the solvers name their devices, and only count the whole ones.
    for gene in np.argsort(task.problem.share == 0, kind="stable"):
        if genome.node[gene] != UNPLACED:
            state.place(int(task.pods[gene]), int(genome.node[gene]), [int(genome.device[gene])])

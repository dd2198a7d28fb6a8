"""Crossover, mutation and repair. Each leaves a feasible packing."""

import numpy as np

from agmarl.allocation.packing import (
    NO_POD,
    UNPLACED,
    Genome,
    Packing,
    Problem,
    empty_packing,
    fits,
    inner,
    place,
    remove,
)
from agmarl.cluster.resources import ANY_DEVICE
from agmarl.compiled import kernel


@kernel
def _inherit(problem: Problem, child: Packing, parent: Genome, nodes: np.ndarray, spare: np.ndarray) -> None:
    for pod in range(len(parent.node)):
        node, shape = parent.node[pod], problem.shape[pod]
        if node != UNPLACED and nodes[node] and spare[shape] < problem.shape_start[shape + 1]:
            place(problem, child, spare[shape], node, parent.device[pod])
            spare[shape] += 1


def cross(problem: Problem, mother: Genome, father: Genome, from_mother: np.ndarray) -> Packing:
    """A child with whole nodes of each parent, `from_mother` [N] saying whose.

    Any pod of the same shape stands in for a parent's pod, so a node loses pods only when a shape runs out.
    """
    child, spare = empty_packing(problem), problem.shape_start.copy()
    _inherit(problem, child, mother, from_mother, spare)
    _inherit(problem, child, father, ~from_mother, spare)
    return child


def unpack(problem: Problem, genome: Genome) -> Packing:
    return cross(problem, genome, genome, np.ones(len(problem.free), bool))


@kernel
def empty_nodes(problem: Problem, packing: Packing, nodes: np.ndarray) -> None:
    """The mutation: the genes of these nodes' pods become UNPLACED."""
    for node in nodes:
        while packing.first[node] != NO_POD:
            remove(problem, packing, packing.first[node])


@inner
def _alignment(problem: Problem, packing: Packing, pod: int, node: int) -> float:
    """Grows with the cosine between the request and the free room: such a pod strands the least."""
    product, length = 0.0, 1e-12
    for resource in range(len(problem.scale)):
        room = packing.free[node, resource] * problem.scale[resource]
        product += room * problem.request[pod, resource] * problem.scale[resource]
        length += room * room
    return product * product / length


@kernel
def _fill(
    problem: Problem, packing: Packing, pods: np.ndarray, nodes: np.ndarray, choices: int, refused: np.ndarray
) -> None:
    for pod in pods:
        shape = problem.shape[pod]
        best, best_alignment, seen = UNPLACED, -1.0, 0
        for position in range(refused[shape], len(nodes)):
            node = nodes[position]
            if not fits(problem, packing, pod, node):
                if seen == 0:  # Room only shrinks here, so this shape need not try the node again.
                    refused[shape] = position + 1
                continue
            if seen > 0 and problem.price[node] > 0 and packing.residents[node] == 0:
                break
            alignment = _alignment(problem, packing, pod, node)
            if alignment > best_alignment:
                best, best_alignment = node, alignment
            seen += 1
            if seen == choices:
                break
        if best != UNPLACED:
            place(problem, packing, pod, best, ANY_DEVICE)


def repair(problem: Problem, packing: Packing, urgency: np.ndarray, nodes: np.ndarray, choices: int) -> None:
    """Place unplaced pods until none fits: by priority, then by falling `urgency` [P].

    Each takes the best aligned of the first `choices` of `nodes` that hold it. Nodes in use come before those
    that would add to the cost.
    """
    pods = packing.pool[: packing.pool_size[0]]
    pods = pods[np.lexsort((-urgency[pods], problem.level[pods]))]
    adds_cost = (problem.price[nodes] > 0) & (packing.residents[nodes] == 0)
    nodes = nodes[np.argsort(adds_cost, kind="stable")]
    _fill(problem, packing, pods, nodes, choices, np.zeros_like(problem.shape_start))

"""Compiled loops over many clusters. The list is made here too, as Numba cannot cache its own methods."""

import numpy as np
from numba.typed import List

from agmarl.cluster.choice import WAIT
from agmarl.cluster.objects import MILLI
from agmarl.cluster.reference import by_reference, item_by_reference
from agmarl.cluster.resources import ANY_DEVICE, GPU
from agmarl.cluster.retiring import KEEP
from agmarl.cluster.routine import NO_ROUTINE, Routine, call_routine
from agmarl.cluster.view import View
from agmarl.compiled import as_int, compiled, inner
from agmarl.sim.engine import advance, apply, fill_report
from agmarl.sim.nodes import refresh, set_state
from agmarl.sim.observe import show
from agmarl.sim.privileged import fill_privileged, fill_retirement_price
from agmarl.sim.retiring import close_vote
from agmarl.sim.sampling import count_decision
from agmarl.sim.state import NONE, Cluster, Report
from agmarl.sim.yielding import fill_wait_gains

_MOST_IN_A_ROW = 1024  # decisions of a routine; Ctrl-C has to wait for them


@compiled
def cluster_list(first: Cluster, length: int) -> List:
    clusters = List()
    for _ in range(length):
        clusters.append(first)
    return clusters


@compiled
def install(clusters: List, b: int, cluster: Cluster) -> None:
    clusters[b] = cluster
    c = by_reference(cluster)
    for n in range(len(c.nodes)):
        set_state(c, n, as_int(c.nodes[n].state))
        refresh(c, n)


@compiled
def first_invalid(view: View, nodes: np.ndarray, devices: np.ndarray) -> int:
    """The first cluster whose choice breaks a rule, or NONE."""
    slots = view.pod.feasible.shape[1]
    for b in range(len(nodes)):
        n, device, share = nodes[b], devices[b], view.pod.request[b, GPU]
        if view.cluster.voting[b] and n != KEEP and not (0 <= n < slots and view.nodes.retirable[b, n]):
            return b
        if not view.cluster.active[b] or (n == WAIT and view.pod.may_wait[b]):
            continue
        if not (0 <= n < slots and view.pod.feasible[b, n]):
            return b
        free = view.nodes.gpu_free[b, n]
        if (
            0 < share < MILLI
            and device != ANY_DEVICE
            and not (0 <= device < len(free) and free[device] >= share)
        ):
            return b
    return NONE


@inner
def _goes_on(c: Cluster) -> bool:
    return c.own[0].deciding != NONE or c.own[0].voting


@inner
def _step(c: Cluster, view: View, b: int, node: int, device: int) -> None:
    if c.own[0].deciding != NONE:
        count_decision(c, view, b, node)
        apply(c, node, device)
    elif c.own[0].voting:
        close_vote(c, node)
    advance(c, view.pod.feasible[b], view.nodes.retirable[b])


@compiled
def step_clusters(
    clusters: List,
    which: np.ndarray,
    nodes: np.ndarray,
    devices: np.ndarray,
    view: View,
    report: Report,
    each_step: bool,
    routine: Routine,
) -> None:
    """Apply the choices of the clusters `which`, and run them to their next decision.

    A routine then makes many more, but leaves each vote to the caller.
    """
    shown = by_reference(view)
    for b in which:
        cluster, node, device = item_by_reference(clusters, b), nodes[b], devices[b]
        for made in range(_MOST_IN_A_ROW):
            if made:
                row = routine.parameters[b % len(routine.parameters)]
                node, device = call_routine(routine.address, shown, b, row), ANY_DEVICE
            _step(cluster, shown, b, node, device)
            if each_step or not _goes_on(cluster):
                fill_report(cluster, report, b)
            show(cluster, shown, b)
            if routine.address == NO_ROUTINE or cluster.own[0].deciding == NONE:
                break


@compiled
def fill_all_privileged(clusters: List, reach: float, node_out: np.ndarray, cluster_out: np.ndarray) -> None:
    for b in range(len(clusters)):
        cluster = item_by_reference(clusters, b)
        if _goes_on(cluster):
            fill_privileged(cluster, reach, node_out[b], cluster_out[b])


@compiled
def fill_all_wait_gains(clusters: List, reach: float, out: np.ndarray) -> None:
    for b in range(len(clusters)):
        cluster = item_by_reference(clusters, b)
        by_tenant = np.empty(len(cluster.tenants))
        if cluster.own[0].deciding != NONE:
            fill_wait_gains(cluster, reach, by_tenant, out[b])


@compiled
def fill_all_retirement_prices(clusters: List, retirable: np.ndarray, reach: float, out: np.ndarray) -> None:
    for b in range(len(clusters)):
        cluster = item_by_reference(clusters, b)
        for n in range(len(cluster.nodes) if cluster.own[0].voting else 0):
            if retirable[b, n]:
                fill_retirement_price(cluster, n, reach, out[b, n])


@inner
def _fullest(c: Cluster, feasible: np.ndarray) -> int:
    fullest, most = NONE, -1.0
    for n in range(len(c.nodes)):
        load = c.nodes[n].placed_size / max(c.nodes[n].size, 1e-9)
        if feasible[n] and load > most:
            fullest, most = n, load
    return fullest


@compiled
def pack_until(clusters: List, moments: np.ndarray, view: View) -> np.ndarray:
    """Give pods to the fullest node up to each cluster's moment. Returns that choice for the pod after."""
    following = np.zeros(len(clusters), np.int64)
    for b in range(len(clusters)):
        cluster, feasible = item_by_reference(clusters, b), view.pod.feasible[b]
        while _goes_on(cluster):
            cluster.own[0].voting = False
            if cluster.own[0].deciding != NONE:
                following[b] = _fullest(cluster, feasible)
                if cluster.own[0].now >= moments[b]:
                    break
                apply(cluster, following[b], as_int(ANY_DEVICE))
            advance(cluster, feasible, view.nodes.retirable[b])
    return following

"""One autoscaler for all policies, after Cluster Autoscaler."""

import numpy as np

from agmarl.cluster.resources import ANY_DEVICE
from agmarl.compiled import kernel
from agmarl.sim.nodes import accepts, attach, choose_devices, detach, refresh, settle
from agmarl.sim.penalty import DRAIN_WEIGHT
from agmarl.sim.pods import charge_disruption, evict, lose
from agmarl.sim.queue import move, wake_for
from agmarl.sim.state import BOOTING, NONE, PARKED, RUNNING, STOPPED, Cluster, as_int
from agmarl.sim.structures import set_timer

_BETWEEN_DRAINS = 60.0  # seconds
_RECHECK = 300.0  # until a node whose pods fit nowhere else is tried again


@kernel
def request_node(c: Cluster, p: int) -> None:
    """Promise a parked pod room on a booting node, or else start the first stopped node that takes it."""
    own, chosen = c.own[0], NONE
    if not own.autoscaling or c.pods[p].promise != NONE:
        return
    for n in range(len(c.nodes)):
        node = c.nodes[n]
        wanted = node.state == BOOTING or (node.state == STOPPED and chosen == NONE)
        if wanted and node.outages == 0 and accepts(c, p, n):
            chosen = n
            if node.state == BOOTING:
                break
    if chosen == NONE:
        return
    if c.nodes[chosen].state == STOPPED:
        settle(c, chosen)
        c.nodes[chosen].state, own.last_scale_up = BOOTING, own.now
        refresh(c, chosen)
        set_timer(c.timers, chosen, own.now + own.boot)
    c.pods[p].promise = chosen
    for resource in range(c.requests.shape[1]):
        c.promised[chosen, resource] += c.requests[p, resource]


@kernel
def request_nodes(c: Cluster) -> None:
    """Try again for all parked pods, if a node has become available since they were parked."""
    own = c.own[0]
    for position in range(c.queue_lengths[PARKED] if own.capacity_freed else 0):
        request_node(c, as_int(c.queues[PARKED, position]))
    own.capacity_freed = False


@kernel
def switch(c: Cluster, n: int, state: int) -> None:
    """Make a settled node without pods RUNNING or STOPPED."""
    if c.nodes[n].state == BOOTING:
        for position in range(c.queue_lengths[PARKED] - 1, -1, -1):
            p = as_int(c.queues[PARKED, position])
            if c.pods[p].promise == n:
                move(c, p, c.pods[p].state)  # drops the promise
    c.nodes[n].state = state
    c.own[0].capacity_freed = True
    refresh(c, n)
    wake_for(c, n)


@kernel
def stop(c: Cluster, n: int, gracefully: bool) -> None:
    settle(c, n)
    while c.nodes[n].first_pod != NONE:
        p = as_int(c.nodes[n].first_pod)
        if gracefully:
            charge_disruption(c, p, n, DRAIN_WEIGHT)
            evict(c, p)
        elif c.own[0].charges_risk:
            evict(c, p)
        else:
            lose(c, p)
    switch(c, n, as_int(STOPPED))


@kernel
def _pods_fit_elsewhere(c: Cluster, n: int) -> bool:
    """Move the pods to the first nodes that accept them, and back again."""
    moved = 0
    trail = c.lost[c.own[0].lost_count :, 0]  # unused room: these pods are placed, so they are not lost
    while c.nodes[n].first_pod != NONE:
        p, target = as_int(c.nodes[n].first_pod), 0
        while target < len(c.nodes) and not (
            target != n and c.nodes[target].state == RUNNING and accepts(c, p, target)
        ):
            target += 1
        if target == len(c.nodes):
            break
        c.pods[p].trial_devices, trail[moved] = c.pods[p].devices, p
        moved += 1
        detach(c, p)
        attach(c, p, target, choose_devices(c, p, target, as_int(ANY_DEVICE)))
    all_fit = c.nodes[n].first_pod == NONE
    for index in range(moved - 1, -1, -1):
        p = as_int(trail[index])
        detach(c, p)
        attach(c, p, n, c.pods[p].trial_devices)
    return all_fit


@kernel
def _drainable_at(c: Cluster, n: int) -> float:
    own, node = c.own[0], c.nodes[n]
    return max(node.low_since + own.drain_after, node.recheck_at, own.last_scale_up + own.cooldown)


@kernel
def scale_down(c: Cluster) -> None:
    """Stop the nodes that stayed empty, and drain one that stayed low. The last running node stays."""
    own, running = c.own[0], 0
    for n in range(len(c.nodes)):
        running += c.nodes[n].state == RUNNING
    drained = False
    for empty in (True, False):
        for n in range(len(c.nodes)):
            if drained or _drainable_at(c, n) > own.now or (c.nodes[n].residents == 0) != empty:
                continue
            if running > 1 and _pods_fit_elsewhere(c, n):
                stop(c, n, True)
                running, drained = running - 1, not empty
            else:
                c.nodes[n].recheck_at = own.now + _RECHECK
    own.next_scan = np.inf
    for n in range(len(c.nodes)):
        own.next_scan = min(own.next_scan, max(_drainable_at(c, n), own.now + _BETWEEN_DRAINS))

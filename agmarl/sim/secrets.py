"""What only the critic may see: real usage, hidden health, true lifetimes and the near future."""

import math
from typing import NamedTuple

import numpy as np

from agmarl.cluster.resources import CPU, MEMORY
from agmarl.compiled import kernel
from agmarl.decision.goal import COST, DISRUPTION, THROUGHPUT, UTILIZATION
from agmarl.decision.scaling import squash, store
from agmarl.sim.penalty import CRITICAL_FACTOR
from agmarl.sim.queue import service_end
from agmarl.sim.state import BOOTING, NONE, RUNNING, STOPPED, Cluster
from agmarl.sim.structures import NEXT

_TYPICAL_PODS = 10.0  # on a node; brings amounts near 1
_LOOK_AHEAD = 32  # arrivals


class NodeSecrets(NamedTuple):
    cpu_usage: float
    memory_usage: float
    time_to_outage: float
    low_for: float
    busy_for: float
    capacity_ahead: float
    price_ahead: float
    load_ahead: float
    degraded_for: float
    exposed_to_glitches: float
    exposed_to_outage: float
    replicas_at_stake: float


class ClusterSecrets(NamedTuple):
    time_left: float
    pod_duration: float
    pod_size: float
    arrivals_ahead: float
    pending_size: float
    booting: float
    stopped: float
    cooling_down: float
    unfairness: float


NODE_SECRETS, CLUSTER_SECRETS = NodeSecrets._fields, ClusterSecrets._fields


@kernel
def reward_unit(c: Cluster, reach: float) -> float:
    """Scales penalties, so that a typical pod's part of them over `reach` seconds is near 1."""
    return max(c.own[0].mean_pods, 1.0) * c.own[0].horizon / reach


@kernel
def _discounted(seconds: float, reach: float) -> float:
    """The discounted length of this much time from now, over `reach`."""
    return 1 - math.exp(-max(seconds, 0.0) / reach)


@kernel
def _time_left(c: Cluster, p: int) -> float:
    pod = c.pods[p]
    if not pod.job:
        return service_end(c, p) - c.own[0].now
    return pod.work_left if pod.node == NONE else pod.done_at - c.nodes[pod.node].clock


@kernel
def _node_secrets(c: Cluster, n: int, reach: float, unit: float) -> NodeSecrets:
    own, node = c.own[0], c.nodes[n]
    to_outage, to_end = node.next_outage - own.now, own.horizon - own.now
    lasts = _discounted(min(to_outage, to_end), reach)
    degraded = min(lasts, _discounted(node.degraded_until - own.now, reach))
    load = glitched = doomed = shared = longest = 0.0
    p = np.int64(node.first_pod)
    while p != NONE:
        pod, left = c.pods[p], _time_left(c, p)
        stays = min(_discounted(left, reach), lasts)
        weight = CRITICAL_FACTOR if pod.critical else 1.0
        load, longest = load + pod.size * stays, max(longest, stays)
        glitched += weight * min(stays, degraded)
        if to_outage < min(left, to_end):
            doomed += weight * (1 - lasts)
            shared += weight * (1 - lasts) * (not pod.job) / c.applications[pod.application].running
        p = np.int64(c.node_links[p, NEXT])
    per_disruption = c.scales[DISRUPTION] * unit
    return NodeSecrets(
        cpu_usage=node.cpu_usage / max(c.allocatable[n, CPU], 1),
        memory_usage=node.memory_usage / max(c.allocatable[n, MEMORY], 1),
        time_to_outage=lasts,
        low_for=squash(own.now - node.low_since, own.drain_after),
        busy_for=longest,
        capacity_ahead=c.scales[UTILIZATION] * unit * reach * node.size * lasts,
        price_ahead=c.scales[COST] * unit * reach * node.price * lasts,
        load_ahead=c.scales[UTILIZATION] * unit * reach * load,
        degraded_for=degraded,
        exposed_to_glitches=per_disruption * glitched,
        exposed_to_outage=per_disruption * doomed / 4,
        replicas_at_stake=per_disruption * shared / 2,
    )


@kernel
def fill_secrets(c: Cluster, reach: float, node_out: np.ndarray, cluster_out: np.ndarray) -> None:
    """Write the rows of running nodes [N, NODE_SECRETS], and [CLUSTER_SECRETS], at a decision."""
    own, unit = c.own[0], reward_unit(c, reach) / _TYPICAL_PODS
    booting = stopped = 0
    for n in range(len(c.nodes)):
        node = c.nodes[n]
        booting += node.state == BOOTING
        stopped += node.state == STOPPED and node.outages == 0
        if node.state == RUNNING:
            store(node_out[n], _node_secrets(c, n, reach, unit))
    coming, until = 0.0, own.horizon
    for p in range(own.next_pod, min(own.next_pod + _LOOK_AHEAD, len(c.pods))):
        coming += c.pods[p].size * min(c.pods[p].duration, reach)
        until = c.pods[p].arrival
    secrets = ClusterSecrets(
        time_left=_discounted(own.horizon - own.now, reach),
        pod_duration=_discounted(_time_left(c, own.deciding), reach),
        pod_size=c.scales[UTILIZATION] * unit * reach * c.pods[own.deciding].size,
        arrivals_ahead=squash(coming / (until - own.now + 1), own.placed_size / 4 + 1e-9),
        pending_size=squash(c.scales[THROUGHPUT] * own.pending_size * own.horizon, 1.0),
        booting=squash(booting, 2.0),
        stopped=stopped / len(c.nodes),
        cooling_down=squash(own.last_scale_up + own.cooldown - own.now, own.drain_after),
        unfairness=squash(own.unfairness, 0.2),
    )
    store(cluster_out, secrets)

"""The disruptions that a placement is expected to cause. Training can charge these in place of the real ones.

One outage costs as much as hundreds of good placements save, and would drown what they teach.
"""

import numpy as np

from agmarl.compiled import kernel
from agmarl.sim.penalty import CRITICAL_FACTOR, LOSS_WEIGHT, MAJORITY_FACTOR
from agmarl.sim.state import NONE, Cluster
from agmarl.sim.structures import NEXT

_NODE, _RACK, _ZONE = range(3)


@kernel
def _domain(c: Cluster, n: int, level: int) -> int:
    return n if level == _NODE else c.nodes[n].rack if level == _RACK else c.nodes[n].zone


@kernel
def _outage_rate(c: Cluster, n: int, level: int) -> float:
    own = c.own[0]
    if level == _NODE:
        return own.node_hazard + own.spot_hazard * c.nodes[n].spot
    return (own.rack_hazard if level == _RACK else own.zone_hazard) * (_domain(c, n, level) >= 0)


@kernel
def _majority_risk(c: Cluster, first: int, level: int) -> float:
    """Replicas per second that are lost together with most of the others, among `first` and those after it."""
    host, lead, p = 0, 0, first
    while p != NONE:  # Boyer and Moore's vote
        if lead == 0:
            host = c.pods[p].node
        lead += 1 if _domain(c, c.pods[p].node, level) == _domain(c, host, level) else -1
        p = c.replica_links[p, NEXT]
    together, everywhere, p = 0, 0, first
    while p != NONE:
        together += _domain(c, c.pods[p].node, level) == _domain(c, host, level)
        everywhere += 1
        p = c.replica_links[p, NEXT]
    return together * _outage_rate(c, host, level) if 2 * together > everywhere else 0.0


@kernel
def added_risk(c: Cluster, p: int) -> float:
    """Weighted disruptions per second that a pod, just placed, adds to those of its application."""
    pod, risk = c.pods[p], 0.0
    for level in range(3):
        risk += _outage_rate(c, np.int64(pod.node), level)
        if not pod.job:
            others = np.int64(c.replica_links[p, NEXT])
            risk += (MAJORITY_FACTOR - 1) * (_majority_risk(c, p, level) - _majority_risk(c, others, level))
    return risk * LOSS_WEIGHT * (CRITICAL_FACTOR if pod.critical else 1.0)

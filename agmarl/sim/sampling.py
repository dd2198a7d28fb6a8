"""Samples of a cluster over time, and its decisions by stress, for reports."""

from agmarl.cluster.choice import WAIT
from agmarl.cluster.resources import PODS
from agmarl.cluster.view import View
from agmarl.compiled import inner
from agmarl.decision.settings import StressBlend
from agmarl.decision.stress import formula_of, stress_in
from agmarl.sim.state import RUNNING, SAMPLES, STRESS_EDGES, Cluster

_STRESS = formula_of(StressBlend())


@inner
def count_decision(c: Cluster, view: View, b: int, choice: int) -> None:
    stress = stress_in(view.cluster, b, view.nodes.present[b], view.nodes.last_restart[b], _STRESS)
    level = -1
    for edge in STRESS_EDGES:
        level += stress >= edge
    c.by_stress[0, level] += 1
    c.by_stress[1, level] += choice == WAIT
    c.by_stress[2, level] += view.cluster.pending[b] - 1


@inner
def sample_until(c: Cluster, until: float) -> None:
    """Note the cluster's state, which holds from now until then."""
    own = c.own[0]
    while own.next_sample < SAMPLES and (own.next_sample + 0.5) / SAMPLES * own.horizon < until:
        c.pending_samples[own.next_sample] = own.pending
        for n in range(len(c.nodes)):
            if c.nodes[n].state == RUNNING:
                load = 0.0
                for resource in range(PODS):
                    load = max(load, c.requested[n, resource] / max(c.allocatable[n, resource], 1))
                c.load_samples[own.next_sample, n] = load
        own.next_sample += 1
    for period in range(len(c.drains) if own.pending == 0 else 0):
        if c.drains[period, 0] < until:
            c.drains[period, 1] = min(c.drains[period, 1], max(own.now, c.drains[period, 0]))

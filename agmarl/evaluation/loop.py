"""The one loop in which every policy is measured."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle

import numpy as np

from agmarl.cluster.choice import Choice, Policy
from agmarl.cluster.resources import BASE_RESOURCES
from agmarl.cluster.retiring import Retiring, elected
from agmarl.compiled import CORES
from agmarl.decision.goal import Goal
from agmarl.sim.metrics import measure
from agmarl.sim.simulator import Simulator
from agmarl.workloads.autoscaler import Autoscaler
from agmarl.workloads.episode import Episode

Watcher = Callable[[Simulator, Choice], None]


class WithAutoscaler(Policy):
    """A policy that `play` runs under its own autoscaler settings: one, or one for each cluster."""

    def __init__(self, policy: Policy, autoscalers: Sequence[Autoscaler]) -> None:
        self.policy, self.autoscalers = policy, autoscalers


def _accepted_gpu_models(episode: Episode) -> np.ndarray:
    """[P, models]"""
    models = dict(zip(episode.nodes["gpu_model"].tolist(), episode.node_objects, strict=True))
    names = [models[index].gpu_model if index in models else None for index in range(max(models) + 1)]
    rules, first = np.unique(episode.pods["rule"], return_index=True)
    accepted = np.ones((len(episode.allowed), len(names)), bool)
    for rule, template in zip(rules, episode.pods["template"][first], strict=True):
        if wanted := episode.templates[template].rules.gpu_models:
            accepted[rule] = [name in wanted for name in names]
    return accepted[episode.pods["rule"]]


@contextmanager
def side_by_side() -> Iterator[tuple[ThreadPoolExecutor, threading.Event]]:
    """Threads for calls of `play`, and the `stop` that ends them with the block, as at Ctrl-C."""
    stop = threading.Event()
    with ThreadPoolExecutor(CORES) as pool:
        try:
            yield pool, stop
        finally:
            stop.set()


def play(
    policy: Policy,
    episodes: Sequence[Episode],
    watch: Watcher | None = None,
    charge_risk: bool = False,
    reports: bool = False,
    stop: threading.Event | None = None,
) -> Simulator:
    """Run the episodes side by side to their end. `watch` sees each choice before it is carried out.

    With `reports`, it can also read each step's penalties.
    """
    if isinstance(policy, WithAutoscaler):
        episodes = [replace(each, autoscaler=own) for each, own in zip(episodes, cycle(policy.autoscalers))]
        policy = policy.policy
    retiring = Retiring() if policy.voter else None
    simulator = Simulator(episodes, policy.queue_order, None, charge_risk, reports, retiring)
    if type(policy).prepare is not Policy.prepare:
        for b, episode in enumerate(episodes):
            policy.prepare(episode.requests[:, :BASE_RESOURCES], _accepted_gpu_models(episode), b)
    view, voting = simulator.view, simulator.view.cluster.voting
    routine = None if watch else policy.routine()
    while simulator.running.any():
        if stop and stop.is_set():
            raise CancelledError
        choice = policy.choose(view)
        if policy.voter and voting.any():
            retired = elected(policy.voter.votes(view), view.nodes.retirable)
            choice = choice._replace(node=np.where(voting, retired, choice.node))
        if watch:
            watch(simulator, choice)
        simulator.step(choice, routine)
    return simulator


def measure_all(simulator: Simulator, goal: Goal) -> dict[str, np.ndarray]:
    """Each metric of a finished simulator, by episode."""
    rows = [measure(cluster, goal) for cluster in simulator.clusters]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}

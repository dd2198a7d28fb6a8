"""Places pending pods one by one with a scheduling policy. No pod waits, and none is moved afterwards."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agmarl.allocation.control import Progress
from agmarl.allocation.hinting import Intents, Neighbours
from agmarl.allocation.options import SOLVERS
from agmarl.allocation.state import ClusterState
from agmarl.cluster import arrays
from agmarl.cluster.choice import Policy, QueueOrder
from agmarl.cluster.objects import MILLI, Node
from agmarl.cluster.resources import ANY_DEVICE, BASE_RESOURCES, CPU, PODS, list_prices
from agmarl.cluster.view import UNKNOWN_LIFETIME, View, empty_view
from agmarl.cluster.waiting import Waiting
from agmarl.errors import InputError
from agmarl.inputs.settings import DEFAULT_SETTINGS, Settings
from agmarl.policies.bundle import find_bundle, load_bundle
from agmarl.policies.learned import LearnedPolicy
from agmarl.policies.registry import BASELINES, load_policy

_PROGRESS_EVERY = 200  # pods


class Scheduler(NamedTuple):
    """A policy, with the label keys, prices and critical priority that it was trained with."""

    policy: Policy
    inputs: Settings = DEFAULT_SETTINGS
    waiting: Waiting = Waiting()


def load_scheduler(method: str) -> Scheduler:
    if method not in BASELINES and find_bundle(method):
        bundle = load_bundle(method)
        return Scheduler(LearnedPolicy(bundle), bundle.manifest.inputs, bundle.manifest.waiting)
    try:
        return Scheduler(load_policy(method))
    except InputError as error:
        raise InputError(f"--method: {error} (the batch methods are {', '.join(SOLVERS)})") from None


def _is_unhealthy(node: Node) -> bool:
    """Kubernetes reports a node's faults as taints under its own prefix."""
    return node.pressure or any(
        taint.effect == "NoSchedule"
        and taint.key.startswith("node.kubernetes.io/")
        and not taint.key.endswith("/unschedulable")
        for taint in node.taints
    )


class _Scene:
    """Keeps a policy's view of the cluster up to date. The whole batch happens at time 0, without history."""

    def __init__(self, state: ClusterState, intents: Intents, critical_priority: int) -> None:
        self._state, self._neighbours = state, Neighbours(state, intents)
        self._scoring = arrays.scoring_requests(state.pods)
        self._size = list_prices(state.request)
        self._critical = [pod.priority >= critical_priority for pod in state.pods]
        self._tenants = len({pod.tenant for pod in state.pods})
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._all_spent = 0.0
        self._restarts, self._running = Counter[str](), Counter[str]()  # by application

        self._view = view = empty_view(1, *state.gpu_free.shape)
        arrays.fill_nodes(view.nodes, state.nodes)
        view.nodes.gpu_free[0] = state.gpu_free
        view.cluster.active[0] = True
        view.cluster.pending[0] = len(state.pending)
        view.cluster.unready[0] = sum(not node.ready for node in state.nodes)
        view.cluster.unhealthy[0] = sum(node.ready and _is_unhealthy(node) for node in state.nodes)
        for pod in state.running:
            self._add_resident(pod)

    def _add_resident(self, pod: int) -> None:
        state, nodes, about = self._state, self._view.nodes, self._state.pods[pod]
        slot = (0, state.node[pod])
        nodes.requested[slot] += state.request[pod, :BASE_RESOURCES]
        nodes.scoring_requested[slot] += self._scoring[pod]
        if about.daemon:
            return
        nodes.residents[slot] += 1
        nodes.restarts[slot] += about.restarts
        nodes.restarted_pods[slot] += about.restarts > 0
        nodes.critical_pods[slot] += self._critical[pod]
        nodes.job_cpu[slot] += about.job * state.request[pod, CPU]
        nodes.expected_end[slot] = UNKNOWN_LIFETIME
        self._spent[about.tenant] += self._size[pod]
        self._all_spent += self._size[pod]
        if about.application:
            self._restarts[about.application] += about.restarts
            self._running[about.application] += 1

    def show(self, pod: int, feasible: np.ndarray, luck: float) -> View:
        view, about = self._view, self._state.pods[pod]
        view.pod.request[0] = self._state.request[pod, :BASE_RESOURCES]
        view.pod.scoring_request[0] = self._scoring[pod]
        view.pod.feasible[0] = feasible
        view.pod.replicas[0] = self._neighbours.replicas(pod)
        view.pod.hint[0] = self._neighbours.score(pod, feasible)
        view.pod.critical[0], view.pod.job[0] = self._critical[pod], about.job
        view.pod.owned[0] = bool(about.application)
        view.pod.restart_rate[0] = self._restarts[about.application] / max(
            self._running[about.application], 1
        )
        view.pod.tenant_share[0] = self._spent[about.tenant] * self._tenants / (self._all_spent or 1)
        view.cluster.luck[0] = luck
        return view

    def note_placement(self, pod: int) -> None:
        view, node = self._view, self._state.node[pod]
        self._add_resident(pod)
        self._neighbours.add(pod)
        view.nodes.gpu_free[0, node] = self._state.gpu_free[node]
        view.nodes.last_start[0, node] = 0
        view.cluster.decisions[0] += 1
        view.cluster.pending[0] -= 1


def _by_dominant_share(state: ClusterState) -> Iterator[int]:
    """The next pod of the tenant that holds the least. Looks at `state` again after each pod."""
    capacity = np.maximum(state.allocatable[[node.ready for node in state.nodes], :PODS].sum(axis=0), 1)
    held: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(PODS))
    for pod in state.running:
        held[state.pods[pod].tenant] += state.request[pod, :PODS] * (not state.pods[pod].daemon)
    queues: defaultdict[str, deque[tuple[int, int]]] = defaultdict(deque)
    for rank, pod in enumerate(state.queue(state.pending)):
        queues[state.pods[pod].tenant].append((rank, pod))

    def next_of(tenant: str) -> tuple[float, int, int]:
        return float((held[tenant] / capacity).max()), *queues[tenant].popleft()

    heads = sorted(map(next_of, queues))
    while heads:
        *_, pod = heapq.heappop(heads)
        yield pod
        tenant = state.pods[pod].tenant
        held[tenant] += state.request[pod, :PODS] * (state.node[pod] >= 0)
        if queues[tenant]:
            heapq.heappush(heads, next_of(tenant))


def _in_order(state: ClusterState, order: QueueOrder) -> Iterator[int]:
    if order == QueueOrder.DOMINANT_SHARE:
        return _by_dominant_share(state)
    if order == QueueOrder.ARRIVAL:
        return iter(sorted(state.pending, key=lambda pod: state.pods[pod].arrival or 0))
    return iter(state.queue(state.pending))


def place_one_by_one(
    state: ClusterState, scheduler: Scheduler, intents: Intents, seed: int, progress: Progress
) -> None:
    if not (state.nodes and state.pending):
        return
    policy, models = scheduler.policy, arrays.gpu_models(state.nodes)
    accepted = [[m in (pod.rules.gpu_models or models) for m in models] for pod in state.pods]
    policy.prepare(state.request[:, :BASE_RESOURCES].copy(), np.array(accepted, bool))
    scene, random = _Scene(state, intents, scheduler.waiting.critical_priority), np.random.default_rng(seed)
    for turn, pod in enumerate(_in_order(state, policy.queue_order)):
        if turn % _PROGRESS_EVERY == 0:
            progress(f"pod {turn + 1:,} of {len(state.pending):,}")
        if not (feasible := state.feasible(pod)).any():
            continue
        choice = policy.choose(scene.show(pod, feasible, random.random()))
        node, is_share = int(choice.node[0]), 0 < state.pods[pod].gpu_milli < MILLI
        device = int(choice.device[0]) if is_share and choice.device is not None else ANY_DEVICE
        fits = 0 <= node < len(feasible) and feasible[node]
        if not fits or (device != ANY_DEVICE and state.gpu_free[node, device] < state.pods[pod].gpu_milli):
            raise RuntimeError(f"{type(policy).__name__} chose no feasible place for {state.pods[pod].key!r}")
        state.place(pod, node, [device])
        scene.note_placement(pod)

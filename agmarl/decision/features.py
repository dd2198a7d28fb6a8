"""The policy's features: one function for the simulator, the extender and the allocator.

Every feature is a share or a squashed ratio, so none depends on the number or the order of the nodes.
A bundle names the features that it reads. A released feature therefore keeps its name and its meaning.
"""

from typing import NamedTuple

import numpy as np

from agmarl.cluster.objects import MILLI
from agmarl.cluster.reference import by_reference
from agmarl.cluster.resources import CPU, GIB_RATE, GPU, MEMORY, PODS, list_price
from agmarl.cluster.view import UNKNOWN, NodeView, PodView, View
from agmarl.compiled import compiled, kernel
from agmarl.decision.goal import OBJECTIVES
from agmarl.decision.scaling import share, squash, store

_RECENT = 900.0  # seconds
_LONG = 7200.0
_DRAIN_BELOW = 0.5  # Cluster Autoscaler's default
_TIGHT = 0.85


class NodeFeatures(NamedTuple):
    """A node, whatever the pod."""

    cpu: float
    memory: float
    gpu: float
    pods: float
    size: float
    memory_heavy: float
    has_gpu: float
    price_ratio: float
    spot: float
    pressure: float
    restarts: float
    restarted_pods: float
    recent_restart: float
    residents: float
    critical_pods: float
    jobs: float
    recent_start: float
    busy_for: float
    empty: float
    drainable: float


class PlacementFeatures(NamedTuple):
    """A node as it would be with the pod."""

    cpu_after: float
    memory_after: float
    gpu_after: float
    load_after: float
    tight_after: float
    imbalance_after: float
    imbalance_change: float
    pod_share: float
    ends_drainable: float
    stays_drainable: float
    replicas_on_node: float
    replicas_in_rack: float
    replicas_in_zone: float
    majority_on_node: float
    majority_in_zone: float
    outlives_residents: float
    outlives_drainable: float
    critical_on_spot: float
    service_on_spot: float
    long_on_spot: float
    critical_near_restarts: float
    service_among_jobs: float
    device_left: float
    whole_devices_left: float
    splits_device: float
    gpu_stranded: float


class ContextFeatures(NamedTuple):
    """The pod and the cluster."""

    stress: float
    stress_level: float
    queue: float
    cluster_cpu: float
    cluster_memory: float
    cluster_gpu: float
    feasible_share: float
    pod_cpu: float
    pod_memory: float
    pod_gpu: float
    critical: float
    job: float
    history: float
    lifetime: float
    restart_rate: float
    replicas: float
    tenant_share: float
    held: float
    may_wait: float


NODE_FEATURES = NodeFeatures._fields
PLACEMENT_FEATURES = PlacementFeatures._fields
CONTEXT_FEATURES = ContextFeatures._fields + tuple(f"goal_{name}" for name in OBJECTIVES)
QUEUE_FEATURES = ("tenant_backlog", "size_in_queue")  # the pod among the other pending ones


def goal_features(weights: np.ndarray) -> np.ndarray:
    """The context's last columns, from normalized weights."""
    return 2 * weights / (weights + 1) - 1


def queue_features(pod: PodView) -> np.ndarray:
    """[B, QUEUE_FEATURES]"""
    ratios = np.array([pod.tenant_backlog, pod.size_in_queue], np.float32).T
    return np.ascontiguousarray(ratios / (ratios + 1))


@kernel
def _load(cpu: int, memory: int, gpu: int, total: np.ndarray) -> float:
    """Utilization as Cluster Autoscaler counts it."""
    if total[GPU] > 0:
        return share(gpu, total[GPU])
    return max(share(cpu, total[CPU]), share(memory, total[MEMORY]))


@kernel
def _counted(requested: np.ndarray, scoring: np.ndarray, resource: int) -> int:
    """A container without requests is not free: it counts as it does in kube-scheduler's score."""
    return max(requested[resource], scoring[resource])


@kernel
def _node_features(nodes: NodeView, b: int, n: int, now: float, mean_size: float) -> NodeFeatures:
    total, used = nodes.allocatable[b, n], nodes.requested[b, n]
    cpu = share(_counted(used, nodes.scoring_requested[b, n], CPU), total[CPU])
    memory = share(_counted(used, nodes.scoring_requested[b, n], MEMORY), total[MEMORY])
    gpu = share(used[GPU], total[GPU])
    size = list_price(total[CPU], total[MEMORY], total[GPU])
    residents, price = nodes.residents[b, n], nodes.price[b, n]
    price_ratio = 1.0 if np.isnan(price) else 2 * share(price, 2 * size)
    return NodeFeatures(
        cpu=cpu,
        memory=memory,
        gpu=gpu,
        pods=share(used[PODS], total[PODS]),
        size=squash(size, mean_size),
        memory_heavy=share(list_price(0, total[MEMORY], 0), list_price(total[CPU], total[MEMORY], 0)),
        has_gpu=1.0 * (total[GPU] > 0),
        price_ratio=price_ratio,
        spot=1.0 * nodes.spot[b, n],
        pressure=1.0 * nodes.pressure[b, n],
        restarts=squash(nodes.restarts[b, n], 1.0 + residents),
        restarted_pods=share(nodes.restarted_pods[b, n], 1.0 + residents),
        recent_restart=1 - squash(now - nodes.last_restart[b, n], _RECENT),
        residents=squash(residents, 8.0),
        critical_pods=share(nodes.critical_pods[b, n], residents),
        jobs=share(nodes.job_cpu[b, n], used[CPU]),
        recent_start=1 - squash(now - nodes.last_start[b, n], _RECENT),
        busy_for=squash(nodes.expected_end[b, n] - now, _LONG),
        empty=1.0 * (residents == 0),
        drainable=1.0 * (_load(used[CPU], used[MEMORY], used[GPU], total) < _DRAIN_BELOW),
    )


@kernel
def _devices_after(free: np.ndarray, gpu_milli: int) -> tuple[float, int, bool]:
    """The room left on the device that takes a share, the idle devices left, and whether one is split."""
    idle, fullest = 0, MILLI
    for device in range(len(free)):
        idle += free[device] == MILLI
        if gpu_milli <= free[device] < fullest:
            fullest = free[device]
    if gpu_milli == 0 or gpu_milli >= MILLI:
        return 0.0, idle - gpu_milli // MILLI, False
    return (fullest - gpu_milli) / MILLI, idle - (fullest == MILLI), fullest == MILLI


@kernel
def _placement_features(
    nodes: NodeView,
    pod: PodView,
    b: int,
    n: int,
    now: float,
    own: NodeFeatures,
    replicas: tuple[float, float, float],
) -> PlacementFeatures:
    total, used, request = nodes.allocatable[b, n], nodes.requested[b, n], pod.request[b]
    scored, asked = nodes.scoring_requested[b, n], pod.scoring_request[b]
    cpu = share(_counted(used, scored, CPU) + _counted(request, asked, CPU), total[CPU])
    memory = share(_counted(used, scored, MEMORY) + _counted(request, asked, MEMORY), total[MEMORY])
    gpu = share(used[GPU] + request[GPU], total[GPU])
    load = _load(used[CPU] + request[CPU], used[MEMORY] + request[MEMORY], used[GPU] + request[GPU], total)
    in_rack, in_zone, everywhere = replicas
    on_node = 1.0 * pod.replicas[b, n]
    service, critical = 1.0 - pod.job[b], 1.0 * pod.critical[b]
    outlives = squash(now + pod.lifetime[b] - max(nodes.expected_end[b, n], now), _LONG)
    device_left, idle_devices, splits = _devices_after(nodes.gpu_free[b, n], request[GPU])
    return PlacementFeatures(
        cpu_after=cpu,
        memory_after=memory,
        gpu_after=gpu,
        load_after=load,
        tight_after=max(max(cpu, memory) - _TIGHT, 0.0) / (1 - _TIGHT),
        imbalance_after=abs(cpu - memory),
        imbalance_change=abs(cpu - memory) - abs(own.cpu - own.memory),
        pod_share=max(cpu - own.cpu, memory - own.memory, gpu - own.gpu),
        ends_drainable=own.drainable * (load >= _DRAIN_BELOW),
        stays_drainable=1.0 * (load < _DRAIN_BELOW),
        replicas_on_node=service * on_node / (everywhere + 1),
        replicas_in_rack=service * in_rack / (everywhere + 1),
        replicas_in_zone=service * in_zone / (everywhere + 1),
        majority_on_node=service * (on_node > 0) * (2 * on_node + 1 > everywhere),
        majority_in_zone=service * (in_zone > 0) * (2 * in_zone + 1 > everywhere),
        outlives_residents=outlives,
        outlives_drainable=outlives * own.drainable,
        critical_on_spot=critical * own.spot,
        service_on_spot=service * own.spot,
        long_on_spot=squash(pod.lifetime[b], _LONG) * own.spot,
        critical_near_restarts=critical * own.recent_restart,
        service_among_jobs=service * own.jobs,
        device_left=device_left,
        whole_devices_left=share(idle_devices * MILLI, total[GPU]),
        splits_device=1.0 * splits,
        gpu_stranded=own.has_gpu * max(max(cpu, memory) - gpu, 0.0),
    )


@kernel
def _context_features(
    view: View, b: int, stress: float, level: float, totals: np.ndarray, replicas: float, feasible: int
) -> ContextFeatures:
    pod, request = view.pod, view.pod.request[b]
    total, used, present = totals[0], totals[1], totals[0, PODS]
    cpu, memory = (
        _counted(request, pod.scoring_request[b], CPU),
        _counted(request, pod.scoring_request[b], MEMORY),
    )
    return ContextFeatures(
        stress=stress,
        stress_level=level,
        queue=squash(view.cluster.pending[b] - 1.0, present / 4),
        cluster_cpu=share(used[CPU], total[CPU]),
        cluster_memory=share(used[MEMORY], total[MEMORY]),
        cluster_gpu=share(used[GPU], total[GPU]),
        feasible_share=feasible / present,
        pod_cpu=squash(share(cpu * present, total[CPU]), 0.1),
        pod_memory=squash(share(memory * present, total[MEMORY]), 0.1),
        pod_gpu=squash(request[GPU], MILLI),
        critical=1.0 * pod.critical[b],
        job=1.0 * pod.job[b],
        history=squash(pod.finished[b], 2.0),
        lifetime=squash(pod.lifetime[b], _LONG),
        restart_rate=squash(pod.restart_rate[b], 1.0),
        replicas=squash(replicas, 4.0),
        tenant_share=squash(pod.tenant_share[b], 1.0),
        held=1.0 * pod.held[b],
        may_wait=1.0 * pod.may_wait[b],
    )


@compiled
def fill_features(
    view: View,
    stress: np.ndarray,
    level: np.ndarray,
    node_out: np.ndarray,
    placement_out: np.ndarray,
    context_out: np.ndarray,
) -> None:
    """Write rows for present nodes [B, N, ...], feasible nodes [B, N, ...] and active clusters [B, ...].

    Other rows, and the goal's columns, stay as they are. `level` runs from 0 (calmest) to 1.
    """
    scratch = np.empty((2, node_out.shape[1]))
    totals = np.empty((2, PODS + 1))
    shown = by_reference(view)
    for b in range(len(node_out)):
        if view.cluster.active[b]:
            _fill_cluster(
                shown, b, stress[b], level[b], scratch, totals, node_out, placement_out, context_out
            )


@kernel
def _fill_cluster(
    view: View,
    b: int,
    stress: float,
    level: float,
    scratch: np.ndarray,
    totals: np.ndarray,
    node_out: np.ndarray,
    placement_out: np.ndarray,
    context_out: np.ndarray,
) -> None:
    nodes, pod, now = view.nodes, view.pod, view.cluster.now[b]
    replicas, feasible, mean_size = _sum_cluster(view, b, scratch, totals)
    store(context_out[b], _context_features(view, b, stress, level, totals, replicas, feasible))
    for n in range(node_out.shape[1]):
        if nodes.present[b, n]:
            own = _node_features(nodes, b, n, now, mean_size)
            store(node_out[b, n], own)
            if pod.feasible[b, n]:
                nearby = _nearby(view, b, n, scratch, replicas)
                store(placement_out[b, n], _placement_features(nodes, pod, b, n, now, own, nearby))


@kernel
def _sum_cluster(view: View, b: int, scratch: np.ndarray, totals: np.ndarray) -> tuple[float, int, float]:
    """The pod's replicas, its feasible nodes and the nodes' mean size.

    `scratch` gets the replicas by rack and by zone, and `totals` what is allocatable and requested.
    """
    nodes, pod = view.nodes, view.pod
    scratch.fill(0)
    totals.fill(0)
    by_rack, by_zone = scratch[0], scratch[1]
    replicas, feasible = 0.0, 0
    for n in range(nodes.present.shape[1]):
        if nodes.present[b, n]:
            for resource in range(PODS):
                totals[0, resource] += nodes.allocatable[b, n, resource]
                totals[1, resource] += nodes.requested[b, n, resource]
            totals[0, PODS] += 1
            feasible += pod.feasible[b, n]
            replicas += pod.replicas[b, n]
            if nodes.rack[b, n] != UNKNOWN:
                by_rack[nodes.rack[b, n]] += pod.replicas[b, n]
            if nodes.zone[b, n] != UNKNOWN:
                by_zone[nodes.zone[b, n]] += pod.replicas[b, n]
    size = list_price(totals[0, CPU], totals[0, MEMORY], totals[0, GPU])
    return replicas, feasible, max(size / totals[0, PODS], GIB_RATE)


@kernel
def _nearby(view: View, b: int, n: int, scratch: np.ndarray, replicas: float) -> tuple[float, float, float]:
    """The pod's replicas in the node's rack, in its zone, and everywhere."""
    rack, zone = view.nodes.rack[b, n], view.nodes.zone[b, n]
    in_rack = 1.0 * view.pod.replicas[b, n] if rack == UNKNOWN else scratch[0, rack]
    return in_rack, in_rack if zone == UNKNOWN else scratch[1, zone], replicas


@kernel
def _weighted(features: tuple[float, ...], weights: np.ndarray) -> float:
    total = 0.0
    for column, value in enumerate(features):
        total += weights[column] * value
    return total


@compiled
def linear_scores(view: View, b: int, among: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[N]: the node and placement features of one cluster's nodes `among`, times `weights`.

    A fit makes millions of decisions, so this stores no features, and skips the nodes that cannot win.
    """
    scores = np.zeros(len(among))
    _score_cluster(view, b, among, weights, np.empty((2, len(among))), np.empty((2, PODS + 1)), scores)
    return scores


@kernel
def _score_cluster(
    view: View,
    b: int,
    among: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    if among.sum() < 2:
        return
    replicas, _, mean_size = _sum_cluster(view, b, scratch, totals)
    for n in range(len(among)):
        if among[n]:
            now, nearby = view.cluster.now[b], _nearby(view, b, n, scratch, replicas)
            own = _node_features(view.nodes, b, n, now, mean_size)
            placed = _placement_features(view.nodes, view.pod, b, n, now, own, nearby)
            out[n] = _weighted(own, weights) + _weighted(placed, weights[len(own) :])

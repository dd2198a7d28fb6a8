"""The mix of GPU pods that a scheduler has been asked about, and what it means for free room on a device."""

from typing import NamedTuple

import numpy as np

from agmarl.cluster.objects import MILLI
from agmarl.cluster.resources import CPU, GPU, MEMORY, devices_fit
from agmarl.cluster.view import View
from agmarl.compiled import kernel

GRAIN = 10  # thousandths of a device
WHOLE = MILLI // GRAIN  # sizes up to this are shares; WHOLE + k is k + 1 devices
MOST_DEVICES, MOST_CORES, MODELS = 8, 127, 32  # anything beyond counts as the last
_REMEMBERED = 8192  # pods; older ones fade
_GROWTH = 1.2  # the tables are worked out again when the pods have grown by this factor
_CHOOSINESS = 0.1  # devices; a scheduler mostly gives a hole to a pod that leaves about this much less unused

_TOTALS = np.dtype([(name, float) for name in ("pods", "tabled", "gpu", "cpu", "memory")], align=True)


class Mix(NamedTuple):
    """Of B clusters."""

    totals: np.ndarray  # [B]; the requests are those of pods with a GPU
    counts: np.ndarray  # [B, sizes, cores]
    bound: np.ndarray  # [B, MODELS]: GPUs asked for by pods that refuse some other model
    fitting: np.ndarray  # [B, sizes, cores]: the share of pods with a GPU that need no more of either
    leftover: np.ndarray  # [B, WHOLE + 1]: the devices that stay unused of a hole of each size
    needs: np.ndarray  # [B, 2]: CPU and memory for each thousandth of a device


def empty_mix(clusters: int) -> Mix:
    table = (clusters, WHOLE + MOST_DEVICES, MOST_CORES + 1)
    return Mix(
        totals=np.zeros(clusters, _TOTALS),
        counts=np.zeros(table, np.float32),
        bound=np.zeros((clusters, MODELS)),
        fitting=np.zeros(table, np.float32),
        leftover=np.tile(np.arange(WHOLE + 1) % WHOLE / WHOLE, (clusters, 1)),  # no pod fills any hole yet
        needs=np.zeros((clusters, 2)),
    )


@kernel
def model_of(view: View, b: int, n: int) -> int:
    return min(max(view.nodes.gpu_model[b, n], 0), MODELS - 1)


@kernel
def _fade(mix: Mix, b: int, factor: float) -> None:
    totals = mix.totals[b]
    totals.pods, totals.tabled = factor * totals.pods, factor * totals.tabled
    totals.gpu, totals.cpu, totals.memory = factor * totals.gpu, factor * totals.cpu, factor * totals.memory
    for size in range(mix.counts.shape[1]):
        for cores in range(MOST_CORES + 1):
            mix.counts[b, size, cores] *= factor
    for model in range(MODELS):
        mix.bound[b, model] *= factor


@kernel
def _work_out_tables(mix: Mix, b: int) -> None:
    totals, fitting, leftover = mix.totals[b], mix.fitting[b], mix.leftover[b]
    totals.tabled, pods = totals.pods, max(totals.pods, 1.0)
    mix.needs[b, 0], mix.needs[b, 1] = totals.cpu / max(totals.gpu, 1), totals.memory / max(totals.gpu, 1)
    for size in range(1, len(fitting)):
        running = 0.0
        for cores in range(MOST_CORES + 1):
            running += mix.counts[b, size, cores] / pods
            fitting[size, cores] = running + fitting[size - 1, cores]
    for hole in range(WHOLE + 1):
        weights = weighted = 0.0
        for size in range(1, hole + 1):
            often = fitting[size, MOST_CORES] - fitting[size - 1, MOST_CORES]
            if often > 0:
                # No scheduler can choose which pod opens a whole device.
                weight = often * (1.0 if hole == WHOLE else np.exp(-leftover[hole - size] / _CHOOSINESS))
                weights, weighted = weights + weight, weighted + weight * leftover[hole - size]
        # There are many more holes than rare pods to fill them.
        filled = min(20 * fitting[hole, MOST_CORES], 1.0) if hole < WHOLE else 1.0
        leftover[hole] = filled * weighted / max(weights, 1e-12) + (1 - filled) * hole / WHOLE


@kernel
def _note_models(mix: Mix, view: View, b: int, capacity: np.ndarray) -> None:
    """A model is refused if a node of it has room for the pod, and none is feasible."""
    nodes, request, roomy, accepted = view.nodes, view.pod.request[b], 0, 0
    for n in range(nodes.present.shape[1]):
        model = 1 << model_of(view, b, n)
        if view.pod.feasible[b, n]:
            accepted |= model
        elif nodes.present[b, n] and not roomy & model:
            total, used = nodes.allocatable[b, n], nodes.requested[b, n]
            fits = used[CPU] + request[CPU] <= total[CPU] and used[MEMORY] + request[MEMORY] <= total[MEMORY]
            roomy |= model * (fits and devices_fit(nodes.gpu_free[b, n], request[GPU]))
    if roomy & ~accepted:
        room = 1e-9
        for model in range(MODELS):
            room += (accepted >> model & 1) * capacity[model]
        for model in range(MODELS):
            mix.bound[b, model] += (accepted >> model & 1) * request[GPU] * capacity[model] / room


@kernel
def remember(mix: Mix, view: View, b: int, capacity: np.ndarray) -> None:
    """Count the pending pod of cluster `b`. `capacity` [MODELS] is in thousandths of a device."""
    totals, request = mix.totals[b], view.pod.request[b]
    if view.cluster.decisions[b] == 0 and totals.pods > 0:
        _fade(mix, b, 0.0)
        _work_out_tables(mix, b)
    if request[GPU] == 0:
        return
    if totals.pods >= _REMEMBERED:
        _fade(mix, b, 0.5)
    devices = min(-(-request[GPU] // MILLI), MOST_DEVICES)
    size = -(-request[GPU] // GRAIN) if devices == 1 else WHOLE + devices - 1
    mix.counts[b, size, min(-(-request[CPU] // MILLI), MOST_CORES)] += 1
    totals.pods, totals.gpu = totals.pods + 1, totals.gpu + request[GPU]
    totals.cpu, totals.memory = totals.cpu + request[CPU], totals.memory + request[MEMORY]
    _note_models(mix, view, b, capacity)
    if totals.pods >= _GROWTH * totals.tabled:
        _work_out_tables(mix, b)

"""Features for packing GPUs: how much of a node's free room the usual pods could not use.

As in `features`, a released feature keeps its name and its meaning.
"""

from typing import NamedTuple

import numpy as np

from agmarl.cluster.objects import MILLI
from agmarl.cluster.reference import by_reference
from agmarl.cluster.resources import ANY_DEVICE, CPU, GPU, MEMORY, devices_fit, take_devices
from agmarl.cluster.view import View
from agmarl.compiled import compiled, kernel
from agmarl.decision.gpu_mix import (
    GRAIN,
    MODELS,
    MOST_CORES,
    MOST_DEVICES,
    WHOLE,
    Mix,
    empty_mix,
    model_of,
    remember,
)
from agmarl.decision.scaling import squash, store

_LEAN = 0.5  # of the usual CPU for a GPU
_PLENTY = 1e6  # devices
_CHANGE = 4.0  # brings the change that one pod makes near 1


class GpuRoom(NamedTuple):
    """A node's free GPUs. Amounts are in devices."""

    hole_waste: float  # what will stay unused of its split devices
    fragment: float  # what a pod of the mix could not use now, as in Weng et al. (USENIX ATC 2023)
    short_of_cpu: float  # what its free CPU is not enough for
    far_short_of_cpu: float  # even with lean pods
    short_of_memory: float
    hole_room: float  # what can be used of its split devices
    cpu_cover: float  # its free CPU against what its free GPUs need, squashed
    idle_devices: float  # over 8
    idle_waste: float  # what will stay unused of those
    model_demand: float  # on its GPU model, by pods that refuse others
    mix_waste: float  # what stays unused of one idle device, times 4
    cluster_hole_room: float  # over the cluster's GPUs, times 4


_CHANGING = 7  # the first fields, whose change is a feature too
ROOM_FEATURES = GpuRoom._fields
PACKING_FEATURES = (
    *(f"{name}_after" for name in ROOM_FEATURES),
    *(f"{name}_change" for name in ROOM_FEATURES[:_CHANGING]),
)


@kernel
def _hole_room(mix: Mix, b: int, free: np.ndarray) -> tuple[float, float]:
    """What can be used of the split devices, and what cannot."""
    room = waste = 0.0
    for left in free:
        if 0 < left < MILLI:
            room, waste = room + left / MILLI, waste + mix.leftover[b, left // GRAIN]
    return room - waste, waste


@kernel
def _enough_for(free: int, need: float) -> float:
    """In devices. A live node may have less than nothing free."""
    return max(free, 0) / need / MILLI if need > 0 else _PLENTY


@kernel
def _room(
    mix: Mix, b: int, cpu: int, memory: int, free: np.ndarray, demand: float, cluster_holes: float
) -> GpuRoom:
    fitting, cores = mix.fitting[b], min(max(cpu, 0) // MILLI, MOST_CORES)
    idle, usable = 0, 0.0
    for left in free:
        idle += left == MILLI
        usable += left / MILLI * fitting[left // GRAIN, cores]
    if idle > 1:
        usable += idle * (fitting[WHOLE + min(idle, MOST_DEVICES) - 1, cores] - fitting[WHOLE, cores])
    holes, waste = _hole_room(mix, b, free)
    room = idle + holes
    by_cpu, by_memory = _enough_for(cpu, mix.needs[b, 0]), _enough_for(memory, mix.needs[b, 1])
    return GpuRoom(
        hole_waste=waste,
        fragment=(room + waste - usable) / 2,
        short_of_cpu=max(room - by_cpu, 0.0),
        far_short_of_cpu=max(room - by_cpu / _LEAN, 0.0),
        short_of_memory=max(room - by_memory, 0.0),
        hole_room=holes,
        cpu_cover=squash(by_cpu + 0.1, room + 0.1),
        idle_devices=idle / MOST_DEVICES,
        idle_waste=idle * mix.leftover[b, WHOLE],
        model_demand=demand,
        mix_waste=4 * mix.leftover[b, WHOLE],
        cluster_hole_room=4 * cluster_holes,
    )


@kernel
def _fill_cluster(
    view: View, mix: Mix, b: int, capacity: np.ndarray, spare: np.ndarray, rooms: np.ndarray, out: np.ndarray
) -> None:
    nodes, request, slots = view.nodes, view.pod.request[b], view.nodes.present.shape[1]
    capacity.fill(0)
    holes, everything = 0.0, 1.0
    for n in range(slots):
        capacity[model_of(view, b, n)] += nodes.present[b, n] * nodes.allocatable[b, n, GPU]
        everything += nodes.present[b, n] * nodes.allocatable[b, n, GPU]
    remember(mix, view, b, capacity)
    for n in range(slots):
        if nodes.present[b, n]:
            holes += _hole_room(mix, b, nodes.gpu_free[b, n])[0] * MILLI / everything
    for n in range(slots):
        total, used, model = nodes.allocatable[b, n], nodes.requested[b, n], model_of(view, b, n)
        if not nodes.present[b, n] or total[GPU] == 0:
            continue
        demand = squash(mix.bound[b, model] * everything / capacity[model], mix.totals[b].gpu + 1)
        cpu, memory = total[CPU] - used[CPU], total[MEMORY] - used[MEMORY]
        store(rooms[b, n], _room(mix, b, cpu, memory, nodes.gpu_free[b, n], demand, holes))
        if view.pod.feasible[b, n]:
            for device in range(len(spare)):
                spare[device] = nodes.gpu_free[b, n, device]
            if devices_fit(spare, request[GPU]):  # a live cluster's books can lag
                take_devices(spare, request[GPU], ANY_DEVICE)
            row = out[b, n]
            store(row, _room(mix, b, cpu - request[CPU], memory - request[MEMORY], spare, demand, holes))
            for column in range(_CHANGING):
                row[len(ROOM_FEATURES) + column] = _CHANGE * (row[column] - rooms[b, n, column])


@compiled
def _fill(view: View, mix: Mix, rooms: np.ndarray, out: np.ndarray) -> None:
    capacity, spare, shown = (
        np.empty(MODELS),
        np.empty(view.nodes.gpu_free.shape[2], np.int32),
        by_reference(view),
    )
    for b in range(len(out)):
        if view.cluster.active[b]:
            _fill_cluster(shown, mix, b, capacity, spare, rooms, out)


class PackingMeter:
    """Learns each cluster's mix from the pods that it is shown, and from nothing else."""

    def __init__(self) -> None:
        self._mix = empty_mix(0)
        self.rooms = np.zeros((0, 0, len(ROOM_FEATURES)), np.float32)  # of the last reading

    def read(self, view: View) -> np.ndarray:
        """[B, N, PACKING_FEATURES]. Rows are 0 where a node is not feasible or has no GPU."""
        shape = view.nodes.present.shape
        if len(self._mix.totals) != shape[0]:
            self._mix = empty_mix(shape[0])
        self.rooms = np.zeros((*shape, len(ROOM_FEATURES)), np.float32)
        out = np.zeros((*shape, len(PACKING_FEATURES)), np.float32)
        if view.nodes.gpu_free.shape[2]:
            _fill(view, self._mix, self.rooms, out)
        return out

    def stranded(self) -> np.ndarray:
        """[B, N]: a first guess of the GPUs that will stay unused, at the last reading."""
        room = GpuRoom(*np.moveaxis(self.rooms, 2, 0))
        return np.asarray(room.hole_waste + (room.short_of_cpu + room.far_short_of_cpu) / 2)

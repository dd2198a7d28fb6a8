"""Many clusters, stepped together from decision to decision."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from agmarl.cluster.choice import Choice, QueueOrder
from agmarl.cluster.objects import MILLI
from agmarl.cluster.resources import ANY_DEVICE, BASE_RESOURCES, GPU
from agmarl.cluster.retiring import Retiring
from agmarl.cluster.routine import NO_ROUTINE, Routine
from agmarl.cluster.view import UNKNOWN, empty_view
from agmarl.compiled import CORES
from agmarl.decision.goal import OBJECTIVES
from agmarl.sim.batch import (
    cluster_list,
    fill_all_privileged,
    fill_all_retirement_prices,
    fill_all_wait_gains,
    first_invalid,
    install,
    pack_until,
    step_clusters,
)
from agmarl.sim.hinting import Hinter
from agmarl.sim.privileged import PRIVILEGED_CLUSTER, PRIVILEGED_NODE
from agmarl.sim.state import NONE, Report, new_cluster
from agmarl.workloads.episode import Episode

_NO_ROUTINE = Routine(NO_ROUTINE, np.zeros((1, 0), np.uint8))


def _writable(value: Any) -> Any:
    """Arrays that came through Ray are read-only, and Numba would compile the simulator again for those."""
    if isinstance(value, tuple):
        return type(value)(*map(_writable, value))
    return value if value.flags.writeable else value.copy()


class Simulator:
    """`view` shows each cluster's next decision or vote, and neither once the episode is over.

    It and `report` are overwritten in place by each step.
    """

    def __init__(
        self,
        episodes: Sequence[Episode],
        queue_order: QueueOrder = QueueOrder.PRIORITY,
        size: tuple[int, int] | None = None,
        charge_risk: bool = False,
        reports: bool = True,
        retiring: Retiring | None = None,
    ) -> None:
        """`size` is the most nodes, and GPUs on a node, of any episode that `reset` will bring.

        `charge_risk` is for training only: see `agmarl.sim.risk`. Without `reports`, penalties are summed
        only at the end of an episode, which is faster. With `retiring`, the clusters also stop for votes.
        """
        count = len(episodes)
        slots, devices = size or (
            max(len(episode.nodes) for episode in episodes),
            max(int(episode.allocatable[:, GPU].max()) // MILLI for episode in episodes),
        )
        self.view = empty_view(count, slots, devices)
        self.report = Report(
            node_penalty=np.zeros((count, slots, len(OBJECTIVES))),
            team_penalty=np.zeros((count, len(OBJECTIVES))),
            hosted=np.zeros((count, slots)),
            struck=np.zeros((count, slots), bool),
        )
        self._new_cluster = lambda episode: _writable(
            new_cluster(episode, queue_order, charge_risk, retiring)
        )
        self._reports, self._stops_for_votes = reports, retiring is not None
        self.episodes = list(episodes)
        self.clusters = [self._new_cluster(episode) for episode in episodes]
        self._compiled = cluster_list(self.clusters[0], count)
        self._any_device = np.full(count, ANY_DEVICE)
        self._hinters: dict[int, Hinter] = {}
        for b in range(count):
            self._begin(b)

    def reset(self, b: int, episode: Episode) -> None:
        """Replace cluster `b`, and run it to its first decision."""
        self.episodes[b], self.clusters[b] = episode, self._new_cluster(episode)
        self._begin(b)

    def _begin(self, b: int) -> None:
        episode, shown = self.episodes[b], self.view.nodes
        nodes, hidden, used = episode.nodes, episode.hidden, (b, slice(len(episode.nodes)))
        if (
            len(nodes) > shown.present.shape[1]
            or self.clusters[b].gpu_free.shape[1] > shown.gpu_free.shape[2]
        ):
            raise ValueError("an episode has more nodes or GPUs than its scenario's `size` says")
        for array in (
            shown.present,
            shown.gpu_free,
            shown.retirable,
            self.view.pod.feasible,
            self.view.pod.hint,
            *self.report,
        ):
            array[b] = 0
        shown.allocatable[used] = episode.allocatable[:, :BASE_RESOURCES]
        shown.gpu_model[used], shown.spot[used], shown.zone[used] = (
            nodes["gpu_model"],
            nodes["spot"],
            nodes["zone"],
        )
        shown.other_accelerator[used] = nodes["other_accelerator"]
        shown.price[used] = np.where(nodes["price_known"] & (not hidden.price), nodes["price"], np.nan)
        shown.rack[used] = UNKNOWN if hidden.rack else nodes["rack"]
        self._hinters.pop(b, None)
        if any(pod.hint for pod in episode.templates):
            self._hinters[b] = Hinter(episode)
        install(self._compiled, b, self.clusters[b])
        self._run(np.array([b]), self._any_device, self._any_device)

    def _step(self, which: np.ndarray, nodes: np.ndarray, devices: np.ndarray, routine: Routine) -> None:
        step_clusters(self._compiled, which, nodes, devices, self.view, self.report, self._reports, routine)

    def _run(self, which: np.ndarray, nodes: np.ndarray, devices: np.ndarray) -> None:
        self._step(which, nodes, devices, _NO_ROUTINE)
        for b, hinter in self._hinters.items():
            hinter.fill(self.clusters[b], self.view, b)

    @property
    def running(self) -> np.ndarray:
        """[B]: whether the episode goes on."""
        return self.view.cluster.active | self.view.cluster.voting

    def step(self, choice: Choice, routine: Routine | None = None) -> None:
        """For a cluster that votes, `choice.node` is the node to retire, or KEEP.

        A `routine` may then make any number of the following decisions, on all cores.
        """
        nodes = np.array(choice.node, np.int64)
        devices = self._any_device if choice.device is None else np.array(choice.device, np.int64)
        if not nodes.shape == devices.shape == self._any_device.shape:
            raise ValueError(f"a choice needs one entry for each of the {len(self.clusters)} clusters")
        if (b := first_invalid(self.view, nodes, devices)) != NONE:
            what = "retiring" if self.view.cluster.voting[b] else "this pod"
            raise ValueError(f"cluster {b}: the policy chose {nodes[b]}, which is not open to {what}")
        which = np.arange(len(nodes)) if self._reports else self.running.nonzero()[0]
        if routine is None or self._hinters or self._reports:
            self._run(which, nodes, devices)
        elif self._stops_for_votes:  # too often for threads to pay
            self._step(which, nodes, devices, routine)
        else:
            with ThreadPoolExecutor(CORES) as pool:
                list(pool.map(lambda b: self._step(np.array([b]), nodes, devices, routine), which))

    def skip_to(self, moments: np.ndarray) -> None:
        """Run each cluster past its moment [B], with a packing rule that needs no view."""
        following = pack_until(self._compiled, np.array(moments, float), self.view)
        self._run(np.arange(len(following)), following, self._any_device)

    def privileged(self, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """[B, N, PRIVILEGED_NODE] and [B, PRIVILEGED_CLUSTER], discounted over `reach` seconds."""
        nodes = np.zeros((*self.view.nodes.present.shape, len(PRIVILEGED_NODE)), np.float32)
        clusters = np.zeros((len(nodes), len(PRIVILEGED_CLUSTER)), np.float32)
        fill_all_privileged(self._compiled, float(reach), nodes, clusters)
        return nodes, clusters

    def wait_gains(self, reach: float) -> np.ndarray:
        """For training: [B, objectives], see `agmarl.sim.yielding`."""
        gains = np.zeros((len(self.clusters), len(OBJECTIVES)), np.float32)
        fill_all_wait_gains(self._compiled, float(reach), gains)
        return gains

    def retirement_prices(self, reach: float) -> np.ndarray:
        """For training: [B, N, objectives], what it costs to retire each retirable node at a vote."""
        prices = np.zeros(self.report.node_penalty.shape, np.float32)
        fill_all_retirement_prices(self._compiled, self.view.nodes.retirable, float(reach), prices)
        return prices

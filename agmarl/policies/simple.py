"""Textbook rules."""

import numpy as np

from agmarl.cluster.choice import Choice, Policy, QueueOrder, hinted_nodes, pick_among
from agmarl.cluster.objects import MILLI
from agmarl.cluster.resources import CPU, GPU
from agmarl.cluster.view import View

# The largest node of the Alibaba GPU trace, by which Weng et al. scale their BestFit.
_LARGEST_CPU, _LARGEST_GPU = 128 * MILLI, 8 * MILLI


class Random(Policy):
    def choose(self, view: View) -> Choice:
        luck = view.cluster.luck
        node = pick_among(hinted_nodes(view), luck)
        if not view.nodes.gpu_free.shape[2]:
            return Choice(node)
        roomy = view.nodes.gpu_free[np.arange(len(node)), node] >= view.pod.request[:, GPU, None]
        return Choice(node, pick_among(roomy, luck * 2**20 % 1))


class FirstComeFirstServed(Policy):
    """Pods in order of arrival, each on the first node that fits."""

    queue_order = QueueOrder.ARRIVAL

    def choose(self, view: View) -> Choice:
        return Choice(hinted_nodes(view).argmax(axis=1))


class RoundRobin(Policy):
    """The next node that fits after the last one taken."""

    def __init__(self) -> None:
        self._last = np.zeros(0, np.int64)

    def choose(self, view: View) -> Choice:
        candidates = hinted_nodes(view)
        clusters, slots = candidates.shape
        known = self._last if len(self._last) == clusters else -1
        last = np.where(view.cluster.decisions > 0, known, -1)
        distance = (np.arange(slots) - last[:, None] - 1) % slots
        self._last = np.where(candidates, distance, slots).argmin(axis=1)
        return Choice(self._last)


class BestFit(Policy):
    """The node with the least CPU and GPU left, in whole points; ties go to the first."""

    def choose(self, view: View) -> Choice:
        left = view.nodes.allocatable - view.nodes.requested - view.pod.request[:, None]
        points = 100 * (1 - 0.5 * left[..., CPU] / _LARGEST_CPU - 0.5 * left[..., GPU] / _LARGEST_GPU)
        return Choice(np.where(hinted_nodes(view), np.trunc(points), -np.inf).argmax(axis=1))

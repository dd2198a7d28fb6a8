"""The cluster's stress, from 0 to 1, and its level."""

import numpy as np

from agmarl.cluster.view import View
from agmarl.decision.settings import DecisionSettings, StressBlend


def stress_of(view: View, blend: StressBlend) -> np.ndarray:
    """[B]"""
    nodes, cluster = view.nodes, view.cluster
    present = np.maximum(nodes.present.sum(axis=1), 1)
    recent = nodes.last_restart > (cluster.now - blend.restarts_window)[:, None]
    unhealthy = (cluster.unready + cluster.unhealthy) / (present + cluster.unready)
    restarting = (recent & nodes.present).sum(axis=1) / present
    queued = (cluster.pending - 1) / present
    stress = (
        blend.unhealthy_weight * np.minimum(unhealthy / blend.unhealthy_full, 1)
        + blend.restarts_weight * np.minimum(restarting / blend.restarts_full, 1)
        + blend.queue_weight * np.minimum(queued / blend.queue_full, 1)
    )
    return stress.clip(0, 1)


class StressMeter:
    """Follows each cluster's level. A level holds until stress falls below its `leave`."""

    def __init__(self, settings: DecisionSettings) -> None:
        self._blend = settings.stress
        self._enter = np.array([level.enter for level in settings.levels.values()])[1:]
        self._leave = np.array([level.leave for level in settings.levels.values()])[1:]
        self._level = np.zeros(0, np.int64)

    def read(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """The stress [B] and the index of the level [B]."""
        stress = stress_of(view, self._blend)
        before = self._level * (view.cluster.decisions > 0) if len(self._level) == len(stress) else 0
        entered = (stress[:, None] >= self._enter).sum(axis=1)
        not_left = (stress[:, None] >= self._leave).sum(axis=1)
        self._level = np.maximum(entered, np.minimum(before, not_left))
        return stress, self._level

"""The cluster's stress, from 0 to 1, and its level."""

import numpy as np

from agmarl.cluster.view import ClusterView, View
from agmarl.compiled import compiled, inner
from agmarl.decision.settings import DecisionSettings, StressBlend

Signals = tuple[float, float, float]  # unhealthy nodes, restarts, the queue
Formula = tuple[float, Signals, Signals]  # the restarts' window, the weights, and each signal's full value


def formula_of(blend: StressBlend) -> Formula:
    return (
        float(blend.restarts_window),
        (float(blend.unhealthy_weight), float(blend.restarts_weight), float(blend.queue_weight)),
        (float(blend.unhealthy_full), float(blend.restarts_full), float(blend.queue_full)),
    )


@inner
def stress_in(cluster: ClusterView, b: int, present: np.ndarray, last: np.ndarray, formula: Formula) -> float:
    """Of one cluster. `present` and `last`, the time of the last restart, are its nodes' [N]."""
    window, weights, full = formula
    nodes, restarting, since = 0, 0, cluster.now[b] - window
    for n in range(len(present)):
        nodes += present[n]
        restarting += present[n] & (last[n] > since)
    nodes, total = max(nodes, 1), 0.0
    troubled = (cluster.unready[b] + cluster.unhealthy[b]) / (nodes + cluster.unready[b])
    for part, signal in enumerate((troubled, restarting / nodes, (cluster.pending[b] - 1) / nodes)):
        total += weights[part] * min(signal / full[part], 1.0)
    return min(max(total, 0.0), 1.0)


@compiled
def _blend(cluster: ClusterView, present: np.ndarray, last: np.ndarray, formula: Formula) -> np.ndarray:
    stress = np.empty(len(present))
    for b in range(len(present)):
        stress[b] = stress_in(cluster, b, present[b], last[b], formula)
    return stress


def stress_of(view: View, blend: StressBlend) -> np.ndarray:
    """[B]"""
    return _blend(view.cluster, view.nodes.present, view.nodes.last_restart, formula_of(blend))


@compiled
def _next_levels(
    stress: np.ndarray, decisions: np.ndarray, before: np.ndarray, enter: np.ndarray, leave: np.ndarray
) -> np.ndarray:
    levels = np.empty(len(stress), np.int64)
    for b in range(len(stress)):
        entered = not_left = 0
        for level in range(len(enter)):
            entered += stress[b] >= enter[level]
            not_left += stress[b] >= leave[level]
        remembers = len(before) == len(stress) and decisions[b] > 0
        levels[b] = max(entered, min(before[b], not_left)) if remembers else entered
    return levels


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
        self._level = _next_levels(stress, view.cluster.decisions, self._level, self._enter, self._leave)
        return stress, self._level

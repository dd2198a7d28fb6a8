"""An evolution strategy on the actor's linear shortcut (Salimans et al., arXiv 1703.03864).

It compares whole episodes, so it finds what helps the cluster and no single node. A step keeps no state
but the weights, so a run resumes exactly.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from agmarl.decision.goal import OBJECTIVES, SCORES
from agmarl.decision.graph import Graph
from agmarl.evaluation.loop import measure_all, play
from agmarl.models.actor import candidate_cluster
from agmarl.models.tensors import as_tensors
from agmarl.policies.learned import NetworkPolicy
from agmarl.sim.metrics import METRICS
from agmarl.training.mappo.keys import MappoKeys
from agmarl.training.method import RunSpec
from agmarl.training.warm_start import SHORTCUT
from agmarl.workloads.scenario import Split

_PAIRS = 12
_NOISE = 0.1  # on each feature's weight in the whole effect
_FIRST_STEP, _LAST_STEP = 0.5, 0.1  # as shares of the noise
_STREAM = 2**31 + 1  # keeps its episodes apart from MAPPO's


class Shifted:
    """The scorer as a network, with each cluster's own change [B, features] to the shortcut."""

    def __init__(self, scorer: Any, shifts: np.ndarray, goal: np.ndarray) -> None:
        self._scorer, self._shifts = scorer, torch.from_numpy(shifts)
        self._spread = torch.tensor(goal, dtype=torch.float32) @ scorer.actor.mix
        self.varied = np.zeros(shifts.shape[1], bool)  # the features that have differed between candidates

    @torch.inference_mode()
    def __call__(self, graph: Graph) -> np.ndarray:
        graph = as_tensors(graph)
        outputs, own = self._scorer(graph), self._scorer.actor.own_features(graph)
        cluster = candidate_cluster(graph)
        shift = (own * self._shifts.index_select(0, cluster)).sum(dim=1, keepdim=True)
        outputs[:, : len(SCORES)] += shift * self._spread
        if len(unsure := np.flatnonzero(~self.varied)):
            rows, neighbours = own.numpy()[:, unsure], np.diff(cluster.numpy()) == 0
            self.varied[unsure] = (rows[1:] != rows[:-1])[neighbours].any(axis=0)
        return np.asarray(outputs.numpy())


def polish(
    settings: MappoKeys, plan: RunSpec, weights: dict[str, Tensor], number: int, progress: float
) -> tuple[dict[str, Tensor], dict[str, float]]:
    """The weights after one step, and its metrics. `number` seeds it, and `progress` shortens it."""
    task, name = plan.task, settings.polish_metric
    noise = np.random.default_rng([plan.seed, number, 3]).standard_normal(
        (_PAIRS, weights[SHORTCUT].shape[1]), np.float32
    )
    noise *= _NOISE / len(OBJECTIVES)
    # A change and its opposite play the same episode, so that luck does not rank them.
    episodes = [task.scenario.episode((_STREAM, plan.seed, number, n), Split.TRAIN) for n in range(_PAIRS)]
    scorer = settings.scorer(plan.encoder, weights).eval()
    network = Shifted(scorer, np.concatenate([noise, -noise]), task.goal.weights)
    policy = NetworkPolicy(network, task.decision, task.goal, settings.packing)
    # Only the penalty counts expected faults; to another metric they would be no faults at all.
    simulator = play(policy, episodes * 2, charge_risk=settings.charge_risk and name == "penalty")
    measured = measure_all(simulator, task.goal)[name].reshape(2, _PAIRS)
    gains = (measured[0] - measured[1]) * (1 if METRICS[name].higher_is_better else -1)
    length = _FIRST_STEP + progress * (_LAST_STEP - _FIRST_STEP)
    # The weight of a feature that chose nothing would wander, and then matter on another cluster.
    step = length * network.varied * (gains @ noise) / (np.linalg.norm(gains) or 1)
    metrics = {"decisions": max(simulator.view.cluster.decisions.sum(), 1), f"polish_{name}": measured.mean()}
    changed = weights | {SHORTCUT: weights[SHORTCUT] + torch.from_numpy(step).float()}
    return changed, {key: float(value) for key, value in metrics.items()}

"""Rewards. A user's own is any object with the methods of `Reward`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agmarl.cluster.choice import WAIT
from agmarl.cluster.view import View
from agmarl.config import NonNegative
from agmarl.decision.goal import DISRUPTION, THROUGHPUT, UTILIZATION
from agmarl.policies.paper_rule import paper_metrics


class Step(NamedTuple):
    """A decision in each of B clusters, and what followed. A typical pod's whole penalty is near 1."""

    stress: np.ndarray  # [B]
    winner: np.ndarray  # [B]: a slot, or WAIT
    scores: np.ndarray  # [B, N, 3]
    targets: np.ndarray | None  # what `Reward.score_targets` gave
    node_penalty: np.ndarray  # [B, N, objectives], not weighted by the goal
    team_penalty: np.ndarray  # [B, objectives]: what belongs to no node
    stranded: np.ndarray | None = (
        None  # [B, N]: more GPUs that are expected to stay unused; with `Task.packing`
    )


class Reward:
    def __call__(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """The rewards of the nodes and of the team, shaped like the penalties."""
        return -step.node_penalty, -step.team_penalty

    def score_targets(self, view: View) -> np.ndarray | None:
        """[B, N, 3] that the scores are to predict. With None they predict each node's long-run effect."""
        return None


@dataclass
class StressReward(Reward):
    gain: NonNegative

    def __call__(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        node, team = super().__call__(step)
        node[..., DISRUPTION] *= 1 + self.gain * step.stress[:, None]
        return node, team


@dataclass
class PackingReward(Reward):
    """Over an episode, a node's rewards add up to minus `gain` times its unused GPUs at the end."""

    gain: NonNegative

    def __call__(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        assert step.stranded is not None
        node = np.zeros_like(step.node_penalty)
        node[..., UTILIZATION] = -self.gain * step.stranded
        return node, np.zeros_like(step.team_penalty)


@dataclass
class AccuracyReward(Reward):
    bonus: NonNegative

    def __call__(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        assert step.targets is not None
        error = np.square(step.scores - step.targets)[np.arange(len(step.winner)), step.winner].mean(axis=1)
        team = np.zeros_like(step.team_penalty)
        team[:, THROUGHPUT] = (step.winner != WAIT) * (self.bonus - error)
        return np.zeros_like(step.node_penalty), team

    def score_targets(self, view: View) -> np.ndarray:
        return paper_metrics(view).astype(np.float32)

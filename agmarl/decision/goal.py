"""The seven objectives, their weights, and the three scores that carry them."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields

import numpy as np

from agmarl.config import NonNegative, parse

SCORES = ("ft", "util", "cost")
FT_SCORE, UTIL_SCORE, COST_SCORE = range(3)


@dataclass(frozen=True)
class Goal:
    """A weight for each objective. Only their ratios matter."""

    disruption: NonNegative = 1.0
    utilization: NonNegative = 1.0
    latency: NonNegative = 1.0
    throughput: NonNegative = 1.0
    fairness: NonNegative = 1.0
    cost: NonNegative = 1.0
    energy: NonNegative = 1.0

    def __post_init__(self) -> None:
        if not any(astuple(self)):
            raise ValueError("At least one weight must be above 0")

    @property
    def weights(self) -> np.ndarray:
        """[objectives], with a mean of 1."""
        return normalized(np.array(astuple(self), float))

    def changed(self, weights: Mapping[str, float]) -> "Goal":
        return parse(Goal, vars(self) | dict(weights), "goal")


OBJECTIVES = tuple(field.name for field in fields(Goal))
DISRUPTION, UTILIZATION, LATENCY, THROUGHPUT, FAIRNESS, COST, ENERGY = range(len(OBJECTIVES))

# [objectives, scores]: 1 where the score carries the objective.
CARRIES = np.eye(len(SCORES), dtype=np.float32)[[FT_SCORE, *[UTIL_SCORE] * 4, COST_SCORE, COST_SCORE]]


def normalized(weights: np.ndarray) -> np.ndarray:
    return weights / weights.mean(axis=-1, keepdims=True)

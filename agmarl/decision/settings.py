"""Stress levels, the order of the scores at each, and their tolerances."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from agmarl.config import NonNegative, Positive, Share
from agmarl.decision.goal import SCORES

HINT = "hint"
STAGES = (*SCORES, HINT)


@dataclass
class Level:
    order: list[str]  # stages, the most important first
    enter: Share = 0.0  # the stress at which the level begins
    leave: Share = 0.0  # the stress below which it ends

    def __post_init__(self) -> None:
        if not set(self.order) <= set(STAGES) or len(set(self.order)) < len(self.order):
            raise ValueError(f"An order lists each of {', '.join(STAGES)} at most once, not {self.order}")
        if not self.scores:
            raise ValueError(f"An order needs at least one of {', '.join(SCORES)}")
        if self.leave > self.enter:
            raise ValueError("`leave` must not be above `enter`")

    @property
    def scores(self) -> list[int]:
        return [SCORES.index(stage) for stage in self.order if stage != HINT]


@dataclass
class Tolerances:
    ft: NonNegative = 0.1
    util: NonNegative = 0.1
    cost: NonNegative = 0.1

    @property
    def array(self) -> np.ndarray:
        return np.array([self.ft, self.util, self.cost], np.float32)


@dataclass
class StressBlend:
    """Stress is the sum of weight * min(1, signal / full) over three signals, and at most 1."""

    unhealthy_weight: NonNegative = 0.4
    unhealthy_full: Positive = 0.15  # share of nodes that are not Ready, tainted or under pressure
    restarts_weight: NonNegative = 0.4
    restarts_full: Positive = 0.2  # share of nodes with a restart in the window
    restarts_window: Positive = 600.0  # seconds
    queue_weight: NonNegative = 0.2
    queue_full: Positive = 1.0  # other pending pods per node


def _levels() -> dict[str, Level]:
    return {
        "normal": Level([HINT, "util", "cost", "ft"]),
        "high": Level(["ft", HINT, "cost", "util"], enter=0.35, leave=0.2),
    }


@dataclass
class DecisionSettings:
    levels: dict[str, Level] = field(default_factory=_levels)  # from calm to stressed
    tolerances: Tolerances = field(default_factory=Tolerances)
    stress: StressBlend = field(default_factory=StressBlend)
    guard: bool = True

    def __post_init__(self) -> None:
        starts = [level.enter for level in self.levels.values()]
        if not starts or starts[0] != 0 or any(low >= high for low, high in pairwise(starts)):
            raise ValueError("The levels' `enter` values must start at 0 and rise")

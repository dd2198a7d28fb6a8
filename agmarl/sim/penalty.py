"""What each objective's penalty is measured against. Nothing here depends on the policy."""

import numpy as np

from agmarl.cluster.resources import list_prices
from agmarl.decision import goal
from agmarl.workloads.episode import HOUR, Episode

# What one pod's disruption counts.
LOSS_WEIGHT, RESTART_WEIGHT, DRAIN_WEIGHT = 1.0, 0.5, 0.25
CRITICAL_FACTOR = 3.0
MAJORITY_FACTOR = 3.0  # when a service loses more than half of its running replicas at once

# Each of these amounts to a penalty of 1.
_DISRUPTIONS_PER_POD_HOUR = 0.06
_DELAY_PER_POD = 600.0  # seconds
_UNSERVED_SHARE = 1 / 3  # so that leaving work undone costs more than the nodes to run it
_UNFAIRNESS = 0.2  # 1 - Jain's index


def scales(episode: Episode) -> np.ndarray:
    """[objectives]: the penalty for one unit of each objective's raw amount.

    The units are weighted disruptions, idle list price * s, seconds of delay, unserved list price * s,
    1 - Jain's index, price * s and joules.
    """
    pods = episode.pods
    seconds = np.minimum(pods["duration"], episode.horizon - pods["arrival"])
    capacity = max(list_prices(episode.allocatable).sum(), 1e-9)
    # The floor keeps the penalty finite where pods request next to nothing.
    demand = max(list_prices(episode.requests) @ seconds, 0.01 * capacity * episode.horizon)
    scale = np.empty(len(goal.OBJECTIVES))
    scale[goal.DISRUPTION] = HOUR / (_DISRUPTIONS_PER_POD_HOUR * max(seconds.sum(), 1.0))
    scale[goal.UTILIZATION] = scale[goal.COST] = 1 / demand
    scale[goal.LATENCY] = 1 / (_DELAY_PER_POD * max(len(pods), 1))
    scale[goal.THROUGHPUT] = 1 / (_UNSERVED_SHARE * demand)
    scale[goal.FAIRNESS] = 1 / _UNFAIRNESS
    scale[goal.ENERGY] = capacity / (demand * max(episode.nodes["peak_watts"].sum(), 1e-9))
    return scale

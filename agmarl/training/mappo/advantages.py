"""Generalized advantage estimation, for each agent on its own."""

import numpy as np

from agmarl.compiled import compiled


@compiled
def gae(rewards: np.ndarray, values: np.ndarray, discounts: np.ndarray, cut: np.ndarray, lam: float) -> np.ndarray:
    """A_t = r_t + d_t V_{t+1} - V_t + d_t lam A_{t+1}

    rewards [T, agents, K], values [T + 1, agents, K], discounts [T, agents]; a discount of 0 ends a life.
    Where `cut` [T, agents] holds, the step says nothing about the actions before it, and A_t = 0.
    """
    advantages = np.empty_like(rewards)
    steps, agents, objectives = rewards.shape
    for t in range(steps - 1, -1, -1):
        for i in range(agents):
            for k in range(objectives):
                later = advantages[t + 1, i, k] if t + 1 < steps else 0.0
                ahead = discounts[t, i] * (values[t + 1, i, k] + lam * later)
                advantages[t, i, k] = 0.0 if cut[t, i] else rewards[t, i, k] + ahead - values[t, i, k]
    return advantages

"""The terms of MAPPO's loss. C is the number of candidates over all decisions."""

import torch
from torch import Tensor

from agmarl.cluster.choice import WAIT

_SUREST = -1e-6  # the log probability above which "I did not win" would have no finite one


def own_action_log_odds(log_win: Tensor, won: Tensor) -> Tensor:
    """[C]: an agent's action is "I won", with probability p, or "I did not", with 1 - p."""
    return torch.where(won, log_win, torch.log(-torch.expm1(log_win.clamp(max=_SUREST))))


def draw_log_odds(node_odds: Tensor, wait_odds: Tensor, winner: Tensor) -> Tensor:
    """[B]: of the team's action, which is to wait or to place the pod on the winner."""
    placed = wait_odds[:, 0] + node_odds.gather(1, winner.clamp(min=0)[:, None])[:, 0]
    return torch.where(winner == WAIT, wait_odds[:, 1], placed)


def clipped_gain(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's min(r A, clip(r, 1 - e, 1 + e) A), for each element."""
    ratio = log_ratio.clamp(max=3.0).exp()  # a near-certain winner that lost would otherwise swamp the batch
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def effect_error(scores: Tensor, surprise: Tensor, advantage: Tensor, scale: float) -> Tensor:
    """sum of ((won - p) * scale * score - advantage) ** 2, with scores and advantages [C, 3].

    It is least where scale * score is the effect of taking the pod on that node's own objective.
    """
    return (surprise[:, None] * scale * scores - advantage).square().sum()


def value_error(miss: Tensor, huber: float) -> Tensor:
    """The sum of squares, linear beyond `huber`, so that a few degraded nodes do not outweigh the rest."""
    return 2 * torch.nn.functional.huber_loss(miss, torch.zeros_like(miss), reduction="sum", delta=huber)

"""The loss: per-agent clipped ratios, scores that predict effects, and the centralized values."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agmarl.cluster.choice import WAIT
from agmarl.decision.goal import OBJECTIVES
from agmarl.decision.graph import gather
from agmarl.decision.observation import Observation
from agmarl.training.mappo.losses import (
    clipped_gain,
    draw_log_odds,
    effect_error,
    own_action_log_odds,
    value_error,
)
from agmarl.training.mappo.module import module_inputs
from agmarl.training.mappo.settings import MappoSettings

_BY_DECISION = ("winner", "node_odds", "wait_odds", "team_advantage", "team_return", "wait_gains")
_BY_CANDIDATE = ("advantage", "surprise", "node_advantage", "score_targets")
_WAIT_HUBER = 5.0
_UNLIKELIEST = -30.0  # a lower log probability would give denormal numbers, which are slow


def policy_advantages(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each agent's advantage and surprise [rows, N], and the team's advantage [rows].

    Taking a pod has an effect that is the same on every node, and only adds noise. The scores predict it,
    so it is taken out. Advantages are divided by the spread of the winners'.
    """
    winner, placed = columns["winner"], columns["winner"] != WAIT
    surprise = (winner[:, None] == np.arange(columns["node_odds"].shape[1])) - np.exp(columns["node_odds"])
    surprise *= placed[:, None]
    own = columns["node_advantage"] @ np.ones(len(OBJECTIVES), np.float32) * placed[:, None]
    own -= surprise * columns["expected_effect"][:, None]
    team = columns["team_advantage"] - columns["team_advantage"].mean()
    spread = (own[np.arange(len(winner)), winner] + team).std() + 1e-6
    return {"advantage": own / spread, "surprise": surprise, "team_advantage": team / spread}


def minibatch(
    columns: dict[str, np.ndarray],
    rows: np.ndarray,
    rng: np.random.Generator,
    value_share: float,
    device: Any = "cpu",
) -> dict[str, Any]:
    seen = Observation(*(columns[name] for name in Observation._fields))
    inputs, slots = module_inputs(seen, columns["node_secrets"], columns["cluster_secrets"], rows, device)
    decision, slot = np.divmod(slots.candidates, seen.present.shape[1])
    # A node changes little from one decision to the next, so a sample teaches the critic as much.
    count = len(slots.nodes)
    valued = np.sort(rng.choice(count, math.ceil(count * value_share), replace=False))
    arrays = {
        "valued": valued,
        "won": columns["winner"][decision] == slot,
        "node_return": gather(columns["node_return"], slots.nodes[valued]),
        **{name: columns[name][rows] for name in _BY_DECISION},
        **{name: gather(columns[name], slots.candidates) for name in _BY_CANDIDATE if name in columns},
    }
    return inputs | {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def mappo_loss(
    settings: MappoSettings, module: Any, batch: dict[str, Any], fwd_out: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """The loss, and the statistics of the step."""
    won, decisions = batch["won"], len(batch["winner"])
    new, old = (each["node_odds"].flatten()[batch["candidate_slots"]] for each in (fwd_out, batch))
    # A vote that is learned by regression is no part of the policy gradient.
    wait_odds = (batch if "wait_gains" in fwd_out else fwd_out)["wait_odds"]
    agent_ratio = own_action_log_odds(new, won) - own_action_log_odds(old, won)
    team_ratio = draw_log_odds(fwd_out["node_odds"], wait_odds, batch["winner"])
    team_ratio = team_ratio - draw_log_odds(batch["node_odds"], batch["wait_odds"], batch["winner"])
    gain = clipped_gain(agent_ratio, batch["advantage"], settings.clip).sum()
    gain = gain + clipped_gain(team_ratio, batch["team_advantage"], settings.clip).sum()
    entropy = -(new.clamp(min=_UNLIKELIEST).exp() * new.clamp(min=_UNLIKELIEST)).sum()

    if "score_targets" in batch:
        score_error = (fwd_out["scores"] - batch["score_targets"]).square().sum()
    else:
        wanted = batch["node_advantage"] @ module.scorer.actor.carries
        score_error = effect_error(fwd_out["effects"], batch["surprise"], wanted, settings.score_scale)
    wait_error: Tensor | float = 0.0
    if "wait_gains" in fwd_out:
        wait_error = value_error(fwd_out["wait_gains"] - batch["wait_gains"], _WAIT_HUBER)
    node_miss = fwd_out["node_value"] - batch["node_return"]
    team_miss = fwd_out["team_value"] - batch["team_return"]
    loss = (
        -gain
        - settings.entropy * entropy
        + settings.score_loss * score_error
        + settings.wait_loss * wait_error
        + settings.node_value_loss * value_error(node_miss, settings.value_huber) / settings.value_share
        + settings.team_value_loss * value_error(team_miss, settings.value_huber)
    ) / decisions

    with torch.no_grad():
        wait_kl = (batch["wait_odds"].exp() * (batch["wait_odds"] - wait_odds)).sum()
        missed, varied = (each.sum(dim=1).var(correction=0) for each in (node_miss, batch["node_return"]))
        measured = {
            "loss": loss.detach(),
            "kl": ((old.clamp(min=_UNLIKELIEST).exp() * (old - new)).sum() + wait_kl) / decisions,
            "entropy": entropy / decisions,
            "clip_fraction": (team_ratio.expm1().abs() > settings.clip).float().mean(),
            "explained_variance": 1 - missed / (varied + 1e-8),
        }
    return loss, measured

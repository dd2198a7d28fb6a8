"""Sampling: T steps of B clusters become a batch of T * B decisions, with each agent's advantages."""

from typing import Any, NamedTuple

import numpy as np
import torch

from agmarl.cluster.choice import WAIT
from agmarl.decision.goal import CARRIES, OBJECTIVES, SCORES
from agmarl.decision.observation import Observation
from agmarl.envs.arena import Outcome, Sight
from agmarl.training.mappo.advantages import gae
from agmarl.training.mappo.module import module_inputs


class Act(NamedTuple):
    winner: np.ndarray  # [B]
    scores: np.ndarray  # [B, N, 3]
    log_odds: np.ndarray  # [B, N + 1]
    node_value: np.ndarray  # [B, N, objectives]
    team_value: np.ndarray  # [B, objectives]


@torch.inference_mode()
def act(module: Any, sight: Sight, rng: np.random.Generator) -> Act:
    clusters, slots = shape = sight.seen.present.shape
    inputs, where = module_inputs(sight.seen, sight.node_secrets, sight.cluster_secrets, np.arange(clusters))
    out = {name: tensor.numpy() for name, tensor in module.forward_exploration(inputs).items()}
    if not np.isfinite(out["log_odds"]).all():
        raise FloatingPointError("the policy's scores have turned to NaN; lower algorithm.learning_rate")
    scores, values = (
        np.zeros((*shape, len(SCORES)), np.float32),
        np.zeros((*shape, len(OBJECTIVES)), np.float32),
    )
    scores.reshape(clusters * slots, -1)[where.candidates] = out["scores"]
    values.reshape(clusters * slots, -1)[where.nodes] = out["node_value"]
    open_ = np.column_stack([sight.seen.candidates, sight.seen.may_wait])
    drawn = np.where(open_, out["log_odds"] + rng.gumbel(size=open_.shape), -np.inf).argmax(axis=1)
    return Act(np.where(drawn == slots, WAIT, drawn), scores, out["log_odds"], values, out["team_value"])


def _stacked(steps: list[Any]) -> list[Any]:
    return [None if column[0] is None else np.stack(column) for column in zip(*steps, strict=True)]


def _advantages(
    present: np.ndarray, acts: Act, outcomes: Outcome, lam: float
) -> tuple[np.ndarray, np.ndarray]:
    """Of the nodes [T, B, N, objectives] and of the team [T, B, objectives]. `present` and `acts` have T + 1 steps.

    An agent lives while its node runs. What a node costs before that, as it boots, falls to the team.
    """
    steps, absent = len(outcomes.done), ~present[:-1]
    team_reward = (
        outcomes.team_reward + (absent[:, :, None].astype(np.float32) @ outcomes.node_reward)[:, :, 0]
    )
    discounts = outcomes.discount[..., None] * (present[:-1] & present[1:])
    by_agent = (
        array.reshape(len(array), -1, len(OBJECTIVES)) for array in (outcomes.node_reward, acts.node_value)
    )
    nodes = gae(*by_agent, discounts.reshape(steps, -1), lam).reshape(outcomes.node_reward.shape)
    return nodes, gae(team_reward, acts.team_value, outcomes.discount, lam)


def collect(
    arena: Any, module: Any, steps: int, lam: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The columns of a batch, each with one row for each decision."""
    sights, acted, followed = [], [], []
    for _ in range(steps):
        sights.append(arena.sight)
        acted.append(act(module, arena.sight, rng))
        followed.append(arena.step(acted[-1].winner, acted[-1].scores))
    acts, outcomes = Act(*_stacked([*acted, act(module, arena.sight, rng)])), Outcome(*_stacked(followed))
    seen = Observation(*_stacked([sight.seen for sight in sights]))
    sight = Sight(seen, *_stacked([each[1:] for each in sights]))
    present = np.concatenate([seen.present, arena.sight.seen.present[None]])
    nodes, team = _advantages(present, acts, outcomes, lam)
    columns = seen._asdict() | {
        "node_secrets": sight.node_secrets,
        "cluster_secrets": sight.cluster_secrets,
        "winner": acts.winner[:-1],
        "log_odds": acts.log_odds[:-1],
        "scores": acts.scores[:-1],
        "node_advantage": nodes @ (sight.goal[..., None] * CARRIES),
        "team_advantage": (team * sight.goal).sum(axis=2),
        "node_return": nodes + acts.node_value[:-1],
        "team_return": team + acts.team_value[:-1],
    }
    if sight.targets is not None:
        columns["score_targets"] = sight.targets
    return {name: array.reshape(-1, *array.shape[2:]) for name, array in columns.items()}

"""The RLModule: encoder, actor, soft filter and critic."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.rl_module.torch import TorchRLModule

from agmarl.decision.graph import Slots, gather, pack
from agmarl.decision.observation import Observation
from agmarl.models.soft_filter import SoftFilter
from agmarl.models.tensors import as_tensors
from agmarl.policies.learned import OUTPUTS
from agmarl.training.mappo.networks import build_critic, build_scorer


def module_inputs(
    seen: Observation,
    node_secrets: np.ndarray,
    cluster_secrets: np.ndarray,
    rows: np.ndarray,
    device: torch.device | str = "cpu",
) -> tuple[dict[str, Any], Slots]:
    """What `MappoModule` takes for the decisions `rows`."""
    graph, slots = pack(seen, rows)
    candidates = seen.candidates[rows]
    arrays = {
        "node_secrets": gather(node_secrets, slots.nodes),
        "cluster_secrets": cluster_secrets[rows],
        "valued": np.arange(len(slots.nodes)),
        "candidates": candidates,
        "candidate_slots": np.flatnonzero(candidates),
        "level": seen.level[rows],
        "may_wait": seen.may_wait[rows],
    }
    inputs: dict[str, Any] = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
    return inputs | {"graph": as_tensors(graph, device)}, slots


class MappoModule(TorchRLModule):
    def setup(self) -> None:
        config = self.model_config
        packing = config.get("packing", False)
        self.scorer = build_scorer(config["encoder"], config.get("blend"), packing)
        self.is_taught = config.get("blend") is not None and config["rewards_the_penalty"]
        self.critic = build_critic(config["critic"], self.scorer, self.is_taught, packing)
        self.filter = SoftFilter(config["decision"], config["temperature"], config["steepness"])

    def forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        """RLlib's own switches every layer's mode twice, which takes a tenth of the sampling time."""
        return self._forward(batch)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        graph, candidates = batch["graph"], batch["candidates"]
        embedding = self.scorer.encoder(graph)
        actor: Any = self.scorer.actor
        outputs, effects, wait_gains = actor.assess(graph, embedding)
        by_slot = outputs.new_zeros(OUTPUTS, candidates.numel()).index_copy(
            1, batch["candidate_slots"], outputs.T
        )
        odds = self.filter(
            by_slot.view(OUTPUTS, *candidates.shape), candidates, batch["level"], batch["may_wait"]
        )
        node_value, team_value = self.critic(
            graph, embedding, batch["node_secrets"], batch["cluster_secrets"], batch["valued"]
        )
        return (
            ({"wait_gains": wait_gains} if self.is_taught else {})
            | {
                "effects": effects,  # [candidates, K]
                "scores": outputs[:, :-1],  # [candidates, 3]
                "node_odds": odds.node,
                "wait_odds": odds.wait,
                "node_value": node_value,  # [valued nodes, objectives]
                "team_value": team_value,  # [B, objectives]
            }
        )

"""The mean action of RLlib's stock PPO module, as a scorer that can be exported."""

import torch
from torch import Tensor, nn

from agmarl.decision.graph import Graph
from agmarl.models.actor import candidate_cluster
from agmarl.policies.learned import OUTPUTS

_LAYERS = ("encoder.actor_encoder.net.mlp.0", "encoder.actor_encoder.net.mlp.2", "pi.net.mlp.0")


class ReferenceScorer(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        layers = []
        for name in _LAYERS:
            outputs, inputs = weights[f"{name}.weight"].shape
            layer = nn.Linear(inputs, outputs)
            layer.load_state_dict({part: weights[f"{name}.{part}"] for part in ("weight", "bias")})
            layers += [layer, nn.ReLU()]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, graph: Graph) -> Tensor:
        chosen = graph.candidate_node
        present_and_candidate = torch.ones_like(graph.placement[:, :2])
        parts = [
            graph.node[chosen],
            graph.placement,
            graph.context[candidate_cluster(graph)],
            present_and_candidate,
        ]
        return self.layers(torch.cat(parts, dim=1))[:, :OUTPUTS].clamp(-1, 1)

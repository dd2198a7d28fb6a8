"""The actor that all agents share, and the whole network that a bundle holds."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from agmarl.decision.features import CONTEXT_FEATURES, NODE_FEATURES, PLACEMENT_FEATURES
from agmarl.decision.goal import CARRIES, SCORES
from agmarl.decision.graph import Graph

FIRST_OUTPUT = 0.05  # of the usual size, so that training starts near a uniform choice
_FIRST_WAIT_VOTE = -3.0


def node_cluster(graph: Graph) -> Tensor:
    """[M]: each node's decision."""
    return graph.zone_cluster[graph.rack_zone][graph.node_rack]


def candidate_cluster(graph: Graph) -> Tensor:
    """[candidates]: each candidate's decision."""
    return node_cluster(graph).index_select(0, graph.candidate_node)


class Assessment(NamedTuple):
    outputs: Tensor  # [candidates, 4]: FT, UTIL, COST and the vote for waiting
    effects: Tensor  # [candidates, K]: what training regresses, weighted by the goal
    wait_gains: Tensor | None  # [B, objectives], not weighted


class Actor(nn.Module):
    """Gives the three scores and the vote directly, with the goal as one more input."""

    carries: Tensor  # [objectives, K]

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("carries", torch.tensor(CARRIES), persistent=False)
        own = len(NODE_FEATURES) + len(PLACEMENT_FEATURES)
        self.first = nn.Linear(width + own, width)
        self.context = nn.Linear(len(CONTEXT_FEATURES), width, bias=False)
        self.second = nn.Linear(width, width)
        self.out = nn.Linear(width, len(SCORES) + 1)
        self.shortcut = nn.Linear(own, len(SCORES) + 1, bias=False)
        with torch.no_grad():
            self.out.weight *= FIRST_OUTPUT
            self.shortcut.weight.zero_()
            self.out.bias.zero_()[-1] = _FIRST_WAIT_VOTE

    def forward(self, graph: Graph, embedding: Tensor) -> Tensor:
        """[candidates, 4]: FT, UTIL, COST and the vote for waiting."""
        chosen = graph.candidate_node
        own = torch.cat([graph.node.index_select(0, chosen), graph.placement], dim=1)
        context = self.context(graph.context).index_select(0, candidate_cluster(graph))
        hidden = (self.first(torch.cat([embedding.index_select(0, chosen), own], dim=1)) + context).relu_()
        return self.out(self.second(hidden).relu_()) + self.shortcut(own)

    def assess(self, graph: Graph, embedding: Tensor) -> Assessment:
        outputs = self.forward(graph, embedding)
        return Assessment(outputs, outputs[:, :-1], None)


class Scorer(nn.Module):
    """Encoder and actor: all that a scheduler needs. It has no input that a real cluster would hide."""

    def __init__(self, encoder: nn.Module, width: int, actor: nn.Module | None = None) -> None:
        super().__init__()
        self.encoder, self.width = encoder, width
        self.actor = actor or Actor(width)

    def forward(self, graph: Graph) -> Tensor:
        return self.actor(graph, self.encoder(graph))

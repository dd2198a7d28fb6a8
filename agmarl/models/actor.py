"""The actor that all agents share, and the whole network that a bundle holds."""

import torch
from torch import Tensor, nn

from agmarl.decision.features import CONTEXT_FEATURES, NODE_FEATURES, PLACEMENT_FEATURES
from agmarl.decision.goal import SCORES
from agmarl.decision.graph import Graph

_FIRST_OUTPUT = 0.05  # of the usual size, so that training starts near a uniform choice
_FIRST_WAIT_VOTE = -3.0


def node_cluster(graph: Graph) -> Tensor:
    """[M]: each node's decision."""
    return graph.zone_cluster[graph.rack_zone][graph.node_rack]


class Actor(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        own = len(NODE_FEATURES) + len(PLACEMENT_FEATURES)
        self.first = nn.Linear(width + own, width)
        self.context = nn.Linear(len(CONTEXT_FEATURES), width, bias=False)
        self.second = nn.Linear(width, width)
        self.out = nn.Linear(width, len(SCORES) + 1)
        self.shortcut = nn.Linear(own, len(SCORES) + 1, bias=False)
        with torch.no_grad():
            self.out.weight *= _FIRST_OUTPUT
            self.shortcut.weight.zero_()
            self.out.bias.zero_()[-1] = _FIRST_WAIT_VOTE

    def forward(self, graph: Graph, embedding: Tensor) -> Tensor:
        """[candidates, 4]: FT, UTIL, COST and the vote for waiting."""
        chosen = graph.candidate_node
        own = torch.cat([graph.node.index_select(0, chosen), graph.placement], dim=1)
        context = self.context(graph.context).index_select(0, node_cluster(graph)[chosen])
        hidden = (self.first(torch.cat([embedding.index_select(0, chosen), own], dim=1)) + context).relu_()
        return self.out(self.second(hidden).relu_()) + self.shortcut(own)


class Scorer(nn.Module):
    """Encoder and actor: all that a scheduler needs. It has no input that a real cluster would hide."""

    def __init__(self, encoder: nn.Module, width: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.actor = Actor(width)

    def forward(self, graph: Graph) -> Tensor:
        return self.actor(graph, self.encoder(graph))

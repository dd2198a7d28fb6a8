"""The centralized critic, given what the simulator already knows of a node's value."""

from torch import Tensor

from agmarl.decision.features import NODE_FEATURES
from agmarl.decision.goal import DISRUPTION
from agmarl.decision.graph import Graph
from agmarl.decision.packing import ROOM_FEATURES
from agmarl.models.critic import Critic
from agmarl.models.standardizer import Standardizer
from agmarl.sim.secrets import CLUSTER_SECRETS, NODE_SECRETS, TYPICAL_PODS

# Centres and gains, as in `agmarl.models.standardizer`.
_TYPICAL = {
    "cpu_usage": (0.6, 1.7),
    "memory_usage": (0.55, 1.9),
    "slowdown": (0, 4),
    "low_for": (0, 8),
    "busy_for": (0.75, 1.4),
    "capacity": (1.4, 1.2),
    "price": (1.1, 1.1),
    "load": (1, 0.9),
    "load_ahead": (0.6, 1.1),
    "risk_ahead": (0.15, 2.2),
    "degraded_for": (0, 6),
    "glitches_ahead": (0.2, 0.27),
    "time_left": (1, 5),
    "pod_duration": (0.45, 1.6),
    "pod_size": (0.1, 5.5),
    "arrivals_ahead": (0.65, 4),
    "pending_size": (0.1, 2.5),
    "booting": (0, 6),
    "stopped": (0.4, 3.3),
    "cooling_down": (0.1, 3),
}
_RISK, _GLITCHES = (NODE_SECRETS.index(name) for name in ("risk_ahead", "glitches_ahead"))


class InformedCritic(Critic):
    """Its residents' expected disruptions are part of a node's value from the start, and it learns the rest.

    They are a small part of the value, and a critic that has to find them underrates them for most of a run.
    """

    def __init__(
        self,
        width: int,
        node_secrets: int,
        cluster_secrets: int,
        centralized: bool = True,
        knows_risk: bool = True,
    ) -> None:
        super().__init__(width, node_secrets, cluster_secrets, centralized)
        self.knows_risk = knows_risk and centralized
        self.standard_node = Standardizer(NODE_FEATURES)
        self.standard_node_secrets = Standardizer((NODE_SECRETS + ROOM_FEATURES)[:node_secrets], _TYPICAL)
        self.standard_cluster_secrets = Standardizer(CLUSTER_SECRETS, _TYPICAL)

    def forward(
        self, graph: Graph, embedding: Tensor, node_secrets: Tensor, cluster_secrets: Tensor, valued: Tensor
    ) -> tuple[Tensor, Tensor]:
        nodes, team = super().forward(
            graph._replace(node=self.standard_node(graph.node)),
            embedding,
            self.standard_node_secrets(node_secrets),
            self.standard_cluster_secrets(cluster_secrets),
            valued,
        )
        if self.knows_risk:
            nodes[:, DISRUPTION] -= (
                TYPICAL_PODS * (node_secrets[:, _RISK] + node_secrets[:, _GLITCHES])[valued]
            )
        return nodes, team

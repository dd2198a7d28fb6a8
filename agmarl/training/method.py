"""What an algorithm for the scheduler must offer. A new one is an `Algorithm`, settings and a YAML file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from threading import Event
from typing import TYPE_CHECKING, Any

from agmarl.cluster.choice import Policy
from agmarl.config import Count, Natural, NonNegative, Positive, Share
from agmarl.decision.goal import DISRUPTION
from agmarl.decision.packing import PACKING_FEATURES
from agmarl.decision.settings import DecisionSettings
from agmarl.envs.task import Task
from agmarl.errors import InputError
from agmarl.evaluation.loop import measure_all, play
from agmarl.policies.bundle import FEATURES
from agmarl.policies.learned import NetworkPolicy
from agmarl.policies.voters import NetworkVoter
from agmarl.sim.privileged import PRIVILEGED_CLUSTER, PRIVILEGED_NODE
from agmarl.training.plan import Algorithm, Measure, Plan
from agmarl.workloads.scenario import Split

if TYPE_CHECKING:
    from torch import Tensor, nn

_MANY_EPISODES = 8


@dataclass
class RunSpec(Plan):
    """The scheduler's plan, the scenario's data included."""

    measure = Measure("penalty", higher_is_better=False)

    task: Task
    encoder: dict[str, Any]
    critic: dict[str, Any]
    seed: int
    validates_on_risk: bool = False  # on expected faults, in place of those that happen

    @property
    def features(self) -> Mapping[str, Sequence[str]]:
        secrets = {"node_secrets": PRIVILEGED_NODE, "cluster_secrets": PRIVILEGED_CLUSTER}
        return FEATURES | {"packing": PACKING_FEATURES} | secrets

    def notes(self) -> list[str]:
        return self.task.scenario.notes()

    def start(self, settings: "AlgorithmSettings") -> Algorithm:
        return settings.start(self)

    def policy(
        self, settings: "AlgorithmSettings", weights: "dict[str, Tensor]", episodes: int = 0
    ) -> Policy:
        """These weights behind the hard filter. For many `episodes`, it pays to export them first."""
        from agmarl.models.tensors import as_network
        from agmarl.training.to_onnx import as_fast_network

        scorer, task = settings.scorer(self.encoder, weights).eval(), self.task
        is_long = episodes >= _MANY_EPISODES
        network = as_fast_network(scorer, settings.reads_packing) if is_long else as_network(scorer)
        policy = NetworkPolicy(network, settings.decision(task.decision), task.goal, settings.reads_packing)
        if task.retire:
            vote = as_network(settings.voter(self.encoder, weights).eval())
            policy.voter = NetworkVoter(vote, task.decision.stress, task.goal)
        return policy

    def validate(
        self, settings: Any, weights: "dict[str, Tensor]", episodes: int, task: Task | None = None
    ) -> dict[str, float]:
        return self.means(self.policy(settings, weights, episodes), episodes, task)

    def means(
        self, policy: Policy, episodes: int, task: Task | None = None, stop: Event | None = None
    ) -> dict[str, float]:
        """Of each metric, on the validation episodes."""
        task = task or self.task
        drawn = [task.scenario.episode(seed, Split.VALIDATION) for seed in range(episodes)]
        simulator = play(policy, drawn, charge_risk=self.validates_on_risk, stop=stop)
        means = {name: float(values.mean()) for name, values in measure_all(simulator, task.goal).items()}
        if self.validates_on_risk:  # the metric then counts only drains and evictions for memory
            charged = [each.penalty[DISRUPTION] / each.scales[DISRUPTION] for each in simulator.clusters]
            means["disruptions"] = float(sum(charged) / len(charged))
        return means


@dataclass(kw_only=True)
class AlgorithmSettings:
    """The `algorithm` group. Subclasses import torch and Ray only inside their methods."""

    env_runners: Natural  # 0 samples in the run's own process
    learners: Natural  # 0 learns in the run's own process
    gpus_per_learner: NonNegative
    threads: Count  # torch's, in each learner

    @property
    def reads_packing(self) -> bool:
        """Whether `scorer` takes the features for packing GPUs."""
        return False

    @property
    def can_retire(self) -> bool:
        """Whether it learns a `voter`."""
        return False

    def check(self, plan: RunSpec) -> None:
        """Raise InputError for whatever would fail later. Ray has not started yet."""
        plan.task.reward.check(plan.task.scenario, plan.task.goal, self.reads_packing)
        if plan.task.retire and not (self.can_retire and plan.task.reward.is_penalty):
            raise InputError("retire: needs algorithm=mappo and reward=stress, without wrappers or packing")

    def start(self, plan: RunSpec) -> Algorithm:
        raise NotImplementedError

    def scorer(self, encoder: dict[str, Any], weights: "dict[str, Tensor]") -> "nn.Module":
        """The trained network as a module from a Graph to [candidates, 4]."""
        raise NotImplementedError

    def voter(self, encoder: dict[str, Any], weights: "dict[str, Tensor]") -> "nn.Module":
        """The trained vote on retiring, as a module from a ballot's Graph to [candidates, 1]."""
        raise NotImplementedError

    def decision(self, configured: DecisionSettings) -> DecisionSettings:
        """The filter that belongs behind `scorer`."""
        return configured


@dataclass(kw_only=True)
class LoopSettings(AlgorithmSettings):
    """The keys that all algorithms have which play the simulator on the loop of `agmarl.marl`."""

    clusters: Count
    steps: Count
    minibatch: Count
    learning_rate: Positive
    final_learning_rate: Share
    max_gradient: Positive
    value_lambda: Share
    hosting_pay: NonNegative
    charge_risk: bool
    blanking: Share

    def varied(self, task: Task) -> Task:
        """The task as training plays it."""
        return replace(task, charge_risk=self.charge_risk, blanking=self.blanking)

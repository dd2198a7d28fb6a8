import numpy as np
import pytest

from agmarl.cluster.choice import Choice
from agmarl.decision.goal import Goal
from agmarl.evaluation import tuned
from agmarl.evaluation.loop import measure_all, play
from agmarl.policies.kube import BinPack, DominantResourceFairness, KubeScheduler
from agmarl.policies.linear import LINEAR_FEATURES, LinearPolicy
from agmarl.policies.profile import BIN_PACK, KUBE_DEFAULT
from agmarl.policies.voters import LINEAR_VOTE
from agmarl.sim.simulator import Simulator
from agmarl.workloads.scenario import Split
from tests.support import SHORT, FirstFit, scenario

WEIGHTS = np.random.default_rng(0).normal(size=(3, len(LINEAR_FEATURES) + len(LINEAR_VOTE)))
POLICIES = {
    "profiles": lambda: KubeScheduler([KUBE_DEFAULT, BIN_PACK, KUBE_DEFAULT]),
    "drf": DominantResourceFairness,
    "linear": lambda: LinearPolicy(WEIGHTS[:, : len(LINEAR_FEATURES)]),
    "all tied": lambda: LinearPolicy(np.zeros(len(LINEAR_FEATURES))),
    "voting": lambda: tuned.policy(WEIGHTS, retire=True),
}


def outcomes(policy, episodes, watch=None):
    return {name: each.tolist() for name, each in measure_all(play(policy, episodes, watch), Goal()).items()}


@pytest.mark.parametrize("kind", ["cluster-autoscaler", "karpenter"])
@pytest.mark.parametrize("name", POLICIES)
def test_a_routine_decides_as_its_policy_does_in_python(name, kind, monkeypatch):
    given = scenario(*SHORT[1:], "scenario.hours=12", f"scenario.autoscaler.kind={kind}")
    episodes, policy = [given.episode(seed, Split.TRAIN) for seed in range(3)], POLICIES[name]()
    steps, step = [], Simulator.step
    monkeypatch.setattr(Simulator, "step", lambda *arguments: steps.append(step(*arguments)))
    watched, one_by_one = outcomes(policy, episodes, lambda simulator, choice: None), len(steps)
    assert outcomes(policy, episodes) == watched
    assert len(steps) - one_by_one < one_by_one / 2


class Overruled(BinPack):
    def choose(self, view):
        return Choice(view.pod.feasible.argmax(axis=1))


def test_a_subclass_keeps_its_own_choice():
    episodes = [scenario(*SHORT).episode(0, Split.TRAIN)]
    assert outcomes(Overruled(), episodes) == outcomes(FirstFit(), episodes) != outcomes(BinPack(), episodes)

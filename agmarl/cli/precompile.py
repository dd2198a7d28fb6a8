"""`python -m agmarl.cli.precompile` fills the cache of compiled code, so that the first command need not."""

import numpy as np

from agmarl.allocation import allocate
from agmarl.composition import ConfigSource
from agmarl.decision.goal import Goal
from agmarl.envs.batched import BatchedClusters
from agmarl.envs.task import Task
from agmarl.evaluation.experiment import load_scenario
from agmarl.evaluation.loop import measure_all, play
from agmarl.policies.linear import LINEAR_FEATURES, LinearPolicy
from agmarl.policies.registry import load_policy
from agmarl.workloads.scenario import Split


def main() -> None:
    scenario = load_scenario(ConfigSource("evaluate", ["scenario.hours=0.25"]).compose()["scenario"])
    for name in ("kube-default", "fgd", "default"):
        measure_all(play(load_policy(name), [scenario.episode(0, Split.TRAIN)]), Goal())
    play(LinearPolicy(np.zeros(len(LINEAR_FEATURES))), [scenario.episode(0, Split.TRAIN)])
    BatchedClusters(Task(scenario), [(0,)], staggered=True)
    nodes = [{"node": name, "cpu": 5, "ram": 8} for name in "ab"]
    allocate(nodes, [{"pod": f"p{n}", "cpu": 2 + n % 3, "ram": 1} for n in range(6)], method="genetic")


if __name__ == "__main__":
    main()

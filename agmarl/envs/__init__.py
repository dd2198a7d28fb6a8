"""Learning environments on the simulator."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agmarl.envs.parallel import SchedulingEnv


def parallel_env(*overrides: str) -> "SchedulingEnv":
    """The PettingZoo environment for these overrides of `agmarl train`."""
    from agmarl.composition import Recipe
    from agmarl.config import instantiate, parse
    from agmarl.decision.goal import Goal
    from agmarl.decision.settings import DecisionSettings
    from agmarl.envs.arena import Task
    from agmarl.envs.parallel import SchedulingEnv

    config = Recipe("train", overrides).compose()
    goal, decision = (
        parse(Goal, config["goal"], "goal"),
        parse(DecisionSettings, config["decision"], "decision"),
    )
    scenario, reward = (instantiate(config[group], group) for group in ("scenario", "reward"))
    return SchedulingEnv(Task(scenario, goal, decision, reward))

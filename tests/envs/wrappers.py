"""Wrappers as a user would write them."""

from pettingzoo.utils import BaseParallelWrapper


class Bonus(BaseParallelWrapper):
    def __init__(self, env, amount):
        super().__init__(env)
        self.amount = amount

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        doubled = {agent: 2 * observation for agent, observation in observations.items()}
        return doubled, {agent: reward + self.amount for agent, reward in rewards.items()}, *rest

"""The EnvRunner: a batch of clusters on one Ray worker."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.checkpoints import Checkpointable

from agmarl.envs.arena import Arena
from agmarl.envs.wrapped import WrappedArena
from agmarl.training.mappo.rollout import Sampler
from agmarl.training.memory import keep_freed_memory


class ClusterRunner(EnvRunner, Checkpointable):
    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        if self.worker_index:
            torch.set_num_threads(1)
            keep_freed_memory()
        self.sampler: Sampler | None = None
        self.make_module()

    def make_env(self, iteration: int = 0) -> None:
        """The seeds include the iteration, so that a restarted runner goes on with new episodes."""
        plan, settings = self.config.plan, self.config.settings
        own = range(max(self.worker_index or 0, 1) - 1, settings.clusters, max(settings.env_runners, 1))
        seeds, task = [(plan.seed, iteration, b) for b in own], settings.varied(plan.task)
        arena: Arena | WrappedArena
        if settings.through_pettingzoo:
            arena = WrappedArena(task, seeds, settings.wrappers)
        else:
            arena = Arena(task, seeds, staggered=True)
        self.sampler = Sampler(arena, settings, np.random.default_rng([plan.seed, iteration, own[0], 2]))

    def make_module(self) -> None:
        self.module = self.config.get_default_rl_module_spec().build().eval()

    def sample(self, *, weights: Any = None, iteration: int = 0, **kwargs: Any) -> dict[str, np.ndarray]:
        """The weights come with each request, so that a runner can never sample with old ones."""
        if weights is not None:
            self.module.set_state(weights)
        if self.sampler is None:
            self.make_env(iteration)
        assert self.sampler is not None
        return self.sampler.collect(self.module)

    def get_spaces(self) -> dict[str, Any]:
        spaces = self.config.observation_space, self.config.action_space
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    def assert_healthy(self) -> None:
        assert self.module is not None

    def get_metrics(self) -> dict[str, Any]:
        return self.metrics.reduce()

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        return {COMPONENT_RL_MODULE: {DEFAULT_MODULE_ID: self.module.get_state()}}

    def set_state(self, state: dict[str, Any]) -> None:
        if isinstance(weights := state.get(COMPONENT_RL_MODULE), dict):
            self.module.set_state(weights.get(DEFAULT_MODULE_ID, weights))

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {"config": self.config}

    def stop(self) -> None:
        self.sampler = None

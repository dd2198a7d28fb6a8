"""The RLlib Learner, which steps through packed minibatches."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

from agmarl.training.mappo.objective import mappo_loss, minibatch, policy_advantages
from agmarl.training.memory import keep_freed_memory


class MappoLearner(TorchLearner):
    def build(self) -> None:
        torch.set_num_threads(self.config.settings.threads)
        keep_freed_memory()
        super().build()

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = list(self.module[module_id].parameters())
        self.register_optimizer(
            module_id=module_id, optimizer=torch.optim.Adam(parameters, fused=True), params=parameters
        )

    def postprocess_gradients(self, gradients_dict: dict[Any, Tensor]) -> dict[Any, Tensor]:
        torch.nn.utils.clip_grad_norm_(
            self.module[DEFAULT_MODULE_ID].parameters(), self.config.settings.max_gradient
        )
        return gradients_dict

    def update(
        self, *, training_data: Any, learning_rate: float, minibatches: int, iteration: int, **kwargs: Any
    ) -> dict[str, float]:
        """RLlib's own loop slices padded rows. This one packs only running nodes into each minibatch."""
        settings, columns = self.config.settings, dict(training_data.batch[DEFAULT_MODULE_ID])
        columns |= policy_advantages(columns)
        for group in self.get_optimizer().param_groups:
            group["lr"] = learning_rate
        rng = np.random.default_rng([self.config.plan.seed, iteration, 3])
        for _ in range(settings.epochs):
            self._statistics: defaultdict[str, list[Tensor]] = defaultdict(list)
            for rows in np.array_split(rng.permutation(len(columns["winner"])), minibatches):
                batch = minibatch(columns, rows, rng, settings.value_share, self.device)
                self._update({DEFAULT_MODULE_ID: batch})
        return {name: torch.stack(values).mean().item() for name, values in self._statistics.items()}

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: dict[str, Any], fwd_out: dict[str, Tensor]
    ) -> Tensor:
        loss, measured = mappo_loss(self.config.settings, self.module[module_id].unwrapped(), batch, fwd_out)
        for name, value in measured.items():
            self._statistics[name].append(value)
        return loss

"""The Learner: per-agent clipped ratios, scores that predict effects, and the centralized values."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

from agmarl.cluster.choice import WAIT
from agmarl.decision.graph import gather
from agmarl.decision.observation import Observation
from agmarl.training.mappo.losses import clipped_gain, effect_error, own_action_log_odds
from agmarl.training.mappo.module import module_inputs
from agmarl.training.memory import keep_freed_memory


def policy_advantages(
    columns: Mapping[str, np.ndarray], scale: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each agent's advantage [rows, N] and the team's [rows], over the spread of the winners'.

    Taking a pod has an effect that is the same on every node, and only adds noise. The scores predict it,
    as their mean under the policy times `scale`, so it is taken out.
    """
    winner, placed = columns["winner"], columns["winner"] != WAIT
    advantage, odds = columns["node_advantage"].sum(axis=2), np.exp(columns["log_odds"][:, :-1])
    if scale is not None:
        surprise = -odds
        surprise[placed, winner[placed]] += 1
        common = scale * (odds * columns["scores"].sum(axis=2)).sum(axis=1) / odds.sum(axis=1).clip(1e-6)
        advantage = advantage - surprise * common[:, None]
    team = columns["team_advantage"] - columns["team_advantage"].mean()
    spread = (advantage[np.arange(len(winner)), winner] * placed + team).std() + 1e-6
    return advantage / spread, team / spread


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
        """RLlib's own loop slices padded rows. This one packs each minibatch into a graph of running nodes."""
        settings, columns = self.config.settings, dict(training_data.batch[DEFAULT_MODULE_ID])
        scale = settings.score_scale if settings.score_loss and "score_targets" not in columns else None
        columns["advantage"], columns["team_advantage"] = policy_advantages(columns, scale)
        for group in self.get_optimizer().param_groups:
            group["lr"] = learning_rate
        rng = np.random.default_rng([self.config.plan.seed, iteration, 3])
        for _ in range(settings.epochs):
            self._statistics: defaultdict[str, list[Tensor]] = defaultdict(list)
            for rows in np.array_split(rng.permutation(len(columns["winner"])), minibatches):
                self._update({DEFAULT_MODULE_ID: self._minibatch(columns, rows)})
        return {name: torch.stack(values).mean().item() for name, values in self._statistics.items()}

    def _minibatch(self, columns: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, Any]:
        seen = Observation(*(columns[name] for name in Observation._fields))
        inputs, slots = module_inputs(
            seen, columns["node_secrets"], columns["cluster_secrets"], rows, self.device
        )
        decision, slot = np.divmod(slots.candidates, seen.present.shape[1])
        arrays = {
            "won": columns["winner"][decision] == slot,
            "drawn": columns["winner"][rows] % columns["log_odds"].shape[1],
            "node_return": gather(columns["node_return"], slots.nodes),
            **{name: columns[name][rows] for name in ("log_odds", "team_advantage", "team_return")},
            **{
                name: gather(columns[name], slots.candidates)
                for name in ("advantage", "node_advantage", "score_targets")
                if name in columns
            },
        }
        return inputs | {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: dict[str, Any], fwd_out: dict[str, Tensor]
    ) -> Tensor:
        settings, won, decisions = self.config.settings, batch["won"], len(batch["drawn"])
        new, old = fwd_out["log_odds"], batch["log_odds"]
        new_win, old_win = (odds[:, :-1].flatten()[batch["candidate_slots"]] for odds in (new, old))
        agent_ratio = own_action_log_odds(new_win, won) - own_action_log_odds(old_win, won)
        team_ratio = (new - old).gather(1, batch["drawn"][:, None])[:, 0]
        gain = clipped_gain(agent_ratio, batch["advantage"], settings.clip).sum()
        gain = gain + clipped_gain(team_ratio, batch["team_advantage"], settings.clip).sum()
        entropy = -(new.clamp(min=-30).exp() * new.clamp(min=-30)).sum()

        if "score_targets" in batch:
            score_error = (fwd_out["scores"] - batch["score_targets"]).square().sum()
        else:
            surprise = won.float() - old_win.exp()
            score_error = effect_error(
                fwd_out["scores"], surprise, batch["node_advantage"], settings.score_scale
            )
        node_miss = fwd_out["node_value"] - batch["node_return"]
        node_error = node_miss.square().sum()
        team_error = (fwd_out["team_value"] - batch["team_return"]).square().sum()

        loss = (
            -gain
            - settings.entropy * entropy
            + settings.score_loss * score_error
            + settings.node_value_loss * node_error
            + settings.team_value_loss * team_error
        ) / decisions
        with torch.no_grad():
            measured = {
                "loss": loss.detach(),
                "kl": (old.clamp(min=-30).exp() * (old - new)).sum() / decisions,
                "entropy": entropy / decisions,
                "clip_fraction": (team_ratio.exp().sub(1).abs() > settings.clip).float().mean(),
                "explained_variance": 1
                - node_miss.sum(1).var(correction=0) / (batch["node_return"].sum(1).var(correction=0) + 1e-8),
            }
        for name, value in measured.items():
            self._statistics[name].append(value)
        return loss

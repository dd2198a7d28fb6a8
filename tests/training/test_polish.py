"""The evolution strategy that ends a run."""

import numpy as np
import pytest
import torch

from agmarl.composition import ConfigSource
from agmarl.decision.features import NODE_FEATURES
from agmarl.decision.graph import pack
from agmarl.envs.batched import BatchedClusters
from agmarl.errors import InputError
from agmarl.evaluation.charts import learning_curves
from agmarl.evaluation.loop import measure_all, play
from agmarl.models.tensors import as_network
from agmarl.policies.learned import NetworkPolicy
from agmarl.training.config import train_config
from agmarl.training.mappo.polish import Shifted, polish
from agmarl.training.warm_start import SHORTCUT
from agmarl.workloads.scenario import Split
from tests.support import SHORT, gpu_trace


def untrained(overrides, name=None):
    config = train_config(ConfigSource("train", overrides, None, name))
    settings = config.algorithm_settings()
    torch.manual_seed(0)
    scorer = settings.untrained_scorer(config.encoder)
    return settings, config.plan(), {f"scorer.{key}": each for key, each in scorer.state_dict().items()}


def test_a_trial_scores_as_the_changed_weights_would():
    settings, plan, weights = untrained([*SHORT, "goal.cost=4", "goal.disruption=0.5"])
    seen = BatchedClusters(plan.task, [(0,), (1,)], staggered=True).observation.seen
    shifts = np.random.default_rng(0).standard_normal((2, weights[SHORTCUT].shape[1]), np.float32)
    tried = Shifted(settings.scorer(plan.encoder, weights), shifts, plan.task.goal.weights)(pack(seen)[0])
    changed = [
        as_network(
            settings.scorer(plan.encoder, weights | {SHORTCUT: weights[SHORTCUT] + torch.tensor(shift)})
        )(pack(seen, np.array([b]))[0])
        for b, shift in enumerate(shifts)
    ]
    np.testing.assert_allclose(tried, np.concatenate(changed), atol=1e-3)


@pytest.mark.parametrize("metric", ["gpu_allocation", "penalty"])
def test_it_improves_its_metric_and_leaves_idle_features_alone(tmp_path, metric):
    settings, plan, weights = untrained(
        [*gpu_trace(tmp_path), f"algorithm.polish_metric={metric}"], "train_gpu"
    )
    task = plan.task

    def measured():
        policy = NetworkPolicy(
            as_network(settings.scorer(plan.encoder, weights)), task.decision, task.goal, True
        )
        episodes = [task.scenario.episode(seed, Split.VALIDATION) for seed in range(32)]
        return measure_all(play(policy, episodes), task.goal)[metric].mean()

    before = measured()
    for number in range(15):
        weights, _ = polish(settings, plan, weights, number, 0.0)
    assert measured() > before + 2 if metric == "gpu_allocation" else measured() < before
    assert weights[SHORTCUT].any() and not weights[SHORTCUT][:, NODE_FEATURES.index("restarts")].any()


def test_opposite_changes_share_a_training_episode(tmp_path, monkeypatch):
    settings, plan, weights = untrained(gpu_trace(tmp_path), "train_gpu")
    kind, splits, played = type(plan.task.scenario), set(), []
    draw = kind.episode
    monkeypatch.setattr(kind, "episode", lambda own, seed, split: splits.add(split) or draw(own, seed, split))

    def spy(policy, episodes, **options):
        played.extend(map(id, episodes))
        return play(policy, episodes, **options)

    monkeypatch.setattr("agmarl.training.mappo.polish.play", spy)
    polish(settings, plan, weights, 0, 0.0)
    assert splits == {Split.TRAIN}
    assert played[:12] == played[12:] and len(set(played)) == 12


def test_the_last_step_is_a_fifth_of_the_first(tmp_path):
    settings, plan, weights = untrained(gpu_trace(tmp_path), "train_gpu")
    first, last = (polish(settings, plan, weights, 0, at)[0][SHORTCUT] - weights[SHORTCUT] for at in (0, 1))
    assert first.any()
    np.testing.assert_allclose(last, first / 5, atol=1e-7)


def test_disruptions_count_the_faults_that_happen():
    def counted(charge_risk):
        overrides = ["scenario=churn", *SHORT, "algorithm.polish_metric=disruptions"]
        return polish(*untrained([*overrides, f"algorithm.charge_risk={charge_risk}"]), 0, 0.0)[1]

    assert counted(True) == counted(False)


def test_the_report_draws_its_metric():
    flat, rising = ([{"decisions": n, "polish_cost": n * slope} for n in (1, 2)] for slope in (0, 1))
    assert learning_curves(flat) != learning_curves(rising)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (["algorithm.polish_metric=speed"], "`polish_metric` must be one of penalty, "),
        (["algorithm.polish_after=0", "algorithm.wrappers=[{a:1}]"], "`polish_after` needs no wrappers"),
    ],
)
def test_bad_settings_are_refused(overrides, reason):
    with pytest.raises(InputError, match=reason):
        train_config(ConfigSource("train", overrides)).algorithm_settings()

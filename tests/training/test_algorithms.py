"""The algorithms on a real Ray instance."""

from contextlib import closing

import numpy as np
import pytest
import torch

from agmarl.composition import ConfigSource
from agmarl.decision.graph import pack
from agmarl.envs.batched import BatchedClusters
from agmarl.envs.parallel import agent_rows
from agmarl.evaluation.loop import measure_all, play
from agmarl.models.tensors import as_network
from agmarl.policies.registry import load_policy
from agmarl.runs.folder import Checkpoint
from agmarl.training.checkpoints import first_weights
from agmarl.training.config import train_config
from agmarl.training.trainer import Trainer
from agmarl.training.warm_start import SHORTCUT
from agmarl.workloads.scenario import Split
from tests.support import SHORT, gpu_trace
from tests.training.test_released import RUN as RELEASED

pytestmark = pytest.mark.usefixtures("cluster")

SMALL = ("algorithm.clusters=4", "algorithm.steps=16", "algorithm.minibatch=32")


def configured(*overrides):
    return train_config(ConfigSource("train", [*SHORT, "algorithm.env_runners=0", *overrides]))


def trainer(*overrides, resumed=None):
    config = configured(*overrides)
    return closing(Trainer(config.algorithm_settings(), config.plan(), 1000, resumed))


def trained(*overrides, steps=2):
    with trainer(*overrides) as one:
        rows = [one.step() for _ in range(steps)]
        return one.checkpoint(), rows


def same(one, other):
    return all(np.array_equal(one[name], other[name]) for name in one)


def test_the_same_seed_gives_the_same_weights():
    one, again, other = (trained(*SMALL, f"seed={seed}")[0].weights for seed in (1, 1, 2))
    assert same(one, again) and not same(one, other)


def test_after_a_resume_every_worker_samples_with_the_saved_weights(tmp_path):
    trained(*SMALL)[0].save(tmp_path / "saved")
    saved = Checkpoint.load(tmp_path / "saved")
    with trainer(*SMALL, "algorithm.env_runners=2", "seed=5", resumed=saved) as resumed:
        moments = (
            each["optimizers"]["default_optimizer"][0] for each in (saved.state, resumed.checkpoint().state)
        )
        assert same(*moments)
        assert resumed.step()["iteration"] == 3
        runners = resumed.method.algorithm.env_runner_group
        on_workers = runners.foreach_env_runner(
            lambda runner: runner.module.get_state(), local_env_runner=False
        )
    assert [same(saved.weights, weights) for weights in on_workers] == [True, True]


def test_training_through_a_users_wrapper_sees_its_rewards():
    wrapper = "algorithm.wrappers=[{_target_:tests.envs.wrappers.Bonus,amount:100.0}]"
    plain, wrapped = (trained(*SMALL, way, steps=1)[1][0] for way in ("algorithm.env=pettingzoo", wrapper))
    assert plain["return_cost"] <= 0 < 1000 < wrapped["return_cost"]


def test_the_papers_reward_pulls_the_scores_to_its_metrics():
    rows = trained(*SMALL, "reward=paper", "encoder=local", "critic=local", steps=12)[1]
    assert rows[-1]["return_throughput"] > rows[0]["return_throughput"] + 2
    assert rows[-1]["return_cost"] == 0


def test_maddpg_learns_the_papers_metrics_from_the_reward_alone():
    paper = "algorithm=maddpg", "reward=paper", "encoder=complete"
    config = configured(*paper, "algorithm.clusters=16", "algorithm.steps=16", "algorithm.minibatch=32")
    with closing(Trainer(config.algorithm_settings(), config.plan(), 6000)) as one:
        while not one.finished:
            one.step()
        checkpoint = one.checkpoint()
    scorer = config.algorithm_settings().scorer(config.encoder, checkpoint.weights)
    now = BatchedClusters(config.plan().task, [(n,) for n in range(16)], staggered=True).observation
    graph, slots = pack(now.seen)
    outputs, targets = as_network(scorer)(graph), now.score_targets.reshape(-1, 3)[slots.candidates]
    assert np.square(outputs[:, :3] - targets).mean() < np.square(0.5 - targets).mean() / 2  # as untrained
    assert (outputs[:, 3] < 0).all()  # it never waits


def test_validation_on_expected_faults_counts_a_risk_that_never_strikes():
    rates = ("spot_reclaims", "rack_outages", "zone_outages", "degradations", "memory_spikes")
    calm = [*(f"scenario.faults.{rate}=0" for rate in rates), "scenario.autoscaler.enabled=false"]
    found = {}
    for faults in ("real", "expected"):
        with trainer(*SMALL, *calm, "scenario.faults.node_losses=1e-5", f"validation_faults={faults}") as one:
            found[faults] = one.validate(2)["validation_disruptions"]
    assert found["real"] == 0 < found["expected"] < 0.01


def test_the_packing_reward_teaches_to_leave_less_unused(tmp_path):
    overrides = [*gpu_trace(tmp_path), "algorithm.env_runners=0", "algorithm.clusters=16", "decisions=20000"]
    config = train_config(ConfigSource("train", overrides, None, "train_gpu"))
    with closing(Trainer(config.algorithm_settings(), config.plan(), config.decisions)) as one:
        untrained = one.validate(32)["validation_gpu_allocation"]
        while not one.finished:
            one.step()
        learned = one.validate(32)["validation_gpu_allocation"]
    episodes = [config.plan().task.scenario.episode(seed, Split.VALIDATION) for seed in range(32)]
    best_fit = measure_all(play(load_policy("best-fit"), episodes), config.goal)["gpu_allocation"].mean()
    assert learned > max(untrained, best_fit) + 2


def test_the_polish_follows_a_whole_run_and_resumes_exactly(tmp_path):
    def played(decisions, resumed=None, steps=None):
        overrides = [*gpu_trace(tmp_path), *SMALL, "algorithm.env_runners=0", "algorithm.polish_after=128"]
        config, rows = train_config(ConfigSource("train", overrides, None, "train_gpu")), []
        with closing(Trainer(config.algorithm_settings(), config.plan(), decisions, resumed)) as one:
            while not one.finished and len(rows) != steps:
                rows.append(one.step())
            return one.checkpoint(), rows

    plain, (whole, rows) = played(128)[0], played(8000)
    assert ["polish_gpu_allocation" in row for row in rows[:4]] == [False, False, True, True]
    assert [name for name in plain.weights if not plain.weights[name].equal(whole.weights[name])] == [
        SHORTCUT
    ]
    assert same(whole.weights, played(8000, played(8000, steps=3)[0])[0].weights)


def test_the_reference_trains_and_its_scorer_is_its_policy():
    overrides = ("algorithm=rllib_reference", "algorithm.batch=64", "algorithm.minibatch=32")
    with trainer(*overrides) as reference:
        before = reference.method.get_weights()
        assert reference.step()["decisions"] == 64
        weights, module = reference.method.get_weights(), reference.method.algorithm.get_module("node")
        assert reference.validate(1)["validation_penalty"] > 0
    assert not same(before, weights)
    config = configured(*overrides)
    seen = BatchedClusters(config.plan().task, [(0,)]).observation.seen
    own = module.forward_inference({"obs": torch.from_numpy(agent_rows(seen)[seen.candidates])})
    exported = as_network(config.algorithm_settings().scorer({}, weights))(pack(seen)[0])
    np.testing.assert_allclose(exported, own["action_dist_inputs"][:, :4].clamp(-1, 1).detach(), atol=1e-5)


def test_a_run_of_the_first_release_resumes_and_starts_a_new_one():
    saved = Checkpoint.load(RELEASED.find_checkpoint("last"))
    config = train_config(
        ConfigSource("train", [f"resume={RELEASED.path}", "decisions=1000", "critic=centralized"])
    )
    with closing(Trainer(config.algorithm_settings(), config.plan(), config.decisions, saved)) as resumed:
        assert same(saved.weights, resumed.checkpoint().weights)
        assert resumed.step()["decisions"] == 704
    with trainer(*SMALL, "encoder.width=4") as new:
        new.start_from(first_weights(configured("encoder.width=4", f"init_from={RELEASED.path}")))
        taken = {name: each for name, each in saved.weights.items() if name.startswith("scorer.encoder")}
        assert same(taken, new.checkpoint().weights)
        assert new.step()["decisions"] == 64

"""Runs that start from the shipped policy."""

import json

import numpy as np
import pytest
import torch

from agmarl.cli.main import main
from agmarl.composition import ConfigSource
from agmarl.evaluation import tuned
from agmarl.evaluation.advice import better_choice
from agmarl.evaluation.loop import play
from agmarl.models.tensors import as_network
from agmarl.policies.bundle import load_bundle
from agmarl.policies.learned import OnnxNetwork
from agmarl.policies.linear import LINEAR_FEATURES, LinearPolicy
from agmarl.runs.folder import Checkpoint, Progress, RunFolder
from agmarl.training.checkpoints import first_weights
from agmarl.training.config import train_config, train_configs
from agmarl.training.record import Run
from agmarl.training.run import finish
from agmarl.training.start import choose_start
from agmarl.training.to_onnx import random_graph
from agmarl.training.warm_start import SHORTCUT, with_rule
from agmarl.workloads.scenario import Split
from tests.support import SHORT


def configured(*overrides):
    return train_config(ConfigSource("train", [*SHORT, "validation_episodes=2", *overrides]))


def untrained(config):
    return {name: torch.zeros_like(each) for name, each in first_weights(config).items()}


def test_a_default_run_starts_as_the_shipped_bundle():
    config, graph = configured(), random_graph(2, 30)
    weights = first_weights(config)
    scorer = config.algorithm_settings().scorer(config.encoder, weights).eval()
    assert np.allclose(as_network(scorer)(graph), OnnxNetwork(load_bundle("default"))(graph), atol=1e-3)
    votes = first_weights(configured("retire=true")).keys() - weights.keys()
    assert votes and all(name.startswith("vote.") for name in votes)


@pytest.mark.parametrize(
    "override", ["warm_start=false", "encoder=local", "critic=local", "reward=paper", "algorithm=ppo"]
)
def test_other_networks_start_at_random_and_their_stored_config_says_so(override):
    config = configured(override)
    assert first_weights(config) is None
    assert config.stored()["warm_start"] is False


@pytest.mark.parametrize(
    ("other", "warm"),
    [("encoder=local", [False, False]), ("seed=1", [True, True]), ("warm_start=false", [True, False])],
)
def test_runs_side_by_side_start_alike_unless_the_start_is_what_differs(other, warm):
    configs = train_configs({"a": ConfigSource("train"), "b": ConfigSource("train", [other])}).values()
    assert [each.warm_start for each in configs] == warm
    assert [each.decisions for each in configs] == [100_000 if each else 600_000 for each in warm]


@pytest.mark.parametrize(("penalty", "best"), [(1e6, "000000"), (1e-6, "000003")])
def test_the_start_is_the_best_checkpoint_unless_training_beat_it(tmp_path, penalty, best, capsys):
    config = configured("baselines=[]")
    (run := Run(config, config.plan(), RunFolder(tmp_path))).begin()
    choose_start(run)
    run.save(Checkpoint(Progress(3, 100, 1.0, penalty), untrained(config), {}))
    assert run.folder.find_checkpoint("best").name == best
    assert run.folder.progress().iteration == 3
    assert main(["export", str(tmp_path), "--to", str(tmp_path / "exported")]) == 0
    assert ("best checkpoint is its start" in capsys.readouterr().err) == (best == "000000")


def test_an_actor_that_holds_a_rule_alone_chooses_as_the_rule_does():
    config, rule = configured("goal=cheap"), np.random.default_rng(0).normal(size=len(LINEAR_FEATURES))
    plan, weights = config.plan(), with_rule(first_weights(config), rule, alone=True)
    network, agreed = plan.policy(config.algorithm_settings(), weights), []

    def watch(simulator, choice):
        agreed.append(network.choose(simulator.view).node[0] == choice.node[0])

    play(LinearPolicy(rule), [plan.task.scenario.episode(0, Split.TRAIN)], watch)
    assert len(agreed) > 100 and np.mean(agreed) > 0.99  # float32 may break a near tie otherwise


def test_a_run_starts_no_worse_than_tuned_or_the_shipped_policy(tmp_path, monkeypatch):
    config = configured("baselines=[tuned]", "tuned_decisions=5000", "decisions=100")
    plan, settings, shipped = config.plan(), config.algorithm_settings(), first_weights(config)
    fit = tuned.fit(plan.task.scenario, config.goal, config.tuned_budget)
    rule = tuned.policy(tuned.trimmed(fit, plan.task.scenario))
    spoiled = shipped | {SHORTCUT: -100 * shipped[SHORTCUT]}
    assert plan.validate(settings, spoiled, 2)["penalty"] > 1.05 * plan.means(rule, 2)["penalty"]
    for name, weights in (("shipped", shipped), ("spoiled", spoiled)):
        monkeypatch.setattr("agmarl.training.start.shipped_weights", lambda retire, each=weights: each)
        (run := Run(config, plan, RunFolder(tmp_path / name))).begin()
        choose_start(run)
        found = plan.validate(settings, run.segment().start.weights, 2)["penalty"]
        assert found == pytest.approx(run.folder.progress().validation_penalty, rel=1e-3)
        assert found <= 1.001 * plan.validate(settings, weights, 2)["penalty"]
        assert found <= 1.001 * plan.means(rule, 2)["penalty"]


def test_a_cluster_that_leaves_no_choice_starts_from_the_shipped_policy(tmp_path, capsys):
    (tmp_path / "nodes.csv").write_text("node,cpu,ram\na,8,32\n")
    (tmp_path / "pods.csv").write_text("pod,cpu,ram,arrival,duration\np,1,1,0,600\nq,1,1,60,600\n")
    files = f"scenario.files=[{tmp_path}/nodes.csv,{tmp_path}/pods.csv]"
    brief = (
        "scenario.spare=0",
        "baselines=[tuned]",
        "tuned_decisions=1",
        "decisions=1",
        "validation_episodes=1",
    )
    config = train_config(ConfigSource("train", ["scenario=snapshot", files, *brief]))
    (run := Run(config, config.plan(), RunFolder(tmp_path / "run"))).begin()
    choose_start(run)
    assert "Starting from the shipped policy\n" in capsys.readouterr().err


def test_a_weight_that_the_fit_could_not_judge_stays_out_of_the_start():
    kept = tuned.trimmed(np.ones(len(LINEAR_FEATURES)), configured().plan().task.scenario)
    by_name = dict(zip(LINEAR_FEATURES, kept, strict=True))
    assert [by_name[name] for name in ("load_after", "spot", "has_gpu", "device_left")] == [1, 1, 0, 0]


def test_a_long_validation_gives_what_torch_gives():
    config = configured("scenario.hours=1")
    plan, settings, weights = config.plan(), config.algorithm_settings(), first_weights(config)
    in_torch = plan.means(plan.policy(settings, weights), 8)
    assert plan.validate(settings, weights, 8) == pytest.approx(in_torch, rel=0.01)


def test_a_run_trains_under_searched_settings_and_its_bundles_carry_the_best(tmp_path, capsys):
    brief = "tuned_decisions=1", "decisions=100", "scenario.test_episodes=5", "baselines=[best-stock,tuned]"
    config = configured(*brief, "wandb.mode=disabled", "goal=cheap")
    (run := Run(config, config.plan(), RunFolder(tmp_path / "run"))).begin()
    choose_start(run)
    chosen = run.segment().plan.task.scenario.autoscaler
    assert chosen != run.plan.task.scenario.autoscaler
    run.save(Checkpoint(Progress(3, 100, 1.0, 1e-6), untrained(config), {}))
    config.baselines, config.tuned_decisions = ["tuned", "best-stock"], 2
    choose_start(run)
    assert run.segment().plan.task.scenario.autoscaler == chosen
    assert run.folder.stored_config()["search_autoscaler"] is True
    settings = (results := finish(run)[1])["settings"]
    assert settings.keys() == {"learned", "tuned", "best-stock"}
    assert main(["export", str(run.folder.path), "--to", str(tmp_path / "exported")]) == 0
    assert better_choice(results, "learned") in capsys.readouterr().err
    for bundle in (run.folder.path, tmp_path / "exported"):
        assert load_bundle(bundle).manifest.autoscaler == json.loads(json.dumps(settings["learned"]))


def test_settings_that_are_given_hold_and_the_kind_alone_does_not():
    for override, searches in (("drain_after=60", False), ("kind=karpenter", True), ("boot=120", True)):
        config = configured(f"scenario.autoscaler.{override}")
        assert config.searches(config.plan().task.scenario) == searches

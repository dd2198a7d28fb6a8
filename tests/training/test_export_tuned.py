"""The baseline `tuned` as a bundle."""

from unittest.mock import Mock

import numpy as np

from agmarl.cli.main import main
from agmarl.composition import ConfigSource
from agmarl.evaluation import tuned
from agmarl.evaluation.experiment import load_policies, with_retiring
from agmarl.evaluation.loop import play
from agmarl.policies.bundle import NETWORK, VOTE
from agmarl.policies.linear import LINEAR_FEATURES, LinearPolicy
from agmarl.policies.voters import LINEAR_VOTE
from agmarl.runs.folder import RunFolder
from agmarl.serving.bundles import BundleSource
from agmarl.training.config import train_config
from agmarl.training.export import export_tuned
from agmarl.training.record import Run
from agmarl.workloads.scenario import Split
from tests.support import SHORT, gpu_trace

BRIEF = ("decisions=3000", "tuned_decisions=1", "search_autoscaler=false", "wandb.mode=disabled")


def begun(path, *overrides):
    config = train_config(ConfigSource("train", [*overrides, *BRIEF]))
    run = Run(config, config.plan(), RunFolder(path))
    path.mkdir()
    run.begin()
    return run


def choices(policy, scenario, when="active"):
    made = []
    episodes = [scenario.episode(seed, Split.TEST) for seed in range(2)]
    play(
        policy,
        episodes,
        lambda sim, choice: made.extend(choice.node[getattr(sim.view.cluster, when)].tolist()),
    )
    return made


def test_the_served_rule_chooses_as_the_baseline_does(tmp_path):
    run = begun(tmp_path / "run", *SHORT, "goal=cheap")
    assert main(["export", str(run.folder.path), "--tuned", "--to", str(tmp_path / "rule")]) == 0
    served, scenario = BundleSource(str(tmp_path / "rule")).load(), run.plan.task.scenario
    wanted = choices(LinearPolicy(tuned.fit(scenario, run.config.goal, 3000)), scenario)
    assert len(set(wanted)) > 5
    assert choices(served.policy, scenario) == wanted
    assert served.manifest.origin["algorithm"] == "tuned"


def test_with_the_lever_it_retires_the_same_nodes_as_the_baseline(tmp_path):
    run = begun(tmp_path / "run", "scenario=churn", *SHORT, "scenario.faults.degradations=3", "retire=true")
    assert main(["export", str(run.folder.path), "--tuned", "--to", str(tmp_path / "rule")]) == 0
    scenario = run.plan.task.scenario
    baseline = tuned.policy(tuned.fit(scenario, run.config.goal, 3000, retire=True), retire=True)
    exported = with_retiring(load_policies([str(tmp_path / "rule")])).popitem()[1]
    wanted = choices(baseline, scenario, "voting")
    assert len(set(wanted)) > 2
    assert choices(exported, scenario, "voting") == wanted


def test_a_rule_from_a_calm_cluster_is_served_with_the_usual_cautions(tmp_path, monkeypatch):
    def wandered(*arguments):
        return np.ones(len(LINEAR_FEATURES) + len(LINEAR_VOTE))

    monkeypatch.setattr("agmarl.training.export.fitted", wandered)
    monkeypatch.setattr("agmarl.training.export._export", lambda folder, modules, *more: Mock(path=modules))
    calm = begun(tmp_path / "run", *SHORT, "scenario.faults.rates=measured", "retire=true")
    modules = export_tuned(calm.folder.path, tmp_path / "rule")
    weights = dict(zip(LINEAR_FEATURES, modules[NETWORK].weights[:, 0].tolist(), strict=True))
    assert [weights[name] for name in ("spot", "has_gpu", "restarts", "recent_restart")] == [1, 0, -0.5, -0.5]
    assert modules[VOTE].weights[-1] == -6


def test_it_is_not_fitted_to_files_that_have_changed_since_the_run(tmp_path, capsys):
    run = begun(tmp_path / "run", *gpu_trace(tmp_path))
    with (tmp_path / "pods.csv").open("a") as pods:
        pods.write("\nlate,1000,4096,1,500,")
    assert main(["export", str(run.folder.path), "--tuned", "--to", str(tmp_path / "rule")]) == 2
    assert "pods.csv: has changed" in capsys.readouterr().err
    assert not (tmp_path / "rule").exists()

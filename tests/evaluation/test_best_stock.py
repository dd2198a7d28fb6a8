"""The search for `best-stock`, and how its settings are written."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import yaml

from agmarl.cli.main import main
from agmarl.config import parse
from agmarl.decision.goal import Goal
from agmarl.evaluation import best_stock
from agmarl.evaluation.ahead import fitting_ahead
from agmarl.evaluation.loop import measure_all, play
from agmarl.evaluation.stock import Setup, StockPolicy, as_text
from agmarl.files import cache_dir
from agmarl.policies.profile import BIN_PACK, KUBE_DEFAULT
from agmarl.policies.registry import load_policy
from agmarl.workloads.autoscaler import Autoscaler
from agmarl.workloads.scenario import Split
from tests.support import SHORT, scenario

KINDS = ("cluster-autoscaler", "karpenter")
CHEAP = Goal(0, 0, 0, 0, 0, 1, 0)


@pytest.fixture(autouse=True)
def no_cached_fits(tmp_path, monkeypatch):
    (tmp_path / "numba").symlink_to(cache_dir() / "numba")
    monkeypatch.setenv("AGMARL_CACHE", str(tmp_path))


def under(kind):
    return scenario(*SHORT, f"scenario.autoscaler.kind={kind}")


@pytest.mark.parametrize("kind", KINDS)
def test_it_beats_both_plain_profiles_on_unseen_episodes(kind):
    found = best_stock.fit(under(kind), CHEAP, 60_000)
    episodes = [under(kind).episode(seed, Split.TEST) for seed in range(24)]
    policies = StockPolicy([found]), load_policy("bin-pack"), load_policy("kube-default")
    own, *plain = (measure_all(play(policy, episodes), CHEAP)["penalty"].mean() for policy in policies)
    assert own < min(plain) and found.autoscaler.kind == kind


def test_a_search_that_went_wrong_ends_at_a_plain_profile(monkeypatch):
    short = under(KINDS[0])
    wasteful = Setup(KUBE_DEFAULT, replace(short.autoscaler, drain=False))
    monkeypatch.setattr(best_stock.Space, "rivals", lambda space, path: [wasteful])
    found = best_stock.fit(short, CHEAP, 1)
    assert found.autoscaler == short.autoscaler and found.profile in (BIN_PACK, KUBE_DEFAULT)


@pytest.mark.parametrize("kind", KINDS)
def test_every_vector_is_a_set_up_that_a_user_can_write(kind):
    space, pools = best_stock.Space(under(kind)), under(kind).episode(0, Split.TEST).pools
    for vector in np.random.default_rng(0).normal(0, 2, (200, len(space.start))):
        setup = space.setup(vector)
        assert pools.checked(parse(Autoscaler, setup.written()["scenario"])) == setup.autoscaler
        (profile,) = next(yaml.safe_load_all(as_text(setup.written())))["profiles"]
        strategy = profile["pluginConfig"][0]["args"]["scoringStrategy"]
        assert all(1 <= each["weight"] <= 100 for each in strategy["resources"]) and strategy["resources"]
        assert all(0 <= each["score"] <= 10 for each in strategy["requestedToCapacityRatio"]["shape"])


def test_cluster_autoscalers_settings_as_flags():
    settings = Autoscaler(
        drain_below=0.65, drain_after=90, cooldown=0, expander="priority", priority=("m6.x", "b")
    )
    written = Setup(BIN_PACK, settings).written()["autoscaler"]
    assert written["flags"] == [
        "--expander=priority,least-waste",
        "--scale-down-utilization-threshold=0.65",
        "--scale-down-gpu-utilization-threshold=0.65",
        "--scale-down-unneeded-time=90s",
        "--scale-down-delay-after-add=0s",
    ]
    assert yaml.safe_load(written["config_map"]["data"]["priorities"]) == {20: [r"^m6\.x$"], 10: ["^b$"]}


def test_karpenters_settings_as_patches():
    settings = Autoscaler(kind="karpenter", consolidate_after=300, budget=1, priority=("spot", "large"))
    assert Setup(BIN_PACK, settings).written()["autoscaler"] == {
        "kind": "karpenter",
        "patch_for_every_node_pool": {
            "spec": {"disruption": {"consolidateAfter": "5m", "budgets": [{"nodes": "1"}]}}
        },
        "patch_by_node_pool": {"spot": {"spec": {"weight": 100}}, "large": {"spec": {"weight": 99}}},
    }


def test_another_process_fits_ahead(monkeypatch):
    fit = best_stock.fitting(under(KINDS[0]), CHEAP, 1)
    monkeypatch.setattr("subprocess.Popen.kill", lambda helper: helper.wait())
    with fitting_ahead([fit]):
        pass
    monkeypatch.setattr(best_stock, "Space", None)
    assert best_stock.fit(under(KINDS[0]), CHEAP, 1).autoscaler.kind == KINDS[0]


def test_evaluate_names_the_settings_and_the_others_keep_the_scenarios(tmp_path, capsys):
    def evaluate(name, policies):
        arguments = [*SHORT, "scenario.test_episodes=3", "tuned_decisions=1", f"policies=[{policies}]"]
        assert main(["evaluate", *arguments, f"out={tmp_path / name}"]) == 0
        return json.loads((tmp_path / name / "results.json").read_text())

    both = evaluate("both", "best-stock,bin-pack")
    assert both["settings"]["best-stock"]["scheduler"]["kind"] == "KubeSchedulerConfiguration"
    for text in (capsys.readouterr().out, (tmp_path / "both/report.html").read_text()):
        assert "--scale-down-" in text and "NodeResourcesFit" in text and "every other policy under" in text
    assert both["episodes"]["bin-pack"] == evaluate("alone", "bin-pack")["episodes"]["bin-pack"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_policy_gets_settings_that_beat_the_scenarios_and_give_its_figures_again(kind, tmp_path):
    def evaluated(name, *overrides):
        cheap = [f"goal.{key}={weight}" for key, weight in asdict(CHEAP).items()]
        given = [*SHORT, *cheap, "policies=[default]", "scenario.test_episodes=8", *overrides]
        main(["evaluate", *given, f"scenario.autoscaler.kind={kind}", f"out={tmp_path / name}"])
        return json.loads((tmp_path / name / "results.json").read_text())

    own, plain = evaluated("own", "search_autoscaler=true", "tuned_decisions=20000"), evaluated("plain")
    cost, usual = (each["policies"]["default"]["cost"]["mean"] for each in (own, plain))
    assert cost <= usual if kind == "karpenter" else cost < usual
    assert not plain["settings"] and "default ran under the settings that it chose" in own["notes"][-1]
    keys = own["settings"]["default"]["scenario"]
    again = evaluated("again", *(f"scenario.autoscaler.{key}={json.dumps(keys[key])}" for key in keys))
    assert again["episodes"] == own["episodes"]


def test_a_mixtures_order_of_pools_names_only_those_of_all_parts():
    other = "{share:0.1,cpu:8,memory:32,price:0.1,idle_watts:30,peak_watts:75}"
    mixed = scenario("scenario=mixed", f"+scenario.parts.default.fleet.pools.rare={other}")
    space = best_stock.Space(mixed)
    named = space.setup(space.start + 1).autoscaler.priority
    assert "spot" in named and "rare" not in named

"""Policies on test episodes, on all cores. Each result stays beside the kept runs."""

import hashlib
import json
import multiprocessing
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agmarl.cluster.choice import Policy
from agmarl.composition import ConfigSource
from agmarl.errors import InputError
from agmarl.evaluation.comparison import compare
from agmarl.evaluation.experiment import (
    episode_seeds,
    evaluate_config,
    fitted_policy,
    load_scenario,
    to_fit_on,
    with_best_autoscaler,
    with_retiring,
)
from agmarl.evaluation.statistics import paired_differences
from agmarl.evaluation.stock import as_text
from agmarl.files import write_atomic
from agmarl.policies.bundle import IN_RUN, find_bundle
from agmarl.policies.registry import FITTED, TUNED, load_policy
from agmarl.training.domains import export_run
from scripts.benchmarks._kept import KEPT, stored

SEEDS = (0, 1, 2)  # of training

Samples = dict[str, np.ndarray]  # by metric, a value for each episode


class Test(NamedTuple):
    policy: str | Path  # a baseline, a shipped bundle, or a kept run
    scenario: str
    overrides: tuple[str, ...] = ()  # `tuned` and `best-stock` are fitted without these
    given: tuple[str, ...] = ()  # and with these

    @property
    def file(self) -> Path:
        name = repr((str(self.policy).removeprefix(str(KEPT)), self.scenario, self.overrides, self.given))
        return KEPT / "measured" / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"


def autoscaler_overrides(keys: dict[str, object]) -> tuple[str, ...]:
    return tuple(f"scenario.autoscaler.{key}={json.dumps(each)}" for key, each in keys.items())


def chosen_settings(test: Test) -> tuple[str, ...]:
    """The overrides that give the autoscaler under which a measured policy ran."""
    return autoscaler_overrides(stored(test.file.with_suffix(".keys")))


def has_data(scenario: str) -> bool:
    try:
        load_scenario(ConfigSource("evaluate", [f"scenario={scenario}"]).compose()["scenario"])
    except InputError as error:
        print(f"skipped {scenario}: {error}")
        return False
    return True


def _export(run: Path) -> None:
    export_run(run, run / IN_RUN)


def _measure(test: Test) -> None:
    recipe = ConfigSource("evaluate", [f"scenario={test.scenario}", *test.given])
    config = evaluate_config(recipe)
    scenario, name, searches = (
        load_scenario(config.scenario),
        str(test.policy),
        bool(config.search_autoscaler),
    )
    goal, budget = config.goal, config.tuned_decisions
    followed = asdict(goal) if config.follow_goal else None

    def fitted(baseline: str) -> Policy:
        own = to_fit_on(scenario, goal, budget, searches)
        return fitted_policy(baseline, own, goal, budget, retire=config.retire)

    policy = fitted(name) if name in FITTED else load_policy(test.policy, followed)
    with_retiring({name: policy} if config.retire else {})
    if searches:
        guide = {TUNED: fitted(TUNED)} if TUNED in config.policies else {}
        policy = with_best_autoscaler(name, guide | {name: policy}, scenario, goal, budget)
    config = evaluate_config(recipe.plus(*test.overrides))
    scenario = load_scenario(config.scenario)
    found = compare(scenario, {"own": policy}, config.goal, episode_seeds(scenario, config.seed))
    samples = {metric: values.tolist() for metric, values in found.samples["own"].items()}
    samples["retired"] = found.details["own"].retired
    test.file.parent.mkdir(parents=True, exist_ok=True)
    if found.settings:
        write_atomic(test.file.with_suffix(".keys"), json.dumps(found.settings["own"]["scenario"]))
        write_atomic(test.file.with_suffix(".yaml"), as_text(found.settings["own"]))
    write_atomic(test.file, json.dumps(samples))


def measured(tests: Iterable[Test]) -> dict[Test, Samples]:
    tests = list(dict.fromkeys(tests))
    runs = {test.policy for test in tests if isinstance(test.policy, Path)}
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_export, [run for run in runs if not find_bundle(run)]))
        list(pool.map(_measure, [test for test in tests if not test.file.exists()]))
    return {test: {metric: np.array(each) for metric, each in stored(test.file).items()} for test in tests}


def mean_of(runs: Sequence[Samples]) -> Samples:
    """Over training seeds, episode by episode."""
    return {metric: np.mean([run[metric] for run in runs], axis=0) for metric in runs[0]}


def percent_gap(own: Samples, rival: Samples, metric: str) -> list[float]:
    """As a share of the rival's mean, with the paired bootstrap interval over the episodes."""
    gap = paired_differences({metric: own[metric]}, rival)[metric]
    return [100 * each / rival[metric].mean() for each in (gap["mean"], gap["low"], gap["high"])]


def change(own: Samples, rival: Samples, metric: str = "penalty", interval: bool = True) -> str:
    mean, low, high = percent_gap(own, rival, metric)
    return f"{mean:+.1f}%" + f" [{low:+.1f}, {high:+.1f}]" * interval

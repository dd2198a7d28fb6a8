"""What all experiments share, and `agmarl evaluate`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from agmarl.cluster.choice import Policy
from agmarl.composition import ConfigSource, key_of
from agmarl.config import Count, Natural, instantiate, parse
from agmarl.console import progress_bar, say
from agmarl.decision.goal import Goal
from agmarl.decision.settings import HINT, Level
from agmarl.errors import InputError
from agmarl.evaluation import best_stock, own_autoscaler, restart_rule, tuned
from agmarl.evaluation.comparison import Comparison, compare, fault_notes
from agmarl.evaluation.fitting import Fit
from agmarl.evaluation.report import write_report
from agmarl.evaluation.scheduler_config import read_profile
from agmarl.evaluation.stock import StockPolicy
from agmarl.files import write_atomic
from agmarl.policies.bundle import load_bundle
from agmarl.policies.kube import KubeScheduler
from agmarl.policies.learned import LearnedPolicy, NetworkPolicy
from agmarl.policies.registry import BEST_STOCK, FITTED, RESTART_RULE, TUNED, load_policy
from agmarl.policies.voters import load_voter
from agmarl.runs.output import CONFIG, as_yaml, check_unused, claimed, default_out
from agmarl.workloads.mixed import MixedScenario
from agmarl.workloads.scenario import Scenario, Split

_SEED_STRIDE = 10_000


@dataclass(kw_only=True)
class EvaluateConfig:
    seed: Natural
    out: str | None  # by default a new folder under runs/
    scenario: Any  # `_target_` names a Scenario, and the other keys are its fields
    goal: Goal
    tuned_decisions: Count
    policies: list[str]
    split: Literal["test", "validation"]
    follow_goal: bool | None  # whether bundles get `goal` in place of their own; by default if it was given
    order: list[str] = field(default_factory=list)  # replaces the bundles' order, at every stress level
    retire: bool = False
    search_autoscaler: bool | None = None  # its best settings for bundles and `tuned`

    def __post_init__(self) -> None:
        if not self.policies or len(set(self.policies)) < len(self.policies):
            raise ValueError("`policies` must name at least one policy, and each once")


def evaluate_config(source: ConfigSource) -> EvaluateConfig:
    config = parse(EvaluateConfig, source.compose())
    if config.follow_goal is None:
        config.follow_goal = any(key_of(override).split(".")[0] == "goal" for override in source.overrides)
    if config.search_autoscaler is None and own_autoscaler.is_set_by_hand(source.job_keys()):
        config.search_autoscaler = False
    return config


def _with_absolute_paths(data: dict[str, Any], where: str) -> Scenario:
    scenario = instantiate(data, where)
    if not isinstance(scenario, Scenario):
        raise InputError(f"{where}._target_: must name a subclass of agmarl.workloads.scenario.Scenario")
    for key in scenario.PATH_KEYS:
        if given := getattr(scenario, key):
            paths = [given] if isinstance(given, str) else given
            if "-" in paths:
                raise InputError(
                    f"{where}.{key}: a run records its files, so save standard input to one first"
                )
            absolute = [str(Path(path).expanduser().absolute()) for path in paths]
            data[key] = absolute[0] if isinstance(given, str) else absolute
            setattr(scenario, key, data[key])
    if isinstance(scenario, MixedScenario):
        for name, part in data["parts"].items():
            _with_absolute_paths(part, f"{where}.parts.{name}")
        scenario.parts = data["parts"]
    return scenario


def load_scenario(data: dict[str, Any]) -> Scenario:
    """Check the keys, make the paths absolute (in `data` too), and read the files by drawing an episode."""
    scenario = _with_absolute_paths(data, "scenario")
    for split in (Split.VALIDATION, Split.TEST):
        scenario.episode(0, split)
    return scenario


def load_policies(names: Sequence[str], goal: Goal | None = None) -> dict[str, Policy | None]:
    """By name, with None for `tuned` and `best-stock`, which `run_comparison` fits."""

    def load(name: str) -> Policy:
        if name.endswith((".yaml", ".yml", ".json")) and not Path(name).is_dir():
            return KubeScheduler([read_profile(name)])
        return load_policy(name, asdict(goal) if goal else None)

    return {name: None if name in FITTED else load(name) for name in names}


def with_retiring(policies: Mapping[str, Policy | None]) -> dict[str, Policy | None]:
    """For `retire=true`: bundles vote if they can, and `restart-rule` stands beside `best-stock`."""
    ready: dict[str, Policy | None] = {}
    for name, policy in policies.items():
        ready[name] = policy
        if isinstance(policy, LearnedPolicy) and policy.bundle.vote:
            policy.voter = load_voter(policy.bundle, policy.changed_goal)
        if name == BEST_STOCK:
            ready[RESTART_RULE] = None
    return ready


def episode_seeds(scenario: Scenario, seed: int) -> range:
    return range(seed * _SEED_STRIDE, seed * _SEED_STRIDE + scenario.test_count)


def to_fit_on(scenario: Scenario, goal: Goal, decisions: int, search_autoscaler: bool) -> Scenario:
    """The scenario on which the learner and `tuned` are fitted, with progress on standard error."""
    if not search_autoscaler:
        return scenario
    with progress_bar("Choosing the autoscaler's settings to fit under", decisions) as advance:
        return own_autoscaler.under(
            scenario, own_autoscaler.rough_settings(scenario, goal, decisions, advance)
        )


def fits_for(
    names: Collection[str],
    scenario: Scenario,
    goal: Goal,
    decisions: int,
    packing: bool = False,
    retire: bool = False,
    search_autoscaler: bool = False,
) -> Iterator[Fit]:
    """The searches that these policies need, for `fitting_ahead`. The first runs while the next is set up."""
    if BEST_STOCK in names:
        yield best_stock.fitting(scenario, goal, decisions)
    if TUNED in names:
        yield tuned.fitting(
            to_fit_on(scenario, goal, decisions, search_autoscaler), goal, decisions, packing, retire
        )


def fitted(scenario: Scenario, goal: Goal, decisions: int, packing: bool, retire: bool) -> np.ndarray:
    """The weights of `tuned`, with progress on standard error."""
    say(f"Fitting the baseline `{TUNED}`, unless it is cached")
    with progress_bar("Fitting", decisions) as advance:
        return tuned.fit(scenario, goal, decisions, advance, packing, retire)


def fitted_policy(
    name: str, scenario: Scenario, goal: Goal, decisions: int, packing: bool = False, retire: bool = False
) -> Policy:
    """One of FITTED, with progress on standard error."""
    if name == TUNED:
        return tuned.policy(fitted(scenario, goal, decisions, packing, retire), retire)
    say(f"Searching for the baseline `{name}`, unless it is cached")
    with progress_bar("Searching", decisions) as advance:
        if name == RESTART_RULE:
            return restart_rule.fit(scenario, goal, decisions, advance)
        return StockPolicy([best_stock.fit(scenario, goal, decisions, advance)])


def with_best_autoscaler(
    name: str, policies: Mapping[str, Policy], scenario: Scenario, goal: Goal, decisions: int
) -> Policy:
    """With progress on standard error. `tuned` plays much faster than a network, so it leads the way."""
    fitted_policy(BEST_STOCK, scenario, goal, decisions)  # where the search starts
    say(f"Searching for the autoscaler's best settings under `{name}`")
    with progress_bar("Searching", decisions) as advance:
        guide = policies.get(TUNED, policies[name])
        return own_autoscaler.searched(policies[name], guide, scenario, goal, decisions, advance)


def _reads_packing(policies: Mapping[str, Policy | None]) -> bool:
    return any(isinstance(each, NetworkPolicy) and each.reads_packing for each in policies.values())


def run_comparison(
    scenario: Scenario,
    policies: Mapping[str, Policy | None],
    goal: Goal,
    tuned_decisions: int,
    seed: int = 0,
    split: Split = Split.TEST,
    retire: bool = False,
    search_autoscaler: bool = False,
) -> Comparison:
    """Compare on the scenario's `test_episodes`, with progress on standard error."""
    policies, fits = with_retiring(policies) if retire else policies, {}
    for name in (name for name in policies if policies[name] is None):
        own = to_fit_on(scenario, goal, tuned_decisions, search_autoscaler and name == TUNED)
        fits[name] = fitted_policy(name, own, goal, tuned_decisions, _reads_packing(policies), retire)
    ready = {name: policy or fits[name] for name, policy in policies.items()}
    if search_autoscaler:
        names = [name for name, each in ready.items() if name == TUNED or isinstance(each, LearnedPolicy)]
        ready |= {name: with_best_autoscaler(name, ready, scenario, goal, tuned_decisions) for name in names}
    seeds = episode_seeds(scenario, seed)
    with progress_bar("Comparing", len(seeds) * len(ready)) as advance:
        return compare(scenario, ready, goal, seeds, split, advance)


def _in_order(name: str, order: list[str], goal: Goal | None) -> Policy:
    bundle = load_bundle(name)
    levels = bundle.manifest.decision.levels
    for key, level in levels.items():
        stages = order if HINT in order else [HINT, *order]  # the baselines follow hints too
        levels[key] = replace(level, order=parse(Level, {"order": stages}, "order").order)
    return LearnedPolicy(bundle, asdict(goal) if goal else None)


def evaluate(config: EvaluateConfig) -> tuple[Path, dict[str, Any]]:
    """Returns the output folder and the results."""
    folder = Path(config.out or default_out("evaluate"))
    check_unused(folder)
    goal = config.goal if config.follow_goal else None
    policies = load_policies(config.policies, goal)
    bundles = [name for name, policy in policies.items() if isinstance(policy, LearnedPolicy)]
    if config.order and not bundles:
        raise InputError("order: only a trained policy has one; add a bundle to `policies`")
    for name in bundles if config.order else ():
        policies[name] = _in_order(name, config.order, goal)
    scenario = load_scenario(config.scenario)
    for note in (*scenario.notes(), *fault_notes(scenario)):
        say(f"Note: {note}")
    for name in bundles:
        if (own := load_bundle(name).manifest.waiting) != scenario.waiting:
            say(f"Note: {name} would be served with {own}, and is measured with scenario.waiting")
        if config.retire and load_bundle(name).vote is None:
            say(f"Note: {name} retires no node, as it was trained without retire=true")
    with claimed(folder):
        split = Split[config.split.upper()]
        comparison = run_comparison(
            scenario,
            policies,
            config.goal,
            config.tuned_decisions,
            config.seed,
            split,
            config.retire,
            own_autoscaler.is_searched(config.search_autoscaler, policies, scenario),
        )
        results = write_report(folder, comparison, more={"checksums": scenario.checksums()})
        write_atomic(folder / CONFIG, as_yaml(config))
    return folder, results

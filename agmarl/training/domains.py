"""What becomes of a trained run. This is where the scheduler and other environments part."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from agmarl.console import say
from agmarl.errors import InputError
from agmarl.evaluation import returns, returns_report
from agmarl.evaluation.advice import better_choice
from agmarl.evaluation.ahead import fitting_ahead
from agmarl.evaluation.comparison import RESULTS_FORMAT, Comparison
from agmarl.evaluation.console import print_results
from agmarl.evaluation.experiment import fits_for, load_policies, run_comparison
from agmarl.evaluation.report import RESULTS, write_report
from agmarl.policies.agent_bundle import load_agent_bundle
from agmarl.policies.bundle import load_bundle, save_bundle
from agmarl.policies.learned import LearnedPolicy
from agmarl.policies.registry import TUNED
from agmarl.runs.folder import RunFolder, best_run
from agmarl.runs.versioned import read_versioned
from agmarl.training.checkpoints import note_if_untrained
from agmarl.training.config import EnvConfig, RunConfig, TrainConfig, run_config
from agmarl.training.env_export import export_agents
from agmarl.training.env_plan import EnvPlan
from agmarl.training.export import export_checkpoint, export_tuned, free_for_bundle
from agmarl.training.method import RunSpec
from agmarl.training.record import Run
from agmarl.training.start import choose_start

LEARNED = "learned"


class Domain(NamedTuple):
    check_baselines: Callable[[Any], object]  # of a config
    baselines_ahead: Callable[[Any, Any], AbstractContextManager[None]]  # of a config and its plan
    choose_start: Callable[[Run], None]
    export: Callable[[RunFolder, str, Path], Any]  # a checkpoint, as a bundle with a `manifest.origin`
    against_baselines: Callable[[Path, Any, Any], Any]  # a bundle, by a config and its plan
    write_report: Callable[..., dict[str, Any]]  # of that comparison, as in `evaluation.report`
    print_results: Callable[[dict[str, Any]], None]
    add_results: Callable[[Path, dict[str, Any]], None]  # to a bundle's files
    advice: Callable[[dict[str, Any]], str | None]  # if a rival is the better choice


def _fitting(config: TrainConfig, plan: RunSpec) -> AbstractContextManager[None]:
    """Fits `tuned` and `best-stock` while the block trains, unless training starts from the former."""
    packing, scenario = config.algorithm_settings().reads_packing, plan.task.scenario
    more = packing, config.retire, config.searches(scenario)
    names = [name for name in config.baselines if name != TUNED or not config.warm_start]
    return fitting_ahead(fits_for(names, scenario, config.goal, config.tuned_budget, *more))


def _schedulers(bundle: Path, config: TrainConfig, plan: RunSpec) -> Comparison:
    policies = {LEARNED: LearnedPolicy(load_bundle(bundle)), **load_policies(config.baselines)}
    return run_comparison(
        plan.task.scenario,
        policies,
        config.goal,
        config.tuned_budget,
        retire=config.retire,
        search_autoscaler=config.searches(plan.task.scenario),
    )


def _add_autoscaler(path: Path, results: dict[str, Any], name: str = LEARNED) -> None:
    if settings := results.get("settings", {}).get(name):
        bundle = load_bundle(path)
        bundle.manifest.autoscaler = settings
        save_bundle(bundle)


def _rivals(config: EnvConfig) -> dict[str, Any]:
    return returns.load_policies(config.baselines, config.plan().spec.agents, config.deterministic)


def _returns(bundle: Path, config: EnvConfig, plan: EnvPlan) -> returns.Returns:
    policies = {LEARNED: load_agent_bundle(bundle).policy(), **_rivals(config)}
    seeds = returns.episode_seeds("test", config.test_episodes)
    return returns.compare(plan.task, policies, "test", seeds, config.max_episode_steps)


_DOMAINS: dict[type, Domain] = {
    TrainConfig: Domain(
        lambda config: load_policies(config.baselines),
        _fitting,
        choose_start,
        export_checkpoint,
        _schedulers,
        write_report,
        print_results,
        _add_autoscaler,
        lambda results: better_choice(results, LEARNED),
    ),
    EnvConfig: Domain(
        _rivals,
        lambda config, plan: nullcontext(),
        lambda run: None,
        export_agents,
        _returns,
        returns_report.write_report,
        returns_report.print_results,
        lambda bundle, results: None,
        lambda results: None,
    ),
}


def domain_of(config: RunConfig) -> Domain:
    return _DOMAINS[type(config)]


def _results(folder: RunFolder) -> dict[str, Any]:
    """A checkpoint can be exported without them."""
    file = folder.path / RESULTS
    try:
        return read_versioned(file, RESULTS_FORMAT) if file.exists() else {}
    except InputError as error:
        say(f"Note: the bundle gets no autoscaler settings: {error}")
        return {}


def export_run(run: Path, to: Path, which: str = "best") -> Path:
    """Write a checkpoint as a bundle. `to` must be new, empty, or hold nothing but a bundle."""
    folder = best_run(run)
    domain, results = domain_of(run_config(folder.stored_config())), _results(folder)
    bundle = domain.export(folder, which, free_for_bundle(to))
    if which == "best":
        note_if_untrained(folder)
    if results.get("training", {}).get("iteration") == bundle.manifest.origin["iteration"]:
        domain.add_results(bundle.path, results)
        if advice := domain.advice(results):
            say(advice)
    return bundle.path


def export_rule(run: Path, to: Path) -> Path:
    """Write the run's baseline `tuned` as a bundle."""
    _add_autoscaler(path := export_tuned(run, to), _results(best_run(run)), TUNED)
    return path

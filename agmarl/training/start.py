"""Where a run of the scheduler starts: the autoscaler's settings, and the best weights that are at hand."""

from typing import Any

import msgspec

from agmarl.console import say
from agmarl.evaluation import tuned
from agmarl.evaluation.experiment import fitted, to_fit_on
from agmarl.files import write_atomic
from agmarl.policies.registry import TUNED
from agmarl.quoting import printable
from agmarl.runs.folder import AUTOSCALER, Checkpoint, Progress
from agmarl.training.record import Run
from agmarl.training.warm_start import shipped_weights, with_rule

_SHIPPED = "the shipped policy"


def choose_autoscaler(run: Run) -> None:
    config, file = run.config, run.folder.path / AUTOSCALER
    file.unlink(missing_ok=True)
    if config.searches(scenario := run.plan.task.scenario):
        chosen = to_fit_on(scenario, config.goal, config.tuned_budget, True).autoscaler
        write_atomic(file, msgspec.json.encode(chosen))
        config.search_autoscaler = True  # whatever baselines a resume names
        run.begin()


def _best_start(run: Run) -> tuple[str, dict[str, Any], float]:
    """Its name, its weights, and their penalty on the validation episodes."""
    config, plan, settings = run.config, run.training_plan, run.config.algorithm_settings()

    def validated(name: str, weights: dict[str, Any]) -> tuple[str, dict[str, Any], float]:
        return name, weights, plan.validate(settings, weights, config.validation_episodes)["penalty"]

    shipped = shipped_weights(config.retire)
    if TUNED not in config.baselines:
        return validated(_SHIPPED, shipped)
    fit = fitted(plan.task.scenario, config.goal, config.tuned_budget, False, config.retire)
    rule = tuned.trimmed(fit, plan.task.scenario)
    say("Choosing the first weights")
    starts = [validated(_SHIPPED, shipped), validated(f"{_SHIPPED} plus `{TUNED}`", with_rule(shipped, rule))]
    # The rule itself plays many times as fast as a network that holds it.
    (plain := tuned.policy(rule)).voter = plan.policy(settings, shipped).voter
    if plan.means(plain, config.validation_episodes)["penalty"] < min(each[2] for each in starts):
        starts.append(validated(f"`{TUNED}`", with_rule(shipped, rule, alone=True)))
    return min(starts, key=lambda each: each[2])


def choose_start(run: Run) -> None:
    """Once, so that all of a run's checkpoints are validated alike.

    A warm start is the checkpoint of iteration 0, so training can only add to it.
    """
    if run.folder.iterations():
        return
    choose_autoscaler(run)
    if not run.config.warm_start:
        say(printable(f"Starting from {run.config.init_from or 'random weights'}"))
        return
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # more would wait for the cores of the baselines' fits, at every operation
    name, weights, penalty = _best_start(run)
    torch.set_num_threads(threads)
    say(f"Starting from {name}")
    run.save(Checkpoint(Progress(validation_penalty=penalty), weights, {}, dict(run.plan.features)))

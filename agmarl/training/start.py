"""Where a run of the scheduler starts: the autoscaler's settings, and the best weights that are at hand."""

from typing import Any

import msgspec

from agmarl.cluster.choice import Policy
from agmarl.console import say
from agmarl.evaluation import tuned
from agmarl.evaluation.experiment import fitted, to_fit_on
from agmarl.evaluation.loop import side_by_side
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


def _starts(run: Run) -> dict[str, tuple[dict[str, Any], Policy]]:
    """By name, the weights and the policy that they give."""
    config, plan, settings = run.config, run.training_plan, run.config.algorithm_settings()
    shipped, episodes = shipped_weights(config.retire), config.validation_episodes
    starts = {_SHIPPED: (shipped, plan.policy(settings, shipped, episodes))}
    if TUNED not in config.baselines:
        return starts
    fit = fitted(plan.task.scenario, config.goal, config.tuned_budget, False, config.retire)
    if (rule := tuned.trimmed(fit, plan.task.scenario)).any():
        both, alone = with_rule(shipped, rule), with_rule(shipped, rule, alone=True)
        starts[f"{_SHIPPED} plus `{TUNED}`"] = both, plan.policy(settings, both, episodes)
        plain = tuned.policy(rule)  # it plays many times as fast as a network that holds it
        plain.voter = plan.policy(settings, shipped).voter
        starts[f"`{TUNED}`"] = (
            alone,
            plain if config.decision.guard else plan.policy(settings, alone, episodes),
        )
    return starts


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
    starts, plan, episodes = _starts(run), run.training_plan, run.config.validation_episodes
    say("Validating the first weights")
    with side_by_side() as (pool, stop):
        means = {name: pool.submit(plan.means, each[1], episodes, stop=stop) for name, each in starts.items()}
        penalty, name = min((each.result()["penalty"], name) for name, each in means.items())
    torch.set_num_threads(threads)
    say(f"Starting from {name}")
    run.save(Checkpoint(Progress(validation_penalty=penalty), starts[name][0], {}, dict(run.plan.features)))

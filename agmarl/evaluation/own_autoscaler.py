"""The autoscaler's best settings for a policy: a local search that starts from those of `best-stock`."""

import copy
from collections.abc import Collection, Iterable
from functools import partial

from agmarl.cluster.choice import Policy
from agmarl.decision.goal import Goal
from agmarl.evaluation import best_stock
from agmarl.evaluation.fitting import Progress, race
from agmarl.evaluation.loop import WithAutoscaler
from agmarl.evaluation.stock import WithOwnSettings
from agmarl.policies.registry import BEST_STOCK
from agmarl.workloads.autoscaler import Autoscaler
from agmarl.workloads.scenario import Scenario

_STEP_SHARE = 0.05  # of the budget of `best-stock`
_ROUGH_SHARE = 0.1
_NOT_SEARCHED = (".kind", ".boot", ".enabled")


def is_set_by_hand(keys: Iterable[str]) -> bool:
    """Whether overrides with these keys give the autoscaler settings, which then hold."""
    return any(key.startswith("scenario.autoscaler") and not key.endswith(_NOT_SEARCHED) for key in keys)


def is_searched(asked: bool | None, policies: Collection[str], scenario: Scenario) -> bool:
    """By default the policies get this lever whenever their rival has it."""
    return scenario.autoscaler.enabled and (BEST_STOCK in policies if asked is None else asked)


def rough_settings(scenario: Scenario, goal: Goal, budget: int, progress: Progress) -> Autoscaler:
    """Near enough to the best for a policy to be fitted under them, and known long before those."""
    short = max(int(_ROUGH_SHARE * budget), 1)
    return best_stock.fit(scenario, goal, short, lambda spent: progress(budget * spent // short)).autoscaler


def under(scenario: Scenario, settings: Autoscaler) -> Scenario:
    changed = copy.copy(scenario)  # with what it has read from its files
    changed.autoscaler = settings
    return changed


def searched(
    policy: Policy, guide: Policy, scenario: Scenario, goal: Goal, budget: int, progress: Progress
) -> WithOwnSettings:
    """Two steps, of which `guide` plays the first. `progress` hears a count up to `budget`.

    The scenario's own settings take part to the end.
    """
    space, best = best_stock.Space(scenario), best_stock.fit(scenario, goal, budget).autoscaler
    for step, player in enumerate((guide, policy), 1):
        trial, rivals = partial(WithAutoscaler, player), space.neighbours(best)
        *_, (best, _) = race(scenario, goal, trial, [best, space.own], rivals, _STEP_SHARE * budget, step)
        progress(budget * step // 2)
    return WithOwnSettings(policy, [best])

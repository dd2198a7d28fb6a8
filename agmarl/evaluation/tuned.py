"""The baseline `tuned`: a linear score, fitted to the scenario and the goal by CMA-ES."""

from collections.abc import Iterator

import numpy as np

from agmarl.cluster.choice import Choice
from agmarl.decision.goal import Goal
from agmarl.decision.observation import Observer
from agmarl.decision.settings import DecisionSettings
from agmarl.evaluation.fitting import Fit, Progress, heats, search
from agmarl.evaluation.loop import play
from agmarl.policies.linear import LINEAR_FEATURES, LinearPolicy, linear_features
from agmarl.policies.registry import TUNED
from agmarl.policies.voters import LINEAR_VOTE, LinearVoter
from agmarl.sim.simulator import Simulator
from agmarl.workloads.scenario import Scenario

# The search starts from packing with the usual cautions, which is as good as a hand rule.
_START = {
    "load_after": 1.0,
    "imbalance_after": -0.3,
    "recent_restart": -0.5,
    "restarts": -0.5,
    "replicas_on_node": -0.5,
    "replicas_in_zone": -0.5,
    # Large, as the search moves each weight by a like amount.
    "vote_other_applications": 6.0,
    "vote_steady_applications": 10.0,
    "vote_bias": -6.0,
}


def _names(packing: bool, retire: bool) -> tuple[str, ...]:
    return linear_features(packing) + tuple(f"vote_{name}" for name in LINEAR_VOTE) * retire


def _first(packing: bool, retire: bool) -> np.ndarray:
    return np.array([_START.get(name, 0.0) for name in _names(packing, retire)])


def policy(weights: np.ndarray, retire: bool = False) -> LinearPolicy:
    """From what `fit` gave, or one such row for each cluster."""
    if not retire:
        return LinearPolicy(weights)
    placing = LinearPolicy(weights[..., : -len(LINEAR_VOTE)])
    placing.voter = LinearVoter(weights[..., -len(LINEAR_VOTE) :])
    return placing


def _steps(
    scenario: Scenario, goal: Goal, budget: int, packing: bool, retire: bool
) -> Iterator[tuple[dict[str, float], int]]:
    names, start = _names(packing, retire), _first(packing, retire)
    for weights, spent in search(scenario, goal, start, lambda rows: policy(np.array(rows), retire)):
        yield dict(zip(names, weights.tolist(), strict=True)), min(spent, budget)
        if spent >= budget:
            break


def fitting(scenario: Scenario, goal: Goal, budget: int, packing: bool = False, retire: bool = False) -> Fit:
    return Fit(TUNED, _steps, scenario, goal, (budget, packing, retire))


def fit(
    scenario: Scenario,
    goal: Goal,
    budget: int,
    progress: Progress | None = None,
    packing: bool = False,
    retire: bool = False,
) -> np.ndarray:
    """The weights after `budget` decisions.

    Against a learner that has them, `packing` adds the features for packing GPUs, and `retire` a vote.
    """
    by_name = fitting(scenario, goal, budget, packing, retire).result(progress)
    return np.array([by_name[name] for name in _names(packing, retire)])


def _judged(weights: np.ndarray, scenario: Scenario) -> np.ndarray:
    """For each of LINEAR_FEATURES, whether it tells two candidates of the scenario apart.

    The fit lets any other weight wander, and it would then choose nodes on a real cluster.
    """
    observer, varied = Observer(DecisionSettings()), np.zeros(len(LINEAR_FEATURES), bool)

    def watch(simulator: Simulator, choice: Choice) -> None:
        seen = observer.observe(simulator.view, Goal().weights)
        clusters, nodes = seen.candidates.nonzero()
        rows = np.hstack([seen.node[clusters, nodes], seen.placement[clusters, nodes]])
        varied[:] |= (rows[1:] != rows[:-1])[np.diff(clusters) == 0].any(axis=0)

    rule = LinearPolicy(weights[: len(LINEAR_FEATURES)])
    play(rule, [*heats(scenario, 0), *heats(scenario, 1)], watch, charge_risk=True)
    return varied


def trimmed(weights: np.ndarray, scenario: Scenario) -> np.ndarray:
    """Those of LINEAR_FEATURES, to add to another policy: 0 for each that the fit could not judge."""
    return weights[: len(LINEAR_FEATURES)] * _judged(weights, scenario)


def to_serve(weights: np.ndarray, scenario: Scenario, packing: bool, retire: bool) -> np.ndarray:
    """Each that the fit could not judge goes back to where the search began, which has the usual cautions."""
    judged = dict(zip(LINEAR_FEATURES, _judged(weights, scenario), strict=True))
    judged |= {f"vote_{name}": judged["recent_restart"] for name in LINEAR_VOTE}  # a vote needs a restart
    kept = [judged.get(name, True) for name in _names(packing, retire)]
    return np.where(kept, weights, _first(packing, retire))

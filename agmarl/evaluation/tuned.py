"""The baseline `tuned`: a linear score, fitted to the scenario and the goal by CMA-ES."""

import fcntl
import hashlib
import inspect
import json
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from agmarl.compiled import source_fingerprint
from agmarl.decision.goal import Goal
from agmarl.evaluation.loop import measure_all, play
from agmarl.files import cache_dir, write_atomic
from agmarl.policies.linear import LinearPolicy, linear_features
from agmarl.workloads.mixed import MixedScenario
from agmarl.workloads.scenario import Scenario, Split

_POPULATION, _HEATS = 24, 4
_MOST_GENERATIONS = 300  # small scenarios reach this before their budget
_MOST_SLOTS = 4096  # simulated at once
_STEP = 0.4
_STREAM = 2**31  # keeps its training episodes apart from a learner's
# The search starts from packing with the usual cautions, which is as good as a hand rule.
_START = {
    "load_after": 1.0,
    "imbalance_after": -0.3,
    "recent_restart": -0.5,
    "restarts": -0.5,
    "replicas_on_node": -0.5,
    "replicas_in_zone": -0.5,
}


def _penalties(
    scenario: Scenario, goal: Goal, candidates: np.ndarray, generation: int
) -> tuple[np.ndarray, int]:
    """Each candidate's log penalty, less the mean of its heat, and the decisions made.

    A heat shares one episode and its expected faults, so that luck does not rank its candidates. Several
    heats keep one episode's quirks from steering the whole generation.
    """
    heats = [scenario.episode((_STREAM, generation, heat), Split.TRAIN) for heat in range(_HEATS)]
    episodes = [episode for episode in heats for _ in range(_POPULATION // _HEATS)]
    at_once, penalties, decisions = max(_MOST_SLOTS // scenario.size(Split.TRAIN)[0], 1), [], 0
    for first in range(0, _POPULATION, at_once):
        part = slice(first, first + at_once)
        simulator = play(LinearPolicy(candidates[part]), episodes[part], charge_risk=True)
        penalties.append(measure_all(simulator, goal)["penalty"])
        decisions += int(simulator.view.cluster.decisions.sum())
    logs = np.log(np.concatenate(penalties).clip(1e-9)).reshape(_HEATS, -1)
    return (logs - logs.mean(axis=1, keepdims=True)).ravel(), decisions


def search(scenario: Scenario, goal: Goal, packing: bool = False) -> Iterator[tuple[np.ndarray, int]]:
    """After each generation: the mean of the last third of its centres, and the decisions so far."""
    from cmaes import SepCMA  # slow to load, and most processes fit nothing

    start = np.array([_START.get(name, 0.0) for name in linear_features(packing)])
    strategy = SepCMA(start, _STEP, population_size=_POPULATION, seed=0)
    centres, spent = [], 0
    for generation in range(_MOST_GENERATIONS):
        candidates = np.array([strategy.ask() for _ in range(_POPULATION)])
        penalties, decisions = _penalties(scenario, goal, candidates, generation)
        strategy.tell(list(zip(candidates, penalties, strict=True)))
        centres.append(strategy.mean.copy())
        spent += decisions
        yield np.mean(centres[len(centres) * 2 // 3 :], axis=0), spent


def _cache_file(scenario: Scenario, goal: Goal, budget: int, packing: bool) -> Path:
    config = msgspec.to_builtins(scenario)
    parts = scenario.scenarios.values() if isinstance(scenario, MixedScenario) else ()
    sources = [Path(__file__), *(Path(inspect.getfile(type(each))) for each in (scenario, *parts))]
    described = [
        {key: value for key, value in config.items() if key not in (*scenario.PATH_KEYS, "test_episodes")},
        list(scenario.checksums().values()),
        goal.weights.round(6).tolist(),
        budget,
        packing,
        [source_fingerprint(source) for source in sources],
    ]
    return cache_dir() / "tuned" / f"{hashlib.sha256(json.dumps(described).encode()).hexdigest()[:24]}.json"


def fit(
    scenario: Scenario,
    goal: Goal,
    budget: int,
    progress: Callable[[int], None] | None = None,
    packing: bool = False,
) -> np.ndarray:
    """The weights after `budget` decisions. They are cached, and two processes never fit the same twice.

    `packing` adds the features for packing GPUs, against a learner that has them.
    """
    file = _cache_file(scenario, goal, budget, packing)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            for weights, spent in search(scenario, goal, packing):  # noqa: B007
                if progress:
                    progress(min(spent, budget))
                if spent >= budget:
                    break
            write_atomic(
                file, json.dumps(dict(zip(linear_features(packing), weights.tolist(), strict=True)), indent=1)
            )
    by_name = json.loads(file.read_bytes())
    return np.array([by_name[name] for name in linear_features(packing)])


@contextmanager
def fitting_ahead(scenario: Scenario, goal: Goal, budget: int, packing: bool = False) -> Iterator[None]:
    """Fit in another process meanwhile. A `fit` in the block waits for it, or works if it failed."""
    if _cache_file(scenario, goal, budget, packing).exists():
        yield
        return
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as helper:
        try:
            assert helper.stdin is not None
            helper.stdin.write(pickle.dumps(sys.path) + pickle.dumps((scenario, goal, budget, None, packing)))
            helper.stdin.close()
            yield
        finally:
            helper.kill()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.path[:] = pickle.load(sys.stdin.buffer)
    fit(*pickle.load(sys.stdin.buffer))

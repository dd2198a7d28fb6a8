"""What the fitted baselines share: CMA-ES on training episodes, and a cache of its results."""

import fcntl
import hashlib
import inspect
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeVar

import msgspec
import numpy as np

from agmarl.cluster.choice import Policy
from agmarl.compiled import source_fingerprint
from agmarl.decision.goal import Goal
from agmarl.evaluation.loop import measure_all, play
from agmarl.files import cache_dir, write_atomic
from agmarl.workloads.episode import Episode
from agmarl.workloads.mixed import MixedScenario
from agmarl.workloads.scenario import Scenario, Split

T = TypeVar("T")
Progress = Callable[[int], None]  # hears the decisions so far

_POPULATION, _HEATS = 24, 4
_MOST_GENERATIONS = 300  # small scenarios reach this before their budget
_MOST_ROUNDS, _FINALISTS = 16, 4  # of a race; the latter are left after its first third
_MOST_SLOTS = 4096  # simulated at once
_STEP = 0.4
_STREAM = 2**31  # keeps these training episodes apart from a learner's
_POLL = 0.25  # seconds


def heats(scenario: Scenario, generation: int) -> list[Episode]:
    return [scenario.episode((_STREAM, generation, heat), Split.TRAIN) for heat in range(_HEATS)]


def penalties(
    candidates: Sequence[T],
    episodes: Sequence[Episode],
    as_policy: Callable[[Sequence[T]], Policy],
    goal: Goal,
) -> tuple[np.ndarray, int]:
    """Each candidate's penalty on its episode, with expected faults, and the decisions made.

    `as_policy` gives a policy that follows its nth candidate in the nth cluster.
    """
    at_once, found, decisions = max(_MOST_SLOTS // max(len(each.nodes) for each in episodes), 1), [], 0
    for first in range(0, len(episodes), at_once):
        part = slice(first, first + at_once)
        simulator = play(as_policy(candidates[part]), episodes[part], charge_risk=True)
        found.append(measure_all(simulator, goal)["penalty"])
        decisions += int(simulator.view.cluster.decisions.sum())
    return np.concatenate(found), decisions


def search(
    scenario: Scenario, goal: Goal, start: np.ndarray, as_policy: Callable[[Sequence[np.ndarray]], Policy]
) -> Iterator[tuple[np.ndarray, int]]:
    """After each generation: the mean of the last third of its centres, and the decisions so far.

    A heat shares one episode and its expected faults, so that luck does not rank its candidates. Several
    heats keep one episode's quirks from steering the whole generation.
    """
    from cmaes import SepCMA  # slow to load, and most processes fit nothing

    strategy = SepCMA(start, _STEP, population_size=_POPULATION, seed=0)
    centres, spent = [], 0
    for generation in range(_MOST_GENERATIONS):
        candidates = [strategy.ask() for _ in range(_POPULATION)]
        episodes = [episode for episode in heats(scenario, generation) for _ in range(_POPULATION // _HEATS)]
        found, decisions = penalties(candidates, episodes, as_policy, goal)
        logs = np.log(found.clip(1e-9)).reshape(_HEATS, -1)
        strategy.tell(list(zip(candidates, (logs - logs.mean(axis=1, keepdims=True)).ravel(), strict=True)))
        centres.append(strategy.mean.copy())
        spent += decisions
        yield np.mean(centres[len(centres) * 2 // 3 :], axis=0), spent


def race(
    scenario: Scenario,
    goal: Goal,
    as_policy: Callable[[Sequence[T]], Policy],
    kept: Sequence[T],
    rivals: Sequence[T],
    budget: float,
    number: int = 0,
) -> Iterator[tuple[T, int]]:
    """After each round, the candidate with the lowest penalty so far. A tie goes to the first.

    Those in `kept` are never dropped. Each `number` has episodes of its own, and none of `search`.
    """
    totals, spent = dict.fromkeys([*kept, *rivals], 0.0), 0
    for turn in range(_MOST_ROUNDS):
        episodes = heats(scenario, _MOST_GENERATIONS + number * _MOST_ROUNDS + turn)
        entries = [each for each in totals for _ in episodes]
        found, decisions = penalties(entries, episodes * len(totals), as_policy, goal)
        for each, penalty in zip(entries, found.tolist(), strict=True):
            totals[each] += penalty
        ranking, spent = sorted(totals, key=totals.__getitem__), spent + decisions
        yield ranking[0], spent
        if spent >= budget:
            break
        if 3 * spent >= budget:
            totals = {each: total for each, total in totals.items() if each in (*kept, *ranking[:_FINALISTS])}


class Fit(NamedTuple):
    """A cached search. `steps(scenario, goal, *more)` yields its result and its decisions so far."""

    name: str
    steps: Callable[..., Iterator[tuple[Any, int]]]
    scenario: Scenario
    goal: Goal
    more: tuple[Any, ...]

    @property
    def file(self) -> Path:
        scenario = self.scenario
        parts = scenario.scenarios.values() if isinstance(scenario, MixedScenario) else ()
        sources = map(inspect.getfile, (self.steps, *(type(each) for each in (scenario, *parts))))
        unused = (*scenario.PATH_KEYS, "test_episodes")
        described = [
            {key: value for key, value in msgspec.to_builtins(scenario).items() if key not in unused},
            list(scenario.checksums().values()),
            self.goal.weights.round(6).tolist(),
            self.more,
            [source_fingerprint(Path(source)) for source in sources],
        ]
        key = hashlib.sha256(json.dumps(described).encode()).hexdigest()[:24]
        return cache_dir() / self.name / f"{key}.json"

    def result(self, progress: Progress | None = None) -> Any:
        """As JSON gives it back. Two processes never do the same search."""
        file, progress = self.file, progress or (lambda spent: None)
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.with_suffix(".lock").open("a+") as lock:
            _acquire(lock, progress)
            if not file.exists():
                for found, spent in self.steps(self.scenario, self.goal, *self.more):  # noqa: B007
                    lock.truncate(0)
                    print(spent, file=lock, flush=True)
                    progress(spent)
                write_atomic(file, json.dumps(msgspec.to_builtins(found), indent=1))
        return json.loads(file.read_bytes())


def _acquire(lock: TextIO, progress: Progress) -> None:
    """Whoever holds the lock writes its progress into the file."""
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        lock.seek(0)
        if spent := lock.read().strip():
            progress(int(spent))
        time.sleep(_POLL)

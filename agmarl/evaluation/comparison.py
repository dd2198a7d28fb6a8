"""Policies side by side on the same episodes."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from agmarl.cluster.choice import Policy
from agmarl.decision.goal import Goal
from agmarl.evaluation.loop import measure_all, play, side_by_side
from agmarl.evaluation.restart_rule import RestartRule
from agmarl.evaluation.statistics import estimates, paired_differences
from agmarl.evaluation.stock import WithOwnSettings
from agmarl.evaluation.trace import TENANT_FACTS, Details, add_details
from agmarl.sim import SIMULATOR_VERSION
from agmarl.sim.metrics import METRICS
from agmarl.sim.state import STRESS_EDGES
from agmarl.workloads.episode import Episode
from agmarl.workloads.faults import Faults
from agmarl.workloads.mixed import MixedScenario
from agmarl.workloads.scenario import Scenario, Split

RESULTS_FORMAT = 1
_MOST_SLOTS = 6144  # simulated at once
_THREADS_FROM = 512  # slots of all episodes; below, most of a step is Python, which threads only slow down


@dataclass
class Comparison:
    scenario: str
    split: Split
    seeds: list[int]
    goal: Goal
    notes: list[str]
    samples: dict[str, dict[str, np.ndarray]]  # by policy and metric, one value for each seed
    details: dict[str, Details]
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # of the policies that bring their own
    prices_estimated: bool = False

    def results(self) -> dict[str, Any]:
        """The content of results.json."""
        samples = self.samples
        return {
            "format": RESULTS_FORMAT,
            "simulator": SIMULATOR_VERSION,
            "scenario": self.scenario,
            "split": self.split.name.lower(),
            "seeds": self.seeds,
            "hours": next(iter(self.details.values())).hours,
            "goal": asdict(self.goal),
            "notes": self.notes,
            "prices_estimated": self.prices_estimated,
            "settings": self.settings,
            "units": {name: metric.unit for name, metric in METRICS.items()},
            "policies": {name: estimates(metrics) for name, metrics in samples.items()},
            "differences": {
                name: {
                    other: paired_differences(metrics, samples[other]) for other in samples if other != name
                }
                for name, metrics in samples.items()
            },
            "behaviour": {name: _behaviour(details) for name, details in self.details.items()},
            "episodes": {
                name: {metric: values.tolist() for metric, values in metrics.items()}
                for name, metrics in samples.items()
            },
        }


def _behaviour(details: Details) -> dict[str, Any]:
    cpu, memory = np.mean(details.correlations, axis=0).tolist()
    return {
        "pods_per_node": float(np.mean(details.pods_per_node)),
        "retired_nodes": float(np.mean(details.retired)),
        "drain_seconds": float(np.mean(details.drain_seconds)) if details.drain_seconds else None,
        "failure_correlation": {"cpu": cpu, "memory": memory},
        "by_stress": [
            {"from": edge, "decisions": int(count), "held": held / count, "pending": pending / count}
            for edge, (count, held, pending) in zip(STRESS_EDGES, details.by_stress.T.tolist(), strict=True)
            if count
        ],
        "left_pending": {
            reason: pods / len(details.pods_per_node) for reason, pods in details.left_pending.most_common()
        },
        "tenants": {
            name: dict(zip(TENANT_FACTS, np.mean(rows, axis=0).tolist(), strict=True))
            for name, rows in sorted(details.tenants.items())
        },
    }


def own_settings_note(names: Collection[str]) -> str:
    who = "it" if len(names) == 1 else "each"
    others = "and every other policy under the scenario's"
    return f"{', '.join(names)} ran under the settings that {who} chose, {others}"


def fault_notes(scenario: Scenario) -> list[str]:
    if isinstance(scenario, MixedScenario):
        return list(dict.fromkeys(note for part in scenario.scenarios.values() for note in fault_notes(part)))
    return [faults.note()] if isinstance(faults := getattr(scenario, "faults", None), Faults) else []


def _play_all(
    policies: Mapping[str, Policy], episodes: Sequence[Episode], goal: Goal, details: Mapping[str, Details]
) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Each policy's name and metrics, as it ends."""

    def measured(name: str, stop: threading.Event | None = None) -> tuple[str, dict[str, np.ndarray]]:
        simulator = play(policies[name], episodes, stop=stop)
        add_details(details[name], simulator)
        return name, measure_all(simulator, goal)

    # Users' policies may share a state, such as NumPy's random numbers.
    are_own = all(type(each).__module__.startswith("agmarl.") for each in policies.values())
    if not are_own or max(len(episode.nodes) for episode in episodes) * len(episodes) < _THREADS_FROM:
        yield from map(measured, policies)
        return
    with side_by_side() as (pool, stop):
        running = [pool.submit(measured, name, stop) for name in policies]
        yield from (each.result() for each in as_completed(running))


def compare(
    scenario: Scenario,
    policies: Mapping[str, Policy],
    goal: Goal,
    seeds: Sequence[int],
    split: Split = Split.TEST,
    progress: Callable[[int], None] | None = None,
) -> Comparison:
    """`progress` hears how many episodes are done, over all policies."""
    parts: dict[str, list[dict[str, np.ndarray]]] = {name: [] for name in policies}
    details = {name: Details() for name in policies}
    at_once, done = max(_MOST_SLOTS // scenario.size(split)[0], 1), 0
    for first in range(0, len(seeds), at_once):
        episodes = [scenario.episode(seed, split) for seed in seeds[first : first + at_once]]
        for name, metrics in _play_all(policies, episodes, goal, details):
            parts[name].append(metrics)
            done += len(episodes)
            if progress:
                progress(done)
    samples = {
        name: {metric: np.concatenate([part[metric] for part in each]) for metric in each[0]}
        for name, each in parts.items()
    }
    settings = {name: each.written() for name, each in policies.items() if isinstance(each, WithOwnSettings)}
    notes = [*scenario.notes(), *fault_notes(scenario)]
    notes += [own_settings_note(settings)] if settings else []
    notes += [f"{name} {each.described}" for name, each in policies.items() if isinstance(each, RestartRule)]
    estimated = scenario.prices_estimated
    return Comparison(scenario.name, split, list(seeds), goal, notes, samples, details, settings, estimated)

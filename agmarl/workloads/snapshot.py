"""A user's cluster and its mix of pods. What a snapshot cannot tell is assumed, and said."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from agmarl.cluster.objects import Snapshot
from agmarl.config import NonNegative, Positive, Share
from agmarl.errors import InputError
from agmarl.inputs.reader import read_snapshot
from agmarl.workloads.catalog import Catalog
from agmarl.workloads.episode import DAY, FOREVER, HOUR, Episode
from agmarl.workloads.faults import Faults
from agmarl.workloads.scenario import Scenario, Split, draw_key
from agmarl.workloads.timeline import holdout_note, timeline_episode
from agmarl.workloads.timing import daily_cycle, poisson, replica_spans, tick_times


@dataclass(kw_only=True)
class FileScenario(Scenario):
    """A scenario on the nodes and pods of a user's files."""

    PATH_KEYS: ClassVar[tuple[str, ...]] = ("files",)

    files: list[str]
    holdout: Annotated[float, Meta(ge=0, lt=1)]  # of a timeline: the last part, for testing only
    cpu_usage: Positive  # over the request
    faults: Faults
    tenant_weights: dict[str, Positive] = field(default_factory=dict)  # 1 for any other

    def __post_init__(self) -> None:
        if not self.files:
            raise ValueError("Name the cluster's files, as in scenario.files=[cluster.json]")

    def contents(self) -> Snapshot:
        raise NotImplementedError

    def files_read(self) -> list[Path]:
        return [Path(file) for file in self.files]

    @cached_property
    def catalog(self) -> Catalog:
        snapshot = self.contents()
        catalog = Catalog(snapshot.nodes, snapshot.pods)
        for kind, found in (("Ready node", catalog.node_objects), ("pod but DaemonSets'", catalog.templates)):
            if not found:
                raise InputError(f"{', '.join(self.files)}: no {kind} is there; add a file that has some")
        catalog.pods["cpu_usage"] *= self.cpu_usage
        return catalog

    def size(self, split: Split) -> tuple[int, int]:
        return len(self.catalog.nodes), max(node.gpus for node in self.catalog.node_objects)


@dataclass(kw_only=True)
class SnapshotScenario(FileScenario):
    hours: Positive
    load: Positive  # a factor on each application's pods
    daily_swing: Share
    rollouts: NonNegative  # per service and day
    job_hours: Positive  # for a job whose duration is not given

    @cached_property
    def _snapshot(self) -> Snapshot:
        snapshot = read_snapshot(self.files, self.inputs)
        if unready := sum(not node.ready for node in snapshot.nodes):
            snapshot.notes.append(f"nodes that are not Ready, left out: {unready}")
        snapshot.nodes = [node for node in snapshot.nodes if node.ready]
        arrivals = [pod.arrival for pod in snapshot.pods if pod.arrival is not None]
        earliest = min(arrivals, default=0.0)
        for pod in snapshot.pods:
            pod.arrival = None if pod.arrival is None else pod.arrival - earliest
        return snapshot

    def contents(self) -> Snapshot:
        return self._snapshot

    @cached_property
    def _timeline_length(self) -> float:
        """0 unless the pods come with their arrivals."""
        pods = self.catalog.templates
        last = max(pod.arrival or 0.0 for pod in pods)
        return last and max(last + HOUR, *((pod.arrival or 0.0) + (pod.duration or 0.0) for pod in pods))

    def notes(self) -> list[str]:
        assumed = (
            f"the files have no arrivals, so replicas swing by {self.daily_swing:.0%} over the day, services "
            f"roll out {self.rollouts:g} times a day, and jobs recur; `agmarl record` measures these instead"
        )
        return self._snapshot.notes + (holdout_note(self.holdout) if self._timeline_length else [assumed])

    @cached_property
    def _services(self) -> list[list[int]]:
        """The templates of each application that is no job."""
        members = defaultdict(list)
        for row in np.flatnonzero(~self.catalog.pods["job"]):
            members[self.catalog.pods["application"][row]].append(row)
        return list(members.values())

    def draw(self, rng: np.random.Generator, split: Split) -> Episode:
        if length := self._timeline_length:
            episode, _ = timeline_episode(self.catalog, length, self.holdout, self.tenant_weights, rng, split)
        else:
            demand = self.load * daily_cycle(
                tick_times(self.hours * HOUR), self.daily_swing, rng.integers(2) / 2
            )
            parts = zip(self._service_pods(rng, demand), self._job_pods(rng, demand), strict=True)
            rows, arrival, duration = map(np.concatenate, parts)
            episode = self.catalog.episode(
                draw_key(rng), self.hours * HOUR, rows, arrival, duration, self.tenant_weights
            )
            self.catalog.pin(episode)
        self.faults.inflict(rng, episode)
        return episode

    def _service_pods(self, rng: np.random.Generator, demand: np.ndarray) -> tuple[np.ndarray, ...]:
        counts = np.array([len(members) for members in self._services], np.int64)
        wanted = np.maximum(np.rint(counts[:, None] * demand), 1).astype(np.int64)
        service, replica, arrival, duration = replica_spans(rng, wanted, np.full(len(counts), self.rollouts))
        members = np.array([row for rows in self._services for row in rows], np.int64)
        return members[(counts.cumsum() - counts)[service] + replica % counts[service]], arrival, duration

    def _job_pods(self, rng: np.random.Generator, demand: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each job pod runs at the start, and recurs so that one copy runs on average."""
        jobs = np.flatnonzero(self.catalog.pods["job"])
        given = [self.catalog.templates[row].duration for row in jobs]
        mean = np.array([duration or self.job_hours * HOUR for duration in given]).clip(60, FOREVER)
        times, again = poisson(rng, (DAY / mean)[:, None] * demand)
        which = np.concatenate([np.arange(len(jobs)), again])
        return (
            jobs[which],
            np.append(np.zeros(len(jobs)), times),
            mean[which] * rng.gamma(8, 1 / 8, len(which)),
        )

"""The DLRM trace, sampled down to a small cluster. Its early days train, and its late days test."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from agmarl.cluster import arrays
from agmarl.cluster.objects import Node, NodeRules, Pod
from agmarl.cluster.resources import GPU, PODS
from agmarl.config import Positive
from agmarl.errors import InputError
from agmarl.inputs.dlrm import DlrmTrace, read_dlrm
from agmarl.inputs.downloads import find_fetched
from agmarl.workloads.catalog import Catalog
from agmarl.workloads.episode import FOREVER, HOUR, Episode
from agmarl.workloads.faults import Faults
from agmarl.workloads.fleet import Fleet, pool_rules
from agmarl.workloads.scenario import Scenario, Split, draw_key

_STEPS = 744  # at which demand is measured: hours, for the whole trace


@dataclass(kw_only=True)
class DlrmScenario(Scenario):
    PATH_KEYS: ClassVar[tuple[str, ...]] = ("trace",)

    trace: str | None  # by default where `agmarl data fetch` puts it
    hours: Positive
    holdout: Annotated[float, Meta(gt=0, lt=1)]  # the last part of the trace, for testing only
    load: Positive  # the peak requests of the sampled applications, over capacity
    cpu_usage: Positive  # over the request
    fleet: Fleet
    gpu_pool: str  # the dedicated pool of the instances with a GPU
    faults: Faults

    def __post_init__(self) -> None:
        if self.gpu_pool not in self.fleet.pools:
            raise ValueError(f"`gpu_pool` must be one of {', '.join(self.fleet.pools)}")

    def size(self, split: Split) -> tuple[int, int]:
        return self.fleet.size()

    def files_read(self) -> list[Path]:
        return [Path(self.trace) if self.trace else find_fetched("alibaba-dlrm-2025")]

    @cached_property
    def _instances(self) -> DlrmTrace:
        return read_dlrm(self.files_read()[0])

    @cached_property
    def _length(self) -> float:
        times = np.concatenate([self._instances.created, self._instances.deleted])
        return max(times[np.isfinite(times)].max(), HOUR)

    @cached_property
    def _demand(self) -> np.ndarray:
        """[applications, steps, 4]: CPU, memory, GPU and the nodes that the replica limit calls for."""
        trace = self._instances
        change = np.zeros((trace.application.max() + 1, _STEPS + 2, PODS + 1))
        amounts = np.column_stack([trace.requests, (trace.per_node > 0) / np.maximum(trace.per_node, 1)])
        for times, sign in ((trace.created, 1), (trace.deleted, -1)):
            steps = np.ceil(np.minimum(times / self._length * _STEPS, _STEPS + 1)).astype(int)
            np.add.at(change, (trace.application, steps), sign * amounts)
        return change.cumsum(axis=1).astype(np.float32)

    def window(self, rng: np.random.Generator, split: Split) -> tuple[float, float]:
        boundary = self._length * (1 - self.holdout)
        first, last = (boundary, self._length) if split == Split.TEST else (0.0, boundary)
        length = min(self.hours * HOUR, last - first)
        start = first + rng.random() * (last - first - length)
        return start, start + length

    def _sample(self, rng: np.random.Generator, nodes: list[Node], start: float, end: float) -> list[int]:
        """Applications in random order, each taken if the peak demand then stays within the target."""
        steps = slice(int(start / self._length * _STEPS), int(end / self._length * _STEPS) + 1)
        demand = self._demand[:, steps]
        peaks = demand.max(axis=1)
        in_gpu_pool = np.array([node.instance_type == self.gpu_pool for node in nodes])
        sizes = np.column_stack([arrays.allocatable(nodes)[:, :PODS], np.ones(len(nodes))])
        targets = self.load * np.array([sizes[~in_gpu_pool].sum(axis=0), sizes[in_gpu_pool].sum(axis=0)])
        pool = (peaks[:, GPU] > 0.5).astype(int)
        totals, chosen = np.zeros((2, demand.shape[1], PODS)), []
        for application in rng.permutation(np.flatnonzero((peaks <= targets[pool] + 0.5).all(axis=1))):
            total = totals[pool[application]] + demand[application, :, :PODS]
            if (total <= targets[pool[application], :PODS] + 0.5).all():
                totals[pool[application]] = total
                chosen.append(application)
        return chosen

    def draw(self, rng: np.random.Generator, split: Split) -> Episode:
        trace, nodes = self._instances, self.fleet.draw(rng)
        start, end = self.window(rng, split)
        chosen = np.isin(trace.application, self._sample(rng, nodes, start, end))
        rows = np.flatnonzero(chosen & (trace.created < end) & (trace.deleted > start))
        if not len(rows):
            raise InputError(f"{self.files_read()[0]}: no application fits; raise scenario.fleet.min_nodes")
        described = np.column_stack([trace.application[rows], trace.requests[rows], trace.per_node[rows]])
        shapes, template = np.unique(described, axis=0, return_inverse=True)
        catalog = Catalog(nodes, [self._template(*shape[:4]) for shape in shapes.tolist()])
        catalog.pods["replica_limit"] = shapes[:, 4]
        catalog.pods["cpu_usage"] *= self.cpu_usage
        arrival = np.maximum(trace.created[rows], start)
        duration = np.where(trace.deleted[rows] < end, trace.deleted[rows] - arrival, FOREVER)
        episode = catalog.episode(draw_key(rng), end - start, template, arrival - start, duration)
        self.fleet.equip(episode)
        self.faults.inflict(rng, episode)
        return episode

    def _template(self, application: int, cpu: int, memory: int, gpu: int) -> Pod:
        name, rules = f"app-{application}", pool_rules(self.gpu_pool) if gpu else NodeRules()
        return Pod(
            name=name, application=name, cpu_milli=cpu, memory_bytes=memory, gpu_milli=gpu, rules=rules
        )

"""Binds a second behind a real API server, on nodes that are in use, and what sampling nodes costs."""

import asyncio
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Raw

from agmarl.cluster.choice import Choice, Policy
from agmarl.cluster.view import View
from agmarl.composition import ConfigSource
from agmarl.evaluation.comparison import compare
from agmarl.evaluation.experiment import evaluate_config, load_scenario
from agmarl.policies.registry import load_policy
from agmarl.serving.access import find_access
from agmarl.serving.api import Api
from agmarl.serving.live import identify
from agmarl.serving.watch import Watcher
from scripts.benchmarks._kept import print_markdown
from scripts.benchmarks._measured import change
from scripts.benchmarks.serving import place_of, serving
from tests.control_plane import HOW_TO_INSTALL, ControlPlane, is_installed, node_manifest, wait_until
from tests.serving.support import create_pods, replica, scheduler_config

NODES, RESIDENTS, PODS, ROUNDS = 1000, 6000, 1500, 3
SAMPLING, ALL = {"percentageOfNodesToScore": 0}, {"percentageOfNodesToScore": 100}
SAMPLED_SHARE = 0.42  # kube-scheduler's default at 1,000 nodes
_QUEUED = "/api/v1/namespaces/default/pods?labelSelector=pod-template-hash%3Dqueued"


class _BindTimes:
    """A sink for the pod watch."""

    def __init__(self) -> None:
        self.times: dict[str, float] = {}

    def put(self, source: Raw, listed: bool) -> str:
        name = identify(source).name
        if name.startswith("app") and b'"nodeName":' in bytes(source):
            self.times.setdefault(name, time.perf_counter())
        return name

    def delete(self, source: Raw) -> None:
        pass

    def keep_only(self, keys: set[str]) -> None:
        pass


def check_guards(plane: ControlPlane) -> None:
    """No service has half of its replicas on one node, or all in one zone."""
    hosts = defaultdict(list)
    for pod in plane.request("GET", _QUEUED)["items"]:
        hosts[pod["metadata"]["labels"]["app"]].append(int(pod["spec"]["nodeName"].removeprefix("node-")))
    for name, nodes in hosts.items():
        zones = {place_of(node)["topology.kubernetes.io/zone"] for node in nodes}
        if 2 * max(Counter(nodes).values()) >= len(nodes) or len(zones) == 1:
            raise RuntimeError(f"the guards did not hold for {name}, which is on the nodes {nodes}")


async def bind_rate(plane: ControlPlane, config: dict[str, Any], pods: int) -> float:
    """Pods a second, from the first bind to the last, with all of them queued before the scheduler starts."""
    create_pods(
        plane, [replica(f"app{n % 97}", n, "queued", cpu=f"{100 + n % 9 * 100}m") for n in range(pods)]
    )
    binds = _BindTimes()
    async with Api(find_access(plane.kubeconfig)) as api:
        watcher = Watcher(api, "pods", binds)
        watching = asyncio.create_task(watcher.run())
        await asyncio.to_thread(wait_until, lambda: watcher.fresh, "the watch")
        scheduler = await asyncio.to_thread(plane.start_scheduler, config)
        await asyncio.to_thread(wait_until, lambda: len(binds.times) == pods, "the binds", 600)
        watching.cancel()
    plane.stop(scheduler)
    if config["extenders"]:
        check_guards(plane)
    plane.request("DELETE", f"{_QUEUED}&gracePeriodSeconds=0")
    return (pods - 1) / (max(binds.times.values()) - min(binds.times.values()))


def fill(plane: ControlPlane) -> None:
    """Hardly two nodes are alike, so that the extender scores each."""
    rng, residents = np.random.default_rng(0), []
    for number in range(NODES):
        plane.create_node(node_manifest(f"node-{number}", labels=place_of(number)))
    for number, node in enumerate(rng.permutation(RESIDENTS) % NODES):
        requests = {"cpu": f"{rng.integers(50, 600)}m", "memory": f"{rng.integers(128, 2048)}Mi"}
        residents.append(pod := replica(f"resident{number % 997}", number, **requests))
        pod["spec"]["nodeName"] = f"node-{node}"
    create_pods(plane, residents)


def rates() -> None:
    """Single rates are noisy, so the set-ups take turns."""
    alone, found = scheduler_config(0) | {"extenders": []}, []
    with tempfile.TemporaryDirectory() as folder, ControlPlane(folder) as plane:
        fill(plane)
        for _ in range(ROUNDS):
            found.append([asyncio.run(bind_rate(plane, alone | SAMPLING, PODS))])
            with serving(Path(folder), plane.kubeconfig) as served:
                config = scheduler_config(served.port)
                found[-1] += [asyncio.run(bind_rate(plane, config | each, PODS)) for each in (SAMPLING, ALL)]
    titles = "kube-scheduler alone, sampling", "Enforce mode, sampling", "Enforce mode, all nodes"
    by_setup = np.transpose(found)
    rows = [
        [
            title,
            f"{np.median(own):.0f}",
            "{:.2f} ({:.2f} to {:.2f})".format(*np.percentile(ratios, [50, 0, 100])),
        ]
        for title, own, ratios in zip(titles, by_setup, by_setup / by_setup[0], strict=True)
    ]
    print_markdown([f"Medians of {ROUNDS} rounds", "Pods a second", "Over the first"], rows)


class Sampled(Policy):
    """As kube-scheduler, it goes round the nodes until it has found enough that fit."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def choose(self, view: View) -> Choice:
        feasible, slots = view.pod.feasible.copy(), view.pod.feasible.shape[1]
        for row, present, decisions in zip(feasible, view.nodes.present, view.cluster.decisions, strict=True):
            order = np.roll(np.arange(slots), -int(decisions * SAMPLED_SHARE * slots))
            row[order[row[order]][int(SAMPLED_SHARE * present.sum()) + 1 :]] = False
        return self._policy.choose(view._replace(pod=view.pod._replace(feasible=feasible)))


def cost_of_sampling(episodes: int = 6) -> None:
    large = "scenario.fleet.min_nodes=300", "scenario.fleet.max_nodes=300", "scenario.hours=8"
    config = evaluate_config(ConfigSource("evaluate", large))
    policies = {"all": load_policy("default"), "sampled": Sampled(load_policy("default"))}
    found = compare(load_scenario(config.scenario), policies, config.goal, range(episodes)).samples
    metrics = ["cost", "evictions", "disruptions", "penalty"]
    changes = [change(found["sampled"], found["all"], metric) for metric in metrics]
    print_markdown(["", *metrics], [[f"Sampling {SAMPLED_SHARE:.0%} of 300 slots", *changes]])


def run() -> None:
    cost_of_sampling()
    if is_installed():
        rates()
    else:
        print(f"skipped the rates: it {HOW_TO_INSTALL}")

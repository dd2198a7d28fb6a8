"""Decisions per second at 64 nodes: MAPPO beside stock RLlib, and the simulator alone."""

import time
from contextlib import closing

from agmarl.composition import Recipe
from agmarl.decision.observation import Observer
from agmarl.policies.registry import load_policy
from agmarl.sim.simulator import Simulator
from agmarl.training.cluster import ray_cluster
from agmarl.training.config import TrainConfig, train_config
from agmarl.training.trainer import Trainer
from agmarl.workloads.scenario import Split

NODES = ("scenario.fleet.min_nodes=64", "scenario.fleet.max_nodes=64")


def training_rate(config: TrainConfig, warm_up: int, timed: int) -> float:
    with closing(Trainer(config.algorithm_settings(), config.plan(), config.decisions)) as trainer:
        rows = [trainer.step() for _ in range(warm_up + timed)]
    first, last = rows[warm_up - 1], rows[-1]
    return (last["decisions"] - first["decisions"]) / (last["seconds"] - first["seconds"])


def simulator_rates(config: TrainConfig, clusters: int = 16, steps: int = 3000) -> tuple[float, float]:
    """Alone and with features, under `bin-pack`, whose own time is left out."""
    task, policy = config.plan().task, load_policy("bin-pack")
    simulator = Simulator([task.scenario.episode(seed, Split.TRAIN) for seed in range(clusters)])
    observer, goal, stepping, observing = Observer(task.decision), task.goal.weights, 0.0, 0.0
    observer.observe(simulator.view, goal)  # compiles
    for _ in range(steps):
        choice, began = policy.choose(simulator.view), time.perf_counter()
        observer.observe(simulator.view, goal)
        observed = time.perf_counter()
        simulator.step(choice)
        observing, stepping = observing + observed - began, stepping + time.perf_counter() - observed
    decisions = simulator.view.cluster.decisions.sum()
    return decisions / stepping, decisions / (stepping + observing)


def run() -> None:
    mappo = train_config(Recipe("train", NODES))
    own = mappo.algorithm
    equal = {
        "batch": own["clusters"] * own["steps"],
        "minibatch": own["minibatch"],
        "epochs": own["epochs"],
        "width": mappo.encoder["width"],
    }
    overrides = [f"algorithm.{key}={value}" for key, value in equal.items()]
    reference = train_config(Recipe("train", [*NODES, "algorithm=rllib_reference", *overrides]))
    alone, with_features = simulator_rates(mappo)
    print(f"simulator: {alone:,.0f} decisions/s on one core, {with_features:,.0f} with features")
    with ray_cluster(mappo.ray, mappo.algorithm_settings()):
        # MAPPO is timed after the first pods' burst, when the clusters are in their usual state.
        ours, theirs = training_rate(mappo, 8, 12), training_rate(reference, 1, 1)
    print(f"training with one env runner and {equal}")
    print(f"mappo {ours:,.0f} decisions/s, rllib_reference {theirs:,.0f}: {ours / theirs:.1f} times")

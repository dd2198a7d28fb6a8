"""Decisions per second: MAPPO beside stock RLlib and a bare torch loop, and the simulator alone."""

import time
from contextlib import closing

import numpy as np
import torch

from agmarl.composition import Recipe
from agmarl.decision.observation import Observer
from agmarl.envs.arena import Arena
from agmarl.policies.registry import load_policy
from agmarl.sim.simulator import Simulator
from agmarl.training.cluster import ray_cluster
from agmarl.training.config import TrainConfig, train_config
from agmarl.training.mappo.objective import mappo_loss, minibatch, policy_advantages
from agmarl.training.mappo.rollout import Sampler
from agmarl.training.memory import keep_freed_memory
from agmarl.training.trainer import Trainer
from agmarl.workloads.scenario import Split

CLUSTERS = {64: 64, 256: 16}  # by nodes; the reference would take minutes for a larger batch
WARM_UP, TIMED = 4, 12  # iterations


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


def bare_rate(config: TrainConfig) -> float:
    """The same model, sampler and loss in one process, without Ray or RLlib's loop."""
    from agmarl.training.mappo.algorithm import MappoConfig

    settings, plan, rng = config.algorithm_settings(), config.plan(), np.random.default_rng(0)
    torch.set_num_threads(settings.threads)
    keep_freed_memory()
    module = MappoConfig().for_plan(settings, plan).get_default_rl_module_spec().build()
    seeds = [(plan.seed, 0, b) for b in range(settings.clusters)]
    sampler = Sampler(Arena(settings.varied(plan.task), seeds, staggered=True), settings, rng)
    optimizer, ended = torch.optim.Adam(module.parameters(), settings.learning_rate, fused=True), []
    for _ in range(WARM_UP + TIMED):
        columns = sampler.collect(module.eval())
        columns, decisions = columns | policy_advantages(columns), len(columns["winner"])
        module.train()
        for rows in np.array_split(rng.permutation(decisions), decisions // settings.minibatch):
            batch = minibatch(columns, rows, rng, settings.value_share)
            optimizer.zero_grad()
            mappo_loss(settings, module, batch, module._forward(batch))[0].backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), settings.max_gradient)
            optimizer.step()
        ended.append(time.perf_counter())
    return TIMED * decisions / (ended[-1] - ended[WARM_UP - 1])


def compare(nodes: int, clusters: int) -> None:
    recipe = Recipe("train", [f"scenario.fleet.{end}_nodes={nodes}" for end in ("min", "max")])
    mappo = train_config(recipe.plus(f"algorithm.clusters={clusters}"))
    in_driver = train_config(recipe.plus(f"algorithm.clusters={clusters}", "algorithm.env_runners=0"))
    own = mappo.algorithm
    equal = {
        "batch": own["clusters"] * own["steps"],
        "minibatch": own["minibatch"],
        "epochs": own["epochs"],
        "width": mappo.encoder["width"],
    }
    overrides = [f"algorithm.{key}={value}" for key, value in equal.items()]
    alone, with_features = simulator_rates(mappo)
    print(f"{nodes} nodes, {equal}")
    print(f"  simulator: {alone:,.0f} decisions/s on one core, {with_features:,.0f} with features")
    theirs = training_rate(train_config(recipe.plus("algorithm=rllib_reference", *overrides)), 1, 1)
    bare = bare_rate(mappo)
    print(f"  rllib_reference {theirs:,.0f} decisions/s, a bare torch loop {bare:,.0f}")
    for name, config in (("with one env runner", mappo), ("sampling in the driver", in_driver)):
        ours = training_rate(config, WARM_UP, TIMED)
        print(f"  mappo {name} {ours:,.0f}: {ours / theirs:.1f} and {ours / bare:.2f} times", flush=True)


def run() -> None:
    config = train_config(Recipe("train"))
    with ray_cluster(config.ray, config.algorithm_settings()):
        for nodes, clusters in CLUSTERS.items():
            compare(nodes, clusters)

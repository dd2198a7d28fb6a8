"""What the GNN, the order that follows stress and waiting add, each where it should matter."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agmarl.policies.bundle import load_bundle, save_bundle
from agmarl.runs.folder import RunFolder
from agmarl.training.compare import difference
from scripts.benchmarks._kept import KEPT, cluster, print_markdown, trained
from scripts.benchmarks._measured import SEEDS, Samples, Test, change, has_data, mean_of, measured

DECISIONS = {"hierarchy": 120_000, "local": 150_000}  # by encoder; these take about equally long
GNN_CELLS = ("churn", "azure")
GPU_CELL, GPU_EPISODES = "gpu_mixed", 5
GPU_SEEDS = range(10, 18)  # runs differ much there; the cell was chosen with lower seeds
METRICS = {"penalty": "Penalty", "cost": "Dollars", "disruptions": "Disruptions", "wait_p95": "p95 wait"}


def _row(title: str, own: Samples, without: Samples) -> list[str]:
    return [title, *(change(own, without, metric) for metric in METRICS)]


def _by_encoder(scenario: str, seeds: Sequence[int], *overrides: str) -> list[list[Samples]]:
    """With the GNN and without it, for each seed. `overrides` are for the tests."""
    runs = {name: [KEPT / "ablation" / f"{scenario}-{name}-{seed}" for seed in seeds] for name in DECISIONS}
    trained(
        {
            run: [f"scenario={scenario}", f"encoder={name}", f"decisions={DECISIONS[name]}", f"seed={seed}"]
            for name, each in runs.items()
            for seed, run in zip(seeds, each, strict=True)
        }
    )
    tests = {run: Test(run, scenario, overrides) for each in runs.values() for run in each}
    found = measured(tests.values())
    for name, each in runs.items():
        seconds = sum(RunFolder(run).progress().seconds for run in each) / len(each)
        penalties = (f"{found[tests[run]]['penalty'].mean():.3f}" for run in each)
        print(f"{scenario}, {name}: {seconds:.0f} s,", *penalties)
    return [[found[tests[run]] for run in each] for each in runs.values()]


def gnn(scenario: str) -> list[str]:
    return _row(f"The GNN, on {scenario}", *map(mean_of, _by_encoder(scenario, SEEDS)))


def gnn_on_gpus() -> None:
    """Without the features for packing GPUs, only the graph shows what the other nodes have left."""
    runs, rows = _by_encoder(GPU_CELL, GPU_SEEDS, f"scenario.test_episodes={GPU_EPISODES}"), []
    for metric in ("penalty", "gpu_allocation"):
        own, without = ([run[metric].mean() for run in each] for each in runs)
        low, high = (difference(own, without)[end] / np.mean(without) for end in ("low", "high"))
        means = (f"{np.mean(each):.2f}" for each in (own, without))
        rows.append([metric, *means, change(*map(mean_of, runs), metric), f"[{low:+.1%}, {high:+.1%}]"])
    print_markdown([GPU_CELL, "With the GNN", "Without", "Change", "Welch's, across the seeds"], rows)


def _with_one_order() -> Path:
    bundle = load_bundle("default")
    bundle.path, levels = KEPT / "ablation" / "one-order", bundle.manifest.decision.levels
    levels["high"].order = levels["normal"].order
    save_bundle(bundle)
    return bundle.path


def switched_off() -> list[list[str]]:
    """In the shipped policy, which is not trained again."""
    no_waiting = ("scenario.waiting.limit=0",)
    without = {
        "The order that follows stress, on churn": Test(_with_one_order(), "churn"),
        "Waiting, on pressure, goal=responsive": Test(
            "default", "pressure", no_waiting, ("goal=responsive",)
        ),
        "Waiting, on tenants, goal=fair": Test("default", "tenants", no_waiting, ("goal=fair",)),
    }
    whole = {title: Test("default", test.scenario, given=test.given) for title, test in without.items()}
    found = measured([*whole.values(), *without.values()])
    return [_row(title, found[whole[title]], found[test]) for title, test in without.items()]


def run() -> None:
    with cluster():
        rows = [gnn(scenario) for scenario in GNN_CELLS]
        if has_data(GPU_CELL):
            gnn_on_gpus()
    print_markdown(["With it against without", *METRICS.values()], rows + switched_off())

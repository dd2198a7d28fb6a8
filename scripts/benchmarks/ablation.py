"""What the GNN, the order that follows stress and waiting add, each where it should matter."""

from pathlib import Path

from agmarl.policies.bundle import load_bundle, save_bundle
from agmarl.runs.folder import RunFolder
from scripts.benchmarks._kept import KEPT, cluster, print_markdown, trained
from scripts.benchmarks._measured import SEEDS, Samples, Test, change, mean_of, measured

DECISIONS = {"hierarchy": 120_000, "local": 150_000}  # by encoder; these take about equally long
GNN_CELLS = ("churn", "azure")
METRICS = {"penalty": "Penalty", "cost": "Dollars", "disruptions": "Disruptions", "wait_p95": "p95 wait"}


def _row(title: str, own: Samples, without: Samples) -> list[str]:
    return [title, *(change(own, without, metric) for metric in METRICS)]


def gnn(scenario: str) -> list[str]:
    runs = {name: [KEPT / "ablation" / f"{scenario}-{name}-{seed}" for seed in SEEDS] for name in DECISIONS}
    trained(
        {
            run: [f"scenario={scenario}", f"encoder={name}", f"decisions={DECISIONS[name]}", f"seed={seed}"]
            for name, each in runs.items()
            for seed, run in zip(SEEDS, each, strict=True)
        }
    )
    found = measured(Test(run, scenario) for each in runs.values() for run in each)
    for name, each in runs.items():
        seconds = sum(RunFolder(run).progress().seconds for run in each) / len(each)
        print(
            f"{scenario}, {name}: {seconds:.0f} s,",
            *(f"{found[Test(run, scenario)]['penalty'].mean():.3f}" for run in each),
        )
    means = (mean_of([found[Test(run, scenario)] for run in each]) for each in runs.values())
    return _row(f"The GNN, on {scenario}", *means)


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
    print_markdown(["With it against without", *METRICS.values()], rows + switched_off())

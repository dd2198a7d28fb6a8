"""What each part of the learner adds on `default`, and what a longer run does."""

from pathlib import Path

from agmarl.policies.registry import TUNED
from scripts.benchmarks._kept import KEPT, print_markdown, trained
from scripts.benchmarks._measured import SEEDS, Test, change, mean_of, measured
from scripts.benchmarks.quality import run_folder, train

NO_WAITING = "scenario.waiting.limit=0"
VARIANTS = {
    "no-gnn": ["encoder=local"],
    "no-centralized-critic": ["critic=local"],
    "fixed-order": ["decision.levels.high.order=[hint,util,cost,ft]"],
    # Each score is then a third of the goal-weighted sum, and a single one leaves nothing to filter.
    "weighted-sum": [
        "algorithm.blend=1",
        "algorithm.temperature=0.033",
        *(f"decision.levels.{level}.order=[hint,util]" for level in ("normal", "high")),
    ],
    "no-waiting": [NO_WAITING],
    "paper-reward": ["reward=paper"],
    "four-times-as-long": ["decisions=2400000"],
}


def _folders(name: str) -> dict[int, Path]:
    return {seed: KEPT / "ablation" / f"{name}-{seed}" for seed in SEEDS}


def run() -> None:
    runs, tests = (
        train("default", SEEDS),
        {"whole": [Test(run_folder("default", seed), "default") for seed in SEEDS]},
    )
    for name, overrides in VARIANTS.items():
        runs |= {folder: [*overrides, f"seed={seed}"] for seed, folder in _folders(name).items()}
        tested = (NO_WAITING,) if NO_WAITING in overrides else ()
        tests[name] = [Test(folder, "default", tested) for folder in _folders(name).values()]
    trained(runs)
    found = measured([rival := Test(TUNED, "default"), *(test for each in tests.values() for test in each)])
    whole, rows = [found[test] for test in tests["whole"]], []
    for name, each in tests.items():
        own = [found[test] for test in each]
        by_seed = ", ".join(f"{one['penalty'].mean():.3f}" for one in own)
        against = (change(mean_of(own), other) for other in (mean_of(whole), found[rival]))
        rows.append([name, by_seed, *against])
    print_markdown(["Variant", "Penalty by seed", "Against the whole", "Against tuned"], rows)

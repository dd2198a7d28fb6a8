"""Policies trained on 64 GPU nodes against FGD, on all 1,213 nodes of the trace."""

from pathlib import Path

import numpy as np

from agmarl.policies.linear import LinearPolicy, linear_features
from agmarl.policies.registry import TUNED
from agmarl.training.compare import across_seeds
from agmarl.training.export import export_tuned
from scripts.benchmarks._kept import KEPT, print_markdown, trained
from scripts.benchmarks._measured import SEEDS, Samples, Test, has_data, mean_of, measured
from scripts.benchmarks.gpu_packing import PUBLISHED

EPISODES, METRIC = 4, "gpu_allocation"


class GreedyRule(LinearPolicy):
    """The learner's features without learning: the node on which the reward's first guess grows least."""

    def __init__(self) -> None:
        weights = {"hole_waste": -1.0, "short_of_cpu": -0.5, "far_short_of_cpu": -0.5, "fragment": -0.1}
        changes = {f"{name}_change": weight for name, weight in weights.items()}
        super().__init__(np.array([changes.get(name, 0.0) for name in linear_features(packing=True)]))


def _test(policy: str | Path, pods: str) -> Test:
    return Test(policy, "gpu_packing", (f"scenario.pod_list={pods}", f"scenario.test_episodes={EPISODES}"))


def _lead(own: Samples, fgd: Samples) -> str:
    lead = across_seeds((own[METRIC] - fgd[METRIC]).tolist())  # Student's, over the episodes
    return f"{lead['mean']:+.2f} [{lead['low']:+.2f}, {lead['high']:+.2f}]"


def shipped() -> None:
    found, rows = measured(_test(policy, pods) for pods in PUBLISHED for policy in ("fgd", "gpu")), []
    for pods in PUBLISHED:
        fgd, own = found[_test("fgd", pods)], found[_test("gpu", pods)]
        rows.append([pods, *(f"{each[METRIC].mean():.2f}" for each in (fgd, own)), _lead(own, fgd)])
    print_markdown(["Pod list", "fgd", "gpu", "Lead, in points"], rows)


def retrained() -> None:
    folders = [KEPT / "gpu" / f"gpu_mixed-{seed}" for seed in SEEDS]
    trained({folder: [f"seed={seed}"] for seed, folder in zip(SEEDS, folders, strict=True)}, "train_gpu")
    if not (tuned := KEPT / "gpu" / TUNED).exists():
        export_tuned(folders[0], tuned)
    tests = {
        pods: [_test(policy, pods) for policy in ("fgd", f"class:{__name__}.GreedyRule", tuned, *folders)]
        for pods in PUBLISHED
    }
    found, rows = measured(test for each in tests.values() for test in each), []
    for pods, each in tests.items():
        fgd, rule, fitted, *own = ({METRIC: found[test][METRIC]} for test in each)
        by_seed = ", ".join(f"{one[METRIC].mean():.2f}" for one in own)
        interval = _lead(mean_of(own), fgd)
        rows.append(
            [pods, *(f"{each[METRIC].mean():.2f}" for each in (fgd, rule, fitted)), by_seed, interval]
        )
    print_markdown(["Pod list", "fgd", "Greedy rule", TUNED, "Learned, by seed", "Lead, in points"], rows)


def run() -> None:
    if has_data("gpu_mixed"):
        shipped()
        retrained()

"""Policies trained on 64 GPU nodes against FGD, on all 1,213 nodes of the trace."""

from agmarl.evaluation.statistics import paired_differences
from scripts.benchmarks._kept import KEPT, print_markdown, trained
from scripts.benchmarks._measured import SEEDS, Test, has_data, mean_of, measured
from scripts.benchmarks.gpu_packing import PUBLISHED

EPISODES, METRIC = 4, "gpu_allocation"


def run() -> None:
    if not has_data("gpu_mixed"):
        return
    folders = [KEPT / "gpu" / f"gpu_mixed-{seed}" for seed in SEEDS]
    trained({folder: [f"seed={seed}"] for seed, folder in zip(SEEDS, folders, strict=True)}, "train_gpu")
    tests = {
        pods: [
            Test(policy, "gpu_packing", (f"scenario.pod_list={pods}", f"scenario.test_episodes={EPISODES}"))
            for policy in ("fgd", *folders)
        ]
        for pods in PUBLISHED
    }
    found, rows = measured(test for each in tests.values() for test in each), []
    for pods, each in tests.items():
        fgd, *own = ({METRIC: found[test][METRIC]} for test in each)
        lead = paired_differences(mean_of(own), fgd)[METRIC]
        by_seed = ", ".join(f"{one[METRIC].mean():.2f}" for one in own)
        interval = f"{lead['mean']:+.2f} [{lead['low']:+.2f}, {lead['high']:+.2f}]"
        rows.append([pods, f"{fgd[METRIC].mean():.2f}", by_seed, interval])
    print_markdown(["Pod list", "fgd", "Learned, by seed", "Lead, in points"], rows)

"""Policies trained on a cell against `best-stock` and `tuned`, and the shipped one on unseen workloads.

`AGMARL_SNAPSHOT` adds a cluster, as in the benchmark `stock`.
"""

from pathlib import Path

from agmarl.policies.registry import BEST_STOCK, TUNED
from scripts.benchmarks._kept import KEPT, print_markdown, trained_as_usual
from scripts.benchmarks._measured import SEEDS, Samples, Test, change, chosen_settings, mean_of, measured
from scripts.benchmarks.stock import AUTOSCALERS, SEARCH, SHIPPED, workloads

METRICS = {"cost": "Dollars", "evictions": "Evictions", "wait_p95": "p95 wait"}
TRAINED_ON, UNSEEN = ("default", "churn", "azure"), ("pressure", "dlrm")

Cell = tuple[str, tuple[str, ...]]  # a scenario and its overrides


def cells(*names: str) -> dict[str, Cell]:
    return {
        f"{name}, {title}": (scenario, (*given, f"scenario.autoscaler.kind={kind}"))
        for name, (scenario, given) in workloads(*names).items()
        for kind, title in AUTOSCALERS.items()
    }


def _test(policy: str | Path, cell: Cell, *more: str) -> Test:
    return Test(policy, cell[0], given=(*cell[1], *more))


def _against_stock(own: Samples, stock: Samples) -> list[str]:
    beside = (
        change(own, stock, key) if stock[key].any() else f"{own[key].mean():.1f} for 0" for key in METRICS
    )
    return [change(own, stock), *beside]


def on_the_cell(chosen: dict[str, Cell]) -> None:
    """The autoscaler's settings are searched for the first seed, and the others share them."""
    folders = {name: KEPT / "contest" / name for name in chosen}
    trained_as_usual(
        {folders[name]: [f"scenario={cell[0]}", *cell[1]] for name, cell in chosen.items()}, SEEDS
    )
    runs = {name: [folder / str(seed) for seed in SEEDS] for name, folder in folders.items()}
    tests = {
        name: [_test(BEST_STOCK, cell), _test(TUNED, cell, *SEARCH), _test(runs[name][0], cell, *SEARCH)]
        for name, cell in chosen.items()
    }
    measured(test for each in tests.values() for test in each)
    for name, cell in chosen.items():
        tests[name] += [_test(run, cell, *chosen_settings(tests[name][2])) for run in runs[name][1:]]
    found, rows = measured(test for each in tests.values() for test in each), []
    for name, each in tests.items():
        stock, tuned, *own = (found[test] for test in each)
        by_seed = ", ".join(change(one, tuned, interval=False) for one in own)
        rows.append([name, *_against_stock(mean_of(own), stock), change(mean_of(own), tuned), by_seed])
    print_markdown(["Trained on", "Penalty", *METRICS.values(), "Penalty against tuned", "By seed"], rows)


def unseen(chosen: dict[str, Cell]) -> None:
    alone = *SEARCH, f"policies=[{SHIPPED},{BEST_STOCK}]"
    tests = {name: (_test(SHIPPED, cell, *alone), _test(BEST_STOCK, cell)) for name, cell in chosen.items()}
    found = measured(test for pair in tests.values() for test in pair)
    rows = [[name, *_against_stock(found[own], found[stock])] for name, (own, stock) in tests.items()]
    print_markdown(["The shipped policy on", "Penalty", *METRICS.values()], rows)


def run() -> None:
    on_the_cell(cells(*TRAINED_ON))
    # The benchmark `stock` has the snapshot.
    unseen({name: cell for name, cell in cells(*UNSEEN).items() if cell[0] in UNSEEN})

"""`agmarl compare`: finished runs in groups of equal config, with intervals across their training seeds."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
from scipy import stats

from agmarl.config import suggest
from agmarl.console import number, print_table
from agmarl.errors import InputError
from agmarl.evaluation.comparison import RESULTS_FORMAT
from agmarl.evaluation.report import RESULTS
from agmarl.evaluation.returns import RETURN
from agmarl.evaluation.returns import UNITS as ENV_UNITS
from agmarl.files import write_atomic
from agmarl.policies.registry import TUNED
from agmarl.quoting import printable
from agmarl.runs.folder import BEST, RUN, RunFolder
from agmarl.runs.storage import fetched
from agmarl.runs.versioned import read_versioned
from agmarl.sim.metrics import METRICS
from agmarl.training.curves import USUAL_CURVES, Log, curve, curves_picture
from agmarl.training.domains import LEARNED

COMPARISON_FORMAT = 1
COMPARISON, CURVES = "comparison.json", "curves.png"
UNITS = {name: metric.unit for name, metric in METRICS.items()} | ENV_UNITS
_HEADLINES = ("penalty", RETURN)  # every run has one of them
_NO_EFFECT = ("seed", "out", "resume", "baselines", "tuned_decisions", "ray", "wandb")  # on a run's policy
_MEASURE = ("scenario", "goal", "env")
_SIMULATOR = "simulator"  # its version, which parts groups as a key of the config does


class Interval(TypedDict):
    mean: float
    low: float | None  # one seed has none
    high: float | None


def _interval(mean: float, error: float, freedom: float) -> Interval:
    reach = float(stats.t.ppf(0.975, freedom) * error) if error else 0.0
    return Interval(mean=mean, low=mean - reach, high=mean + reach)


def across_seeds(values: Sequence[float]) -> Interval:
    """Student's 95% interval. A bootstrap of three or five seeds would be far too narrow."""
    if len(values) < 2:
        return Interval(mean=float(values[0]), low=None, high=None)
    return _interval(float(np.mean(values)), np.std(values, ddof=1) / math.sqrt(len(values)), len(values) - 1)


def interquartile_mean(values: Sequence[float]) -> Interval:
    """The mean of the middle half of the seeds, with Tukey and McLaughlin's 95% interval.

    Under four seeds nothing is cut off, and it is `across_seeds`.
    """
    count, cut = len(values), len(values) // 4
    if not cut:
        return across_seeds(values)
    middle = np.sort(values)[cut:-cut]
    winsorized = np.clip(values, middle[0], middle[-1])
    error = math.sqrt(winsorized.var() * count / (len(middle) * (len(middle) - 1)))
    return _interval(float(middle.mean()), error, len(middle) - 1)


def difference(one: Sequence[float], other: Sequence[float]) -> Interval:
    """Of the means, with Welch's 95% interval."""
    mean = float(np.mean(one) - np.mean(other))
    if min(len(one), len(other)) < 2:
        return Interval(mean=mean, low=None, high=None)
    parts = [(float(np.var(each, ddof=1)) / len(each), len(each) - 1) for each in (one, other)]
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / count for part, count in parts) if variance else 1
    return _interval(mean, math.sqrt(variance), freedom)


class _Finished(NamedTuple):
    name: str
    seed: Any
    config: dict[str, Any]  # by dotted key
    metrics: dict[str, float]
    log: Log


def _flat(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value if isinstance(value, list | int | float | None) else str(value)


def _run_folders(place: str) -> dict[str, Path]:
    """The run there, the best run of a sweep, or each run of a multirun."""
    folder = fetched(place)
    if (folder / RUN).is_file():
        return {place: folder}
    inside = [folder / BEST / RUN] if (folder / BEST / RUN).is_file() else sorted(folder.glob(f"*/{RUN}"))
    if not inside and not (folder / COMPARISON).is_file():  # `compare runs/*` also meets its own folders
        raise InputError(f"{place}: holds no run; name the `out` of a run, a multirun or a finished sweep")
    return {f"{place.partition('?')[0].rstrip('/')}/{file.parent.name}": file.parent for file in inside}


def _read(name: str, folder: Path) -> _Finished:
    config = RunFolder(folder).stored_config()
    results = read_versioned(folder / RESULTS, RESULTS_FORMAT)
    try:
        measured = results["policies"][LEARNED]  # older results lack some metrics
        headline = RETURN if RETURN in measured else "penalty"
        metrics = {
            name: float(measured[name]["mean"]) for name in UNITS if name in measured or name == headline
        }
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{folder / RESULTS}: damaged; `agmarl train resume=RUN` writes it again") from None
    kept = {key: value for key, value in config.items() if key not in _NO_EFFECT}
    if config.get("warm_start"):  # its start may hold that rule
        kept["tuned_decisions"] = config["tuned_decisions"] if TUNED in config["baselines"] else None
    kept[_SIMULATOR] = results.get(_SIMULATOR, 1)
    return _Finished(name, config.get("seed"), dict(_flat(kept)), metrics, RunFolder(folder).logged())


def _shown(key: str, value: Any) -> str:
    if key.endswith("._target_"):
        name = str(value).rpartition(".")[2]
        key, value = key.removesuffix("._target_"), name.lower()[:-8] if name.endswith("Settings") else name
    return f"{key}={value}"


def _differing(configs: Sequence[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for config in configs for key in config)
    return [key for key in keys if any(each.get(key) != configs[0].get(key) for each in configs)]


def _label(config: dict[str, Any], configs: Sequence[dict[str, Any]]) -> str:
    """Another scenario or algorithm differs in many keys. Its name stands for those that go with it."""
    keys, shown = _differing(configs), []
    names = [key for key in keys if key.count(".") == 1 and key.endswith((".name", "._target_", ".make"))]
    for top in dict.fromkeys(key.partition(".")[0] for key in keys):
        naming = sorted((key for key in names if key.startswith(f"{top}.")), reverse=True)[:1]
        alike = [each for each in configs if all(each.get(key) == config.get(key) for key in naming)]
        shown += naming + [key for key in _differing(alike) if key.partition(".")[0] == top]
    return " ".join(_shown(key, config.get(key)) for key in shown)


def _grouped(places: Sequence[str], notes: list[str]) -> list[list[_Finished]]:
    groups: dict[str, dict[Any, _Finished]] = {}
    for name, folder in (found for place in places for found in _run_folders(place).items()):
        if not (folder / RESULTS).exists():
            notes.append(f"{name} is left out: it has not finished")
            continue
        run = _read(name, folder)
        group = groups.setdefault(json.dumps(run.config, sort_keys=True, default=str), {})
        if (earlier := group.setdefault(str(run.seed), run)) is not run:
            notes.append(f"{name} is left out: it has the config and the seed of {earlier.name}")
    if not groups:
        raise InputError(f"{', '.join(places)}: no run has finished; go on with `agmarl train resume=RUN`")
    return [list(group.values()) for group in groups.values()]


def _curves(group: list[_Finished], keys: Sequence[str]) -> dict[str, Any]:
    found = {key: curve([run.log for run in group], key) for key in keys or USUAL_CURVES}
    return {key: each for key, each in found.items() if each}


def compare_runs(places: Sequence[str], curves: Sequence[str] = ()) -> dict[str, Any]:
    """Each group's test metrics, its difference from the first group, and its `curves` of metrics.jsonl."""
    notes: list[str] = []
    groups = _grouped(places, notes)
    configs = [group[0].config for group in groups]
    differing = _differing(configs)
    logged = sorted({key for group in groups for run in group for row in run.log for key in row})
    for key in sorted(set(curves) - set(logged)):
        raise InputError(f"--curve: no run has logged {key!r}; {suggest(key, logged)}")
    if measures := [top for top in _MEASURE if any(key.startswith(f"{top}.") for key in differing)]:
        notes.append(
            f"the groups differ in {' and '.join(measures)}, and each was measured by its own; "
            "`agmarl evaluate` measures them alike"
        )
    if _SIMULATOR in differing:
        notes.append(
            "the groups were measured on different versions of the simulator, so their figures cannot be "
            "compared; `agmarl evaluate` measures their policies on today's"
        )
    samples = [
        {metric: [run.metrics[metric] for run in group] for metric in group[0].metrics} for group in groups
    ]
    described = [
        {
            "name": _label(group[0].config, configs) or "all",
            "config": {key: group[0].config.get(key) for key in differing},
            "runs": [run.name for run in group],
            "seeds": [run.seed for run in group],
            "metrics": {metric: across_seeds(values) for metric, values in sample.items()},
            "interquartile_means": {metric: interquartile_mean(values) for metric, values in sample.items()},
            "curves": _curves(group, curves),
            "against_first": None
            if sample is samples[0]
            else {
                metric: difference(values, samples[0][metric])
                for metric, values in sample.items()
                if metric in samples[0]
            },
        }
        for group, sample in zip(groups, samples, strict=True)
    ]
    return {"format": COMPARISON_FORMAT, "groups": described, "notes": notes}


def save_comparison(folder: Path, comparison: dict[str, Any]) -> Path | None:
    """Returns the picture of the curves, if there are any."""
    if not any(group["curves"] for group in comparison["groups"]):
        return None
    write_atomic(folder / COMPARISON, json.dumps(comparison, default=str) + "\n")
    write_atomic(folder / CURVES, curves_picture(comparison["groups"]))
    return folder / CURVES


def with_interval(value: Interval | None) -> str:
    if value is None:
        return "n/a"
    low, high = value["low"], value["high"]
    return number(value["mean"]) + (
        "" if low is None or high is None else f" [{number(low)}, {number(high)}]"
    )


def print_comparison(comparison: dict[str, Any], metrics: Sequence[str] = ()) -> None:
    groups = comparison["groups"]
    metrics = metrics or [name for name in _HEADLINES if any(name in group["metrics"] for group in groups)]
    print("Test results, with 95% intervals across training seeds")
    headings = ["config", "seeds", *(f"{metric} {UNITS[metric]}".strip() for metric in metrics)]
    headings.append(f"{metrics[0]}, interquartile mean")
    rows = [
        [
            group["name"],
            str(len(group["seeds"])),
            *(with_interval(group["metrics"].get(each)) for each in metrics),
            with_interval(group["interquartile_means"].get(metrics[0])),
        ]
        for group in groups
    ]
    if len(groups) > 1:
        headings.append(f"{metrics[0]} less the first's")
        for row, group in zip(rows, groups, strict=True):
            row.append(
                with_interval(group["against_first"].get(metrics[0])) if group["against_first"] else ""
            )
    print_table(headings, rows)
    for note in comparison["notes"]:
        print(printable(f"Note: {note}"))

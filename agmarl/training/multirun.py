"""Several runs side by side, and `agmarl train --multirun`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from agmarl.composition import ConfigSource, quoted
from agmarl.config import parse
from agmarl.console import say
from agmarl.errors import InputError
from agmarl.evaluation.comparison import RESULTS_FORMAT
from agmarl.evaluation.report import RESULTS
from agmarl.files import write_atomic
from agmarl.quoting import printable
from agmarl.runs.folder import RUN
from agmarl.runs.storage import Store, fetched
from agmarl.runs.versioned import read_versioned
from agmarl.training.cluster import ray_cluster
from agmarl.training.config import RunConfig, train_config
from agmarl.training.domains import LEARNED, domain_of
from agmarl.training.record import Run
from agmarl.training.resources import run_bundles
from agmarl.training.run import (
    baselines_ahead,
    finish,
    output_store,
    prepared,
    resumable,
    writing_to,
)
from agmarl.training.segment import reason

MULTIRUN, MULTIRUN_FORMAT = "multirun.json", 1


def cluster_for(configs: Sequence[RunConfig]) -> AbstractContextManager[None]:
    """The first config's cluster, or the connected one. It must hold the largest of these runs."""
    algorithms = [config.algorithm_settings() for config in configs]
    largest = max(algorithms, key=lambda each: sum(bundle["CPU"] for bundle in run_bundles(each, {})))
    return ray_cluster(configs[0].ray, largest, side_by_side=True)


def train_side_by_side(runs: Sequence[Run], group: str) -> dict[Path, str]:
    """Train each run to its end, from its last checkpoint, its `weights`, or else its config's start.

    `group` joins them in W&B, unless their configs name one. Returns, by folder, why a run failed.
    `run.finish` then gives a run its bundle and its report. To keep one cluster over several calls, make them
    inside `ray_cluster(..., side_by_side=True)`.
    """
    for run in runs:
        run.config.wandb = replace(run.config.wandb, group=run.config.wandb.group or group)
        run.begin()
        if run.weights is None and getattr(run.config, "warm_start", False):
            domain_of(run.config).choose_start(run)
    if not (unfinished := [run for run in runs if not run.finished]):
        return {}
    with cluster_for([run.config for run in unfinished]):
        from agmarl.training.run_queue import FixedRuns
        from agmarl.training.tuning import train_on_tune

        train_on_tune(queue := FixedRuns(unfinished))
    return {run.folder.path: reason(error) for run, error in queue.errors.items()}


def is_multirun(place: str) -> bool:
    return (fetched(place) / MULTIRUN).is_file()


def resumed_configs(place: str, source: ConfigSource) -> dict[str, RunConfig]:
    """Of each run in a multirun's folder. The first command's lists of values may be given again."""
    folder = fetched(place)
    index = read_versioned(folder / MULTIRUN, MULTIRUN_FORMAT)
    names = parse(list[str], index.get("runs"), f"{folder / MULTIRUN}: runs")
    if not names or any(Path(name).name != name or not (folder / name / RUN).is_file() for name in names):
        raise InputError(f"{folder / MULTIRUN}: names a run that is not there; resume each of the others")
    listed = {override.partition("=")[0] for override in source.variants()[0]} | {"out", "resume"}
    plain = replace(
        source, overrides=[each for each in source.overrides if each.partition("=")[0] not in listed]
    )
    return {name: train_config(plain.plus(f"resume={quoted(folder / name)}")) for name in names}


def _results(run: Run) -> dict[str, Any]:
    """A resume keeps a report that is still true."""
    if (file := run.folder.path / RESULTS).exists():
        results = read_versioned(file, RESULTS_FORMAT)
        if list(results.get("policies", ())) == [LEARNED, *run.config.baselines]:
            return results
    say(f"Finishing {printable(run.folder.path.name)}")
    return finish(run)[1]


def multirun(
    out: str | None, configs: Mapping[str, RunConfig]
) -> tuple[Store, dict[str, dict[str, Any]], dict[str, str]]:
    """Each config in the subfolder of its name. Returns the results and the failures by that name."""
    resumed = any(config.resume for config in configs.values())
    store, loaded = output_store(out, "multirun", resumed), dict[str, Any]()
    runs = {
        name: prepared(each, store.path / name, store, each.plan(loaded)) for name, each in configs.items()
    }
    first, results = next(iter(runs.values())), {}
    with writing_to(store, first.plan), baselines_ahead(first.config, first.plan):
        for run in runs.values():
            run.begin()
            if not run.finished:
                (run.folder.path / RESULTS).unlink(missing_ok=True)
        write_atomic(
            store.path / MULTIRUN, json.dumps({"format": MULTIRUN_FORMAT, "runs": list(runs)}) + "\n"
        )
        store.push()
        with resumable("train", store):
            for run in runs.values():
                domain_of(run.config).choose_start(run)
            errors = train_side_by_side(list(runs.values()), store.path.resolve().name)
            for name, run in runs.items():
                if run.folder.path not in errors:
                    results[name] = _results(run)
    return store, results, {path.name: error for path, error in errors.items()}

"""Runs that benchmarks share. They stay in runs/benchmarks, so a benchmark goes on where it was stopped."""

import hashlib
import json
import multiprocessing
import shutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from agmarl.composition import ConfigSource, quoted
from agmarl.evaluation.report import RESULTS
from agmarl.evolution.config import EvolveConfig, evolve_config
from agmarl.evolution.run import evolve
from agmarl.runs.folder import AUTOSCALER, RunFolder
from agmarl.training.cluster import ray_cluster
from agmarl.training.config import train_config
from agmarl.training.multirun import train_side_by_side
from agmarl.training.record import Run
from agmarl.training.run import finish
from agmarl.training.start import choose_start


def _version() -> str:
    """Runs of other code, configs or shipped bundles are never reused."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for pattern in ("agmarl/**/*.py", "configs/**/*.yaml", "scripts/benchmarks/*.py", "checkpoints/*/*.onnx"):
        for file in sorted(root.glob(pattern)):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:8]


KEPT = Path("runs/benchmarks", _version())
DEFAULT_EVOLUTION = KEPT / "evolve"


def cluster() -> AbstractContextManager[None]:
    config = train_config(ConfigSource("train"))
    return ray_cluster(config.ray, config.algorithm_settings(), side_by_side=True)


def stored(file: Path) -> Any:
    return json.loads(file.read_text()) if file.exists() else None


def place(folder: Path) -> str:
    """The override that starts an evolution in this folder, or resumes the one that is there."""
    return f"{'resume' if folder.exists() else 'out'}={quoted(folder)}"


def evolution_config(folder: Path, *overrides: str) -> EvolveConfig:
    return evolve_config(ConfigSource("evolve", [*overrides, place(folder)]))


def evolved(folder: Path, *overrides: str) -> dict[str, Any]:
    """The results of `agmarl evolve`."""
    return stored(folder / RESULTS) or evolve(evolution_config(folder, *overrides))[1]


def _train(runs: list[Run]) -> list[Run]:
    if errors := train_side_by_side(runs, KEPT.name):
        raise ChildProcessError(errors)
    return runs


def trained(overrides: dict[Path, Sequence[str]], config_name: str | None = None) -> list[Run]:
    """From random weights, and with only a last checkpoint, as an evolution's line has."""
    once = "checkpoint_every=1000000000", "validation_episodes=1", "baselines=[]", "warm_start=false"
    configs = {
        folder: train_config(ConfigSource("train", [*each, *once, "wandb.mode=disabled"], None, config_name))
        for folder, each in overrides.items()
    }
    return _train([Run(config, config.plan(), RunFolder(folder)) for folder, config in configs.items()])


def _begin_alike(runs: Sequence[Run]) -> None:
    """Runs that differ only in their seeds have the same start."""
    choose_start(first := runs[0])
    for run in runs[1:]:
        shutil.copy(first.folder.path / AUTOSCALER, run.folder.path)
        shutil.copytree(first.folder.checkpoint_path(0), run.folder.checkpoint_path(0), dirs_exist_ok=True)


def trained_as_usual(overrides: dict[Path, Sequence[str]], seeds: Sequence[int]) -> None:
    """As `agmarl train` does, up to the choice of the checkpoint. Each folder gets a run for each seed."""
    groups = []
    for folder, each in overrides.items():
        sources = [ConfigSource("train", [*each, f"seed={seed}", "wandb.mode=disabled"]) for seed in seeds]
        configs = map(train_config, sources)
        groups.append([Run(one, one.plan(), RunFolder(folder / str(one.seed))) for one in configs])
        for run in groups[-1]:
            run.begin()
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_begin_alike, groups))
    _train([run for group in groups for run in group])


def plain_runs(workload: str, algorithms: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each algorithm's results with equal weights, trained as long as the default evolution's line."""
    default = evolve_config(ConfigSource("evolve"))
    shared = (f"scenario={workload}", f"decisions={default.base.decisions * default.settings.generations}")
    runs = trained({KEPT / workload / name: [*shared, f"algorithm={name}"] for name in algorithms})
    return {run.folder.path.name: stored(run.folder.path / RESULTS) or finish(run)[1] for run in runs}


def print_markdown(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = ["| " + " | ".join(row) + " |" for row in (headings, *rows)]
    print("\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]), end="\n\n", flush=True)

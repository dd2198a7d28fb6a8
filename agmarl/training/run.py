"""`agmarl train`, from the checked config to the report."""

import shlex
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from agmarl.cluster.choice import Policy
from agmarl.errors import InputError
from agmarl.evaluation import charts
from agmarl.evaluation.console import progress_bar, say
from agmarl.evaluation.experiment import (
    CONFIG,
    as_yaml,
    check_unused,
    claimed,
    default_out,
    load_policies,
    run_comparison,
)
from agmarl.evaluation.page import Section
from agmarl.evaluation.report import write_report
from agmarl.evaluation.tuned import fitting_ahead
from agmarl.files import write_atomic
from agmarl.policies.bundle import IN_RUN
from agmarl.policies.learned import LearnedPolicy
from agmarl.policies.registry import TUNED
from agmarl.training.cluster import ray_cluster
from agmarl.training.config import TrainConfig
from agmarl.training.export import best_run, export_checkpoint
from agmarl.training.folder import Checkpoint, RunFolder
from agmarl.training.interrupts import stop_requests
from agmarl.training.method import Plan
from agmarl.training.trainer import Trainer

LEARNED = "learned"


def _check_same_data(folder: RunFolder, checksums: dict[str, str]) -> None:
    for file, checksum in folder.about().get("checksums", {}).items():
        if checksums.get(file) != checksum:
            raise InputError(f"{file}: has changed since the run began; restore it, or use init_from=RUN")


def _first_weights(config: TrainConfig, folder: RunFolder) -> dict[str, Any] | None:
    if not config.init_from or (config.resume and folder.iterations()):
        return None
    config.init_from = str(Path(config.init_from).absolute())
    source = best_run(Path(config.init_from))
    weights = Checkpoint.load(source.find_checkpoint("best")).weights
    stored = source.stored_config()
    if (stored["encoder"], stored["critic"]) != (config.encoder, config.critic) or (
        stored["algorithm"]["_target_"] != config.algorithm["_target_"]
    ):
        raise InputError(
            f"init_from: {source.path} has other networks; give its algorithm, encoder and critic"
        )
    return weights


def _train_steps(trainer: Trainer, config: TrainConfig, folder: RunFolder) -> None:
    remark = ""
    with (
        stop_requests() as stop,
        progress_bar("Training", config.decisions, trainer.progress.decisions) as advance,
    ):
        while not trainer.finished and not stop.is_set():
            period = trainer.progress.decisions // config.checkpoint_every
            row = trainer.step()
            due = trainer.finished or trainer.progress.decisions // config.checkpoint_every > period
            if due:
                row |= trainer.validate(config.validation_episodes)
                remark = f"validation penalty {row['validation_penalty']:.3f}"
            folder.log(row)
            if due:
                trainer.checkpoint().save(folder.checkpoint_path(trainer.progress.iteration))
            advance(trainer.progress.decisions, remark)
        if stop.is_set():
            if trainer.progress.iteration not in folder.iterations():
                trainer.checkpoint().save(folder.checkpoint_path(trainer.progress.iteration))
            say(f"Saved. Go on with: agmarl train resume={shlex.quote(str(folder.path))}")
            raise KeyboardInterrupt


def learn(config: TrainConfig, plan: Plan, folder: RunFolder, weights: dict[str, Any] | None = None) -> None:
    """Train to the end, from the folder's last checkpoint, or else from `weights`."""
    resumed = Checkpoint.load(folder.find_checkpoint("last")) if folder.iterations() else None
    if resumed and resumed.progress.decisions >= config.decisions:
        return
    folder.rewind_log(resumed.progress.iteration if resumed else 0)
    settings = config.algorithm_settings()
    with (
        ray_cluster(config.ray, settings),
        closing(Trainer(settings, plan, config.decisions, resumed)) as trainer,
    ):
        if weights and not resumed:
            trainer.start_from(weights)
        _train_steps(trainer, config, folder)


def _report(
    config: TrainConfig, plan: Plan, folder: RunFolder, baselines: dict[str, Policy | None], budget: int
) -> dict[str, Any]:
    say("Exporting the best checkpoint")
    bundle = export_checkpoint(folder, "best", folder.path / IN_RUN)
    policies = {LEARNED: LearnedPolicy(bundle), **baselines}
    comparison = run_comparison(plan.task.scenario, policies, config.goal, budget)
    origin = bundle.manifest.origin
    chosen = f"The policy is that of iteration {origin['iteration']}, the best on the validation episodes."
    sections = [
        Section("Learning", chosen, picture=charts.learning_curves(folder.logged())),
        Section("Config", code=(folder.path / CONFIG).read_text(encoding="utf-8")),
    ]
    return write_report(folder.path, comparison, last=sections, more={"training": origin})


def train(config: TrainConfig) -> tuple[Path, dict[str, Any]]:
    """Returns the run's folder and its results."""
    folder = RunFolder(Path(config.out or default_out("train")))
    if not config.resume:
        check_unused(folder.path, f"name another with out=DIR, or go on with resume={folder.path}")
    if LEARNED in config.baselines:
        raise InputError(f"baselines: {LEARNED!r} is the new policy's name; write that folder as ./{LEARNED}")
    baselines, plan = load_policies(config.baselines), config.plan()
    scenario, weights = plan.task.scenario, _first_weights(config, folder)
    budget = max(config.tuned_decisions, config.decisions)
    with claimed(folder.path), ExitStack() as stack:
        stored = as_yaml(replace(config, out=None, resume=None))
        if config.resume:
            _check_same_data(folder, scenario.checksums())
            write_atomic(folder.path / CONFIG, stored)
        else:
            folder.begin(stored, scenario.checksums())
        for note in [f"Note: {note}" for note in scenario.notes()] + [f"Writing to {folder.path}"]:
            say(note)
        if TUNED in baselines:
            stack.enter_context(fitting_ahead(scenario, config.goal, budget))
        learn(config, plan, folder, weights)
        return folder.path, _report(config, plan, folder, baselines, budget)

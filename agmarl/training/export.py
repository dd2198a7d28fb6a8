"""From a run's checkpoint, or from its baseline `tuned`, to a bundle."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from agmarl import __version__
from agmarl.config import instantiate, parse
from agmarl.decision.settings import HINT, DecisionSettings, Level
from agmarl.errors import InputError
from agmarl.evaluation import tuned
from agmarl.evaluation.experiment import fitted, load_scenario, to_fit_on
from agmarl.models.linear import LinearScorer, LinearVote
from agmarl.policies.agent_bundle import is_actor
from agmarl.policies.bundle import (
    FORMAT,
    MANIFEST,
    NETWORK,
    VOTE,
    Bundle,
    Manifest,
    features_with,
    save_bundle,
)
from agmarl.policies.linear import linear_features
from agmarl.policies.registry import TUNED
from agmarl.runs.folder import RunFolder, best_run, check_same_data
from agmarl.training.checkpoints import load_checkpoint
from agmarl.training.config import TrainConfig


def _export(
    folder: RunFolder,
    modules: dict[str, nn.Module],
    decision: DecisionSettings,
    facts: dict[str, Any],
    to: Path,
) -> Bundle:
    """`modules` are by file, and `facts` tell where they come from."""
    from agmarl.training.to_onnx import check_parity, to_onnx

    config, about = parse(TrainConfig, folder.stored_config()), folder.about()
    packing, scenario = config.algorithm_settings().reads_packing, instantiate(config.scenario, "scenario")
    networks = {file: to_onnx(module, packing, file == VOTE) for file, module in modules.items()}
    origin = {
        "agmarl": __version__,
        "run": folder.path.resolve().name,
        "scenario": scenario.name,
        **facts,
        "data": {Path(file).name: checksum for file, checksum in about.get("checksums", {}).items()},
    }
    manifest = Manifest(
        format=FORMAT,
        features={group: list(names) for group, names in features_with(packing, VOTE in modules).items()},
        goal=config.goal,
        decision=decision,
        waiting=scenario.waiting,
        inputs=scenario.inputs,
        checksums={file: hashlib.sha256(network).hexdigest() for file, network in networks.items()},
        origin=origin,
    )
    bundle = Bundle(to, manifest, networks[NETWORK], networks.get(VOTE))
    origin["largest_difference_from_torch"] = max(
        check_parity(module, bundle, file) for file, module in modules.items()
    )
    save_bundle(bundle)
    return bundle


def export_checkpoint(folder: RunFolder, which: str, to: Path) -> Bundle:
    config = parse(TrainConfig, folder.stored_config())
    checkpoint, settings = load_checkpoint(folder.find_checkpoint(which)), config.algorithm_settings()
    facts = {
        "algorithm": type(settings).__name__.removesuffix("Settings").lower(),
        "seed": config.seed,
        **asdict(checkpoint.progress),
    }
    modules = {NETWORK: settings.scorer(config.encoder, checkpoint.weights).eval()}
    if config.retire:
        modules[VOTE] = settings.voter(config.encoder, checkpoint.weights).eval()
    return _export(folder, modules, settings.decision(config.decision), facts, to)


def free_for_bundle(to: Path) -> Path:
    to = to.resolve()
    others = (
        each for each in to.glob("*") if each.name not in (MANIFEST, NETWORK, VOTE) and not is_actor(each)
    )
    if to.exists() and (not to.is_dir() or any(others)):
        raise InputError(f"--to: {to} holds something other than a bundle; name a new folder")
    return to


def export_tuned(run: Path, to: Path) -> Path:
    """Write the rule `tuned` for the run's scenario and goal as a bundle. Fits it, unless it is cached."""
    folder, to = best_run(run), free_for_bundle(to)
    if "env" in folder.stored_config():
        raise InputError(f"--tuned: is a baseline of the scheduler, and {run} has another `env`")
    config = parse(TrainConfig, folder.stored_config())
    scenario = load_scenario(config.scenario)
    check_same_data(folder.about().get("checksums", {}), scenario.checksums())
    packing = config.algorithm_settings().reads_packing
    scenario = to_fit_on(scenario, config.goal, config.tuned_budget, config.searches(scenario))
    weights = fitted(scenario, config.goal, config.tuned_budget, packing, config.retire)
    weights = tuned.to_serve(weights, scenario, packing, config.retire)
    placing, voting = np.split(weights, [len(linear_features(packing))])
    modules: dict[str, nn.Module] = {NETWORK: LinearScorer(placing)}
    if config.retire:
        modules[VOTE] = LinearVote(voting)
    one_score = DecisionSettings(levels={"normal": Level([HINT, "util"])})
    facts = {"algorithm": TUNED, "decisions": config.tuned_budget}
    return _export(folder, modules, one_score, facts, to).path

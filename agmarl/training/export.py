"""From a checkpoint to a bundle."""

import hashlib
from dataclasses import asdict
from pathlib import Path

from agmarl import __version__
from agmarl.config import instantiate, parse
from agmarl.errors import InputError
from agmarl.policies.bundle import FORMAT, MANIFEST, NETWORK, Bundle, Manifest, features_with, save_bundle
from agmarl.training.config import TrainConfig
from agmarl.training.folder import RUN, Checkpoint, RunFolder

BEST = "best"  # the subfolder in which a sweep or an evolution keeps its best run


def best_run(path: Path) -> RunFolder:
    """The run in this folder, or the best run of the sweep or evolution in it."""
    folder = RunFolder(path if (path / RUN).exists() or not (path / BEST).is_dir() else path / BEST)
    folder.about()
    return folder


def export_checkpoint(folder: RunFolder, which: str, to: Path) -> Bundle:
    from agmarl.training.to_onnx import check_parity, to_onnx

    config, about = parse(TrainConfig, folder.stored_config()), folder.about()
    checkpoint = Checkpoint.load(folder.find_checkpoint(which))
    settings, scenario = config.algorithm_settings(), instantiate(config.scenario, "scenario")
    scorer = settings.scorer(config.encoder, checkpoint.weights).eval()
    network = to_onnx(scorer, settings.reads_packing)
    origin = {
        "agmarl": __version__,
        "run": folder.path.resolve().name,
        "scenario": scenario.name,
        "algorithm": type(settings).__name__.removesuffix("Settings").lower(),
        "seed": config.seed,
        **asdict(checkpoint.progress),
        "data": {Path(file).name: checksum for file, checksum in about.get("checksums", {}).items()},
    }
    manifest = Manifest(
        format=FORMAT,
        features={group: list(names) for group, names in features_with(settings.reads_packing).items()},
        goal=config.goal,
        decision=settings.decision(config.decision),
        waiting=scenario.waiting,
        inputs=scenario.inputs,
        checksums={NETWORK: hashlib.sha256(network).hexdigest()},
        origin=origin,
    )
    bundle = Bundle(to, manifest, network)
    origin["largest_difference_from_torch"] = check_parity(scorer, bundle)
    save_bundle(bundle)
    return bundle


def export_run(run: Path, to: Path, which: str = "best") -> Path:
    """Write a checkpoint as a bundle. `to` must be new, empty, or hold nothing but a bundle."""
    folder, to = best_run(run), to.resolve()
    if to.exists() and (not to.is_dir() or {each.name for each in to.iterdir()} - {MANIFEST, NETWORK}):
        raise InputError(f"--to: {to} holds something other than a bundle; name a new folder")
    return export_checkpoint(folder, which, to).path

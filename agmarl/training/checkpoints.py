"""Loading a checkpoint, and the weights that a run starts from."""

from pathlib import Path
from typing import Any

from agmarl.console import say
from agmarl.decision.goal import OBJECTIVES
from agmarl.errors import InputError
from agmarl.runs.folder import Checkpoint, RunFolder, best_run
from agmarl.runs.storage import fetched, is_uri, without_secret
from agmarl.training.config import RunConfig, TrainConfig
from agmarl.training.warm_start import shipped_weights


def load_checkpoint(folder: Path) -> Checkpoint:
    """The scheduler's networks have an output for each objective, so those must be today's."""
    checkpoint = Checkpoint.load(folder)
    names = checkpoint.features.get("context", ())
    known = [name.removeprefix("goal_") for name in names if name.startswith("goal_")]
    if names and known != list(OBJECTIVES):
        raise InputError(
            f"{folder}: was trained on the objectives {', '.join(known)}, and this agmarl has "
            f"{', '.join(OBJECTIVES)}; open it with the agmarl that trained it"
        )
    return checkpoint


def note_if_untrained(run: RunFolder) -> None:
    if int(run.find_checkpoint("best").name) == 0:
        say(
            "Note: that run's best checkpoint is its start, as no later one has done better in a validation. "
            "`agmarl export --checkpoint last` takes the latest weights."
        )


def first_weights(config: RunConfig) -> dict[str, Any] | None:
    """Those that `init_from` names, or the shipped ones. It also makes that path absolute."""
    if isinstance(config, TrainConfig) and config.warm_start:
        return shipped_weights(config.retire)
    if not (named := config.init_from):
        return None
    source = best_run(fetched(named))
    config.init_from = without_secret(named) if is_uri(named) else str(fetched(named).absolute())
    note_if_untrained(source)
    weights = load_checkpoint(source.find_checkpoint("best")).weights
    return config.starting_weights(weights, source.stored_config())

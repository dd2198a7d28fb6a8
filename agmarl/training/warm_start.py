"""The weights of the shipped policy as a run's first ones, with or without a linear rule."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agmarl.decision.goal import OBJECTIVES
from agmarl.files import shipped_dir
from agmarl.policies.bundle import FEATURES
from agmarl.policies.linear import LINEAR_FEATURES
from agmarl.runs.folder import CHECKPOINT_FORMAT, Checkpoint, read_config
from agmarl.runs.versioned import read_versioned

WARM_DECISIONS, COLD_DECISIONS = 100_000, 600_000
_ACTOR = "scorer.actor."
SHORTCUT = f"{_ACTOR}shortcut.weight"
_RULE_LENGTH = 3.0  # of its standardized weights; those of the shipped shortcut have about 2
_OF_THE_ALGORITHM = ("_target_", "packing", "actor", "critic_scaling", "critic_risk", "wrappers")


def _folder() -> Path:
    return shipped_dir("checkpoints") / "default" / "checkpoint"


def suits(data: Mapping[str, Any], algorithm: Mapping[str, Any]) -> bool:
    """Whether a config has the networks and the reward of those weights. `algorithm` has all its keys."""
    shipped = read_config(_folder())
    # Objectives are among the features, and a user may have added one.
    named = read_versioned(_folder() / "checkpoint.json", CHECKPOINT_FORMAT)["features"]
    return (
        all(tuple(named[group]) == names for group, names in FEATURES.items())
        and all(data.get(key) == shipped[key] for key in ("encoder", "critic", "reward"))
        and all(algorithm.get(key) == shipped["algorithm"][key] for key in _OF_THE_ALGORITHM)
    )


def usable(weights: dict[str, Any], retire: bool) -> dict[str, Any]:
    """A run that does not retire has no head for the vote."""
    return {name: each for name, each in weights.items() if retire or not name.startswith("vote.")}


def shipped_weights(retire: bool) -> dict[str, Any]:
    return usable(Checkpoint.load(_folder()).weights, retire)


def with_rule(weights: dict[str, Any], rule: np.ndarray, alone: bool = False) -> dict[str, Any]:
    """The actor also follows a rule on LINEAR_FEATURES. `alone`, it follows nothing else, and never waits."""
    from agmarl.models.standardizer import Standardizer

    changed, gain = dict(weights), Standardizer(LINEAR_FEATURES).gain
    if alone:
        for name in ("out.weight", "out.bias", "shortcut.weight", "wait.4.weight"):
            changed[_ACTOR + name] = 0 * weights[_ACTOR + name]
        changed[f"{_ACTOR}wait.4.bias"] = 0 * weights[f"{_ACTOR}wait.4.bias"] - 1
    step = gain.new_tensor(rule) / gain
    # Every objective gets the same, so that all three scores rank the nodes as the rule does.
    changed[SHORTCUT] = changed[SHORTCUT] + step * _RULE_LENGTH / (step.norm() * len(OBJECTIVES))
    return changed

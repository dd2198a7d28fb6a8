"""The config of a training run, checked before anything starts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agmarl.composition import Recipe, key_of
from agmarl.config import Count, instantiate, parse
from agmarl.decision.settings import DecisionSettings
from agmarl.envs.arena import Task
from agmarl.errors import InputError
from agmarl.evaluation.experiment import ExperimentConfig, load_scenario
from agmarl.training.cluster import RaySettings
from agmarl.training.folder import RunFolder
from agmarl.training.method import AlgorithmSettings, Plan

# What a resumed run may change. The rest defines the experiment.
_FREE_ON_RESUME = (
    "resume",
    "out",
    "init_from",
    "decisions",
    "checkpoint_every",
    "baselines",
    "tuned_decisions",
    "ray",
    "algorithm.env_runners",
    "algorithm.learners",
    "algorithm.gpus_per_learner",
    "algorithm.threads",
)


@dataclass(kw_only=True)
class TrainConfig(ExperimentConfig):
    """In `algorithm`, `reward`, `encoder` and `critic`, `_target_` names a class that takes the other keys."""

    resume: str | None
    init_from: str | None
    decisions: Count
    checkpoint_every: Count
    validation_episodes: Count
    baselines: list[str]
    algorithm: Any
    reward: Any
    encoder: Any
    critic: Any
    decision: DecisionSettings
    ray: RaySettings = field(default_factory=RaySettings)

    def algorithm_settings(self) -> AlgorithmSettings:
        settings = instantiate(self.algorithm, "algorithm")
        if not isinstance(settings, AlgorithmSettings):
            raise InputError("algorithm._target_: must name a subclass of AlgorithmSettings")
        return settings

    def plan(self) -> Plan:
        """Reads the scenario's files, and makes their paths in this config absolute."""
        settings = self.algorithm_settings()
        task = Task(
            load_scenario(self.scenario), self.goal, self.decision, instantiate(self.reward, "reward")
        )
        plan = Plan(task, self.encoder, self.critic, self.seed)
        settings.check(plan)
        return plan


def _resumed(given: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """The stored config, with the overrides that a resume allows."""
    folder = RunFolder(Path(given["resume"]))
    stored = folder.stored_config()
    if given["out"] and Path(given["out"]).resolve() != folder.path.resolve():
        raise InputError("out: a resumed run stays in its folder; leave `out` away, or use init_from=RUN")
    for key in map(key_of, recipe.overrides):
        *parents, last = key.split(".")
        new, old = given, stored
        for parent in parents:
            new, old = new.get(parent, {}), old.setdefault(parent, {})
        if any(key == free or key.startswith(f"{free}.") for free in _FREE_ON_RESUME):
            old[last] = new.get(last)
        elif not _agrees(key, new.get(last), old.get(last)):
            raise InputError(
                f"{key}: differs from {folder.path}, and a resume cannot change it; use init_from=RUN"
            )
    return stored | {"out": str(folder.path)}


def _agrees(key: str, new: Any, old: Any) -> bool:
    """Whether an override repeats what the run has. A group's own keys may have been overridden in turn."""
    if isinstance(new, dict) and isinstance(old, dict) and "_target_" in new:
        return all(new.get(name) == old.get(name) for name in ("_target_", "name"))
    if key.startswith("scenario.") and isinstance(new, str | list) and new != old:
        paths = [str(Path(str(each)).absolute()) for each in (new if isinstance(new, list) else [new])]
        return paths == (old if isinstance(old, list) else [old])
    return bool(new == old)


def train_config(recipe: Recipe) -> TrainConfig:
    data = recipe.compose()
    return parse(TrainConfig, _resumed(data, recipe) if data.get("resume") else data)

"""A run as the driver sees it, wherever it trains: its config, its folder and its W&B run."""

import hashlib
import traceback
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from agmarl.errors import InputError
from agmarl.evaluation.own_autoscaler import under
from agmarl.files import write_atomic
from agmarl.runs.folder import AUTOSCALER, ERROR, RUN, Checkpoint, Progress, RunFolder, check_same_data
from agmarl.runs.output import CONFIG, as_yaml
from agmarl.runs.storage import Store
from agmarl.training.checkpoints import load_checkpoint
from agmarl.training.resources import on_worker
from agmarl.training.segment import TrainingSegment
from agmarl.training.tracking import Tracker
from agmarl.workloads.autoscaler import Autoscaler


@dataclass(eq=False)
class Run:
    config: Any  # a RunConfig
    plan: Any  # its Plan
    folder: RunFolder
    weights: dict[str, Any] | None = field(default=None, repr=False)  # to start from, without a checkpoint
    store: Store | None = None  # that holds the folder

    def _push(self) -> None:
        if self.store:
            self.store.push(self.folder.path)

    def begin(self) -> None:
        """Write a new run's folder, or the present config into one that has begun."""
        text = as_yaml(self.config.stored())
        checksums = self.plan.checksums
        if (self.folder.path / RUN).exists():
            check_same_data(self.folder.about().get("checksums", {}), checksums)
            write_atomic(self.folder.path / CONFIG, text)
        else:
            self.folder.begin(text, checksums)
        self._push()

    @property
    def finished(self) -> bool:
        return self.folder.progress().decisions >= self.config.decisions

    @cached_property
    def tracker(self) -> Tracker:
        about = self.folder.path / RUN
        known_by = about.read_bytes() if about.exists() else bytes(self.folder.path.absolute())
        config = self.config.stored()
        return Tracker(self.config.wandb, self.folder.path, hashlib.sha256(known_by).hexdigest()[:16], config)

    def rewind(self) -> Checkpoint | None:
        """Forget what came after the last checkpoint, and return that."""
        last = load_checkpoint(self.folder.find_checkpoint("last")) if self.folder.iterations() else None
        self.folder.rewind_log(last.progress.iteration if last else 0)
        return last

    def save(self, checkpoint: Checkpoint) -> None:
        checkpoint.save(self.folder.checkpoint_path(checkpoint.progress.iteration))
        self._push()

    def log(self, row: dict[str, Any]) -> None:
        self.folder.log(row)
        self.tracker.log(row)

    def fail(self, error: Exception) -> None:
        details = "\n".join(getattr(error, "__notes__", None) or ["".join(traceback.format_exception(error))])
        write_atomic(self.folder.path / ERROR, details.encode(errors="replace"))

    @property
    def training_plan(self) -> Any:
        """The plan, under the autoscaler's settings that were chosen for training."""
        if not (file := self.folder.path / AUTOSCALER).exists():
            return self.plan
        try:
            chosen = msgspec.json.decode(file.read_bytes(), type=Autoscaler)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{file}: damaged ({error}); delete it to go on under the scenario's settings"
            ) from None
        return replace(
            self.plan, task=replace(self.plan.task, scenario=under(self.plan.task.scenario, chosen))
        )

    def segment(self) -> TrainingSegment:
        """The rest of its training."""
        config, first = self.config, Checkpoint(Progress(), self.weights, {}) if self.weights else None
        (self.folder.path / ERROR).unlink(missing_ok=True)
        return TrainingSegment(
            on_worker(config.algorithm_settings()),
            self.training_plan,
            start=self.rewind() or first,
            until=config.decisions,
            decisions=config.decisions,
            checkpoint_every=config.checkpoint_every,
            validation_episodes=config.validation_episodes,
        )

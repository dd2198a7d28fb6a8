"""A user's module. Tests copy it to a folder outside the checkout."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

import ray
from torch import nn

import agmarl
from agmarl.envs.rewards import Reward
from agmarl.models.critic import Critic
from agmarl.models.encoder import LocalEncoder


class Encoder(LocalEncoder):
    def __init__(self, width):
        super().__init__(width)
        self.own = nn.Linear(width, width)

    def forward(self, graph):
        return self.own(super().forward(graph)).relu()


class OwnCritic(Critic):
    pass


@dataclass
class Watched(Reward):
    """Says in `notes` where it runs. With `act=hold` it waits, `after` steps in, while notes/hold exists."""

    notes: str
    act: str = "fine"
    after: int = 0
    steps: int = 0

    def _note(self, event):
        where = {"pid": os.getpid(), "node": ray.get_runtime_context().get_node_id()}
        note = {"event": event, "act": self.act, "code": [__file__, agmarl.__file__], **where}
        with Path(self.notes, "notes.jsonl").open("a") as file:
            file.write(json.dumps(note) + "\n")

    def __call__(self, step):
        if not self.steps:
            self._note("started")
        self.steps += 1
        if self.act == "raise":
            raise ZeroDivisionError("=the reward broke")
        if self.act == "hold" and self.steps == self.after + 1 and Path(self.notes, "hold").exists():
            self._note("held")
            while Path(self.notes, "hold").exists():
                time.sleep(0.1)
        node, team = super().__call__(step)
        return node, team * float("nan" if self.act == "spoil" else 1)

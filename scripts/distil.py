"""`python scripts/distil.py RUN OUT`: the last stage of the shipped policy, from a run on `general`.

What suits a calm cluster, such as filling its spot nodes, is costly on a stressed one. So each has a teacher
of its own: the run's policy, and for the calm one also a linear rule that is fitted to it. The actor learns
from both, and has to tell them apart by what it sees. The encoder and the two votes stay as they are.
"""

import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agmarl.composition import ConfigSource
from agmarl.config import parse
from agmarl.decision.graph import Graph
from agmarl.evaluation.experiment import evaluate_config, fitted, load_scenario
from agmarl.evaluation.loop import play
from agmarl.evaluation.tuned import trimmed
from agmarl.models.actor import candidate_cluster
from agmarl.models.pooling import group_mean
from agmarl.models.tensors import as_network, as_tensors
from agmarl.policies.learned import NetworkPolicy
from agmarl.runs.folder import Checkpoint, RunFolder
from agmarl.runs.output import as_yaml, check_unused
from agmarl.training.config import TrainConfig
from agmarl.training.warm_start import with_rule
from agmarl.workloads.episode import Episode, Hidden
from agmarl.workloads.scenario import Scenario, Split


class Kind(NamedTuple):
    overrides: tuple[str, ...]  # of `scenario=general`
    has_rule: bool
    weight: float  # in the loss


KINDS = (
    Kind(("+scenario.faults.rates=measured",), True, 1.0),
    Kind(
        ("scenario.shares.services=0", "scenario.shares.azure=0", "scenario.parts.varied.variety.calm=0"),
        False,
        3.0,
    ),
)
FIT_DECISIONS, EPISODES, KEEP_EVERY = 12_000_000, 128, 4
STEPS, LEARNING_RATE = 16_000, 2e-3
BLANKING, OLD_RESTARTS = 0.1, 0.1
STREAM = 2**31 + 2  # keeps these episodes apart from those of the fits


class Lesson(NamedTuple):
    graph: Graph
    embedding: Tensor
    effects: Tensor


def _episode(scenario: Scenario, number: int) -> Episode:
    """As in a real cluster, labels may be missing, and pods may have restarted long ago."""
    rng, episode = np.random.default_rng([STREAM, number]), scenario.episode((STREAM, number), Split.TRAIN)
    pods = episode.pods.copy()
    restarted = (pods["arrival"] == 0) & (rng.random(len(pods)) < OLD_RESTARTS * rng.integers(3))
    pods["first_restarts"] += restarted * rng.geometric(0.3, len(pods))
    return replace(episode, pods=pods, hidden=Hidden(*(rng.random(3) < BLANKING).tolist()))


def _centred(rows: Tensor, graph: Graph) -> Tensor:
    """Less the mean of each decision's candidates, as only their differences choose a node."""
    cluster = candidate_cluster(graph)
    return rows - group_mean(rows, cluster, len(graph.context))[cluster]


def _lessons(kind: Kind, config: TrainConfig, weights: dict[str, Any]) -> list[Lesson]:
    given = evaluate_config(ConfigSource("evaluate", ["scenario=general", *kind.overrides]))
    scenario, settings, taught = load_scenario(given.scenario), config.algorithm_settings(), weights
    if kind.has_rule:
        rule = fitted(scenario, config.goal, FIT_DECISIONS, False, False)
        taught = with_rule(weights, trimmed(rule, scenario))
    own, teacher = (settings.scorer(config.encoder, each).eval() for each in (weights, taught))
    network, steps, lessons = as_network(teacher), count(), []

    @torch.no_grad()
    def noting(arrays: Graph) -> np.ndarray:
        graph = as_tensors(Graph(*(each.copy() for each in arrays)))
        # The few long episodes that are left at the end would outweigh all the others.
        if next(steps) % KEEP_EVERY == 0 and len(candidate_cluster(graph).unique()) > EPISODES / 4:
            embedding = own.encoder(graph)
            old, new = (each.actor.assess(graph, embedding).effects for each in (own, teacher))
            lessons.append(Lesson(graph, embedding, old + _centred(new - old, graph)))
        return network(arrays)

    play(
        NetworkPolicy(noting, config.decision, config.goal), [_episode(scenario, n) for n in range(EPISODES)]
    )
    return lessons


def distilled(config: TrainConfig, weights: dict[str, Any]) -> dict[str, Any]:
    lessons = {kind: _lessons(kind, config, weights) for kind in KINDS}
    actor, rng = config.algorithm_settings().scorer(config.encoder, weights).actor, np.random.default_rng(0)
    optimizer = torch.optim.Adam(actor.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.02, STEPS)
    for _ in range(STEPS):
        optimizer.zero_grad()
        for kind, each in lessons.items():
            graph, embedding, effects = each[rng.integers(len(each))]
            errors = actor.assess(graph, embedding).effects - effects
            of_the_choice = _centred(errors.sum(dim=1, keepdim=True), graph).square().mean()
            (kind.weight * (of_the_choice + errors.square().sum(dim=1).mean())).backward()
        optimizer.step()
        schedule.step()
    return weights | {f"scorer.actor.{name}": each for name, each in actor.state_dict().items()}


def main(run: RunFolder, out: RunFolder) -> None:
    check_unused(out.path)
    torch.set_num_threads(1)
    config, last = run.stored_config(), Checkpoint.load(run.find_checkpoint("last"))
    weights = distilled(parse(TrainConfig, config), last.weights)
    out.begin(as_yaml(config), run.about()["checksums"])
    progress = replace(last.progress, validation_penalty=None)
    Checkpoint(progress, weights, {}, last.features).save(out.checkpoint_path(progress.iteration))


if __name__ == "__main__":
    main(*(RunFolder(Path(each)) for each in sys.argv[1:]))

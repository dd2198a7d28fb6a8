"""Placement hints in the simulator. Only a decision on a pod with a hint costs time here."""

import functools
from contextlib import closing

import numpy as np

from agmarl.cluster.view import View
from agmarl.hints.intents import Intent
from agmarl.hints.scoring import HintScorer, named_workloads, workload_names
from agmarl.hints.settings import open_hints
from agmarl.sim.state import NONE, PLACED, Cluster
from agmarl.workloads.episode import Episode


@functools.lru_cache(maxsize=8)
def _read(texts: frozenset[str]) -> dict[str, tuple[Intent, ...]]:
    with closing(open_hints()) as hints:
        return {text: hints.get(text, None).intents for text in texts}


class Hinter:
    def __init__(self, episode: Episode) -> None:
        self._templates = episode.templates
        self._intents = _read(frozenset(pod.hint for pod in episode.templates if pod.hint))
        self._scorer = HintScorer(episode.node_objects)
        named = named_workloads(intent for intents in self._intents.values() for intent in intents)
        self._members = {
            name: np.array([name in workload_names(pod) for pod in episode.templates])[
                episode.pods["template"]
            ]
            for name in named
        }

    def fill(self, cluster: Cluster, view: View, b: int) -> None:
        view.pod.hint[b] = 0
        p, pods, count = cluster.own[0]["deciding"], cluster.pods, len(cluster.nodes)
        intents = self._intents.get(self._templates[pods["template"][p]].hint) if p != NONE else None
        if not intents:
            return
        workloads = {
            name: np.bincount(pods["node"][self._members[name] & (pods["state"] == PLACED)], minlength=count)
            for name in named_workloads(intents)
        }
        asked = cluster.requests[p] > 0
        room = ((cluster.allocatable - cluster.requested)[:, asked] // cluster.requests[p, asked]).min(axis=1)
        feasible, replicas = view.pod.feasible[b, :count], view.pod.replicas[b, :count]
        view.pod.hint[b, :count] = self._scorer.score(intents, feasible, replicas, workloads, room)

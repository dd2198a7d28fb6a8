"""A trained network behind the guards and the filter."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnxruntime

from agmarl.cluster.choice import WAIT, Choice, Policy, pick_among
from agmarl.cluster.view import View
from agmarl.compiled import kernel
from agmarl.decision.ballot import HEALTH_FEATURES
from agmarl.decision.filter import StressAwareFilter
from agmarl.decision.goal import SCORES, Goal
from agmarl.decision.graph import Graph, merge_twins, pack
from agmarl.decision.observation import Observation, Observer
from agmarl.decision.settings import DecisionSettings
from agmarl.errors import InputError
from agmarl.policies.bundle import NETWORK, VOTE, Bundle, features_with

# Gives [candidates, 4]: FT, UTIL, COST and the node's vote for waiting.
Network = Callable[[Graph], np.ndarray]
OUTPUTS = len(SCORES) + 1


class Decision(NamedTuple):
    """A choice with its reasons, for B clusters."""

    node: np.ndarray  # [B]: a slot, or WAIT
    stress: np.ndarray  # [B]
    level: list[str]  # [B]
    order: list[list[str]]  # [B]: the stages, by name
    scores: np.ndarray  # [B, N, 3]; 0 for a node that is no candidate
    candidates: np.ndarray  # [B, N]: feasible, and past the guards
    survivors: np.ndarray  # [stages, B, N]: who is left after each stage


def wants_to_wait(seen: Observation, votes: np.ndarray) -> np.ndarray:
    """[B]. A pod waits only if every candidate's vote [B, N] is above 0."""
    return seen.may_wait & ((votes > 0) | ~seen.candidates).all(axis=1)


@kernel
def _scatter(rows: np.ndarray, slots: np.ndarray, out: np.ndarray) -> bool:
    """out[slots] = rows. Returns whether all of them are finite."""
    finite = True
    for row, slot in enumerate(slots):
        for column in range(OUTPUTS):
            out[slot, column] = rows[row, column]
            finite &= np.isfinite(out[slot, column])
    return finite


class NetworkPolicy(Policy):
    def __init__(
        self, network: Network, settings: DecisionSettings, goal: Goal, packing: bool = False
    ) -> None:
        self._network, self.reads_packing = network, packing
        self._levels = list(settings.levels.items())
        self._observer = Observer(settings, packing)
        self._filter = StressAwareFilter(settings)
        self._goal = goal.weights

    def decide(self, view: View) -> Decision:
        seen = self._observer.observe(view, self._goal)
        graph, slots = pack(seen)
        outputs = np.zeros((*seen.present.shape, OUTPUTS), np.float32)
        if len(slots.candidates):
            rows = self._network(graph)
            if rows.shape != (len(slots.candidates), OUTPUTS):
                rows = np.broadcast_to(rows, (len(slots.candidates), OUTPUTS))
            if not _scatter(rows, slots.candidates, outputs.reshape(-1, OUTPUTS)):
                raise FloatingPointError("the policy's network gave a score that is not finite")
        # One memory layout, or a cluster of one node would have the filter compiled again in a decision.
        scores = np.ascontiguousarray(outputs[..., :-1])
        survivors = self._filter.survivors(scores, view.pod.hint, seen.candidates, seen.level)
        winner = pick_among(survivors[-1], view.cluster.luck)
        if any(seen.may_wait.tolist()):
            winner[wants_to_wait(seen, outputs[..., -1])] = WAIT
        levels = [self._levels[level] for level in seen.level.tolist()]
        return Decision(
            node=winner,
            stress=seen.stress,
            level=[name for name, _ in levels],
            order=[level.order for _, level in levels],
            scores=scores,
            candidates=seen.candidates,
            survivors=survivors,
        )

    def choose(self, view: View) -> Choice:
        return Choice(self.decide(view).node)


def _graph_with_twins(features: Mapping[str, tuple[str, ...]]) -> Graph:
    """Two decisions, on racks in which each kind of node comes several times."""
    random, nodes = np.random.default_rng(0), np.arange(96)
    kinds, chosen = random.integers(3, size=len(nodes)), nodes[nodes % 7 > 0]
    rows = {group: random.random((3, len(names)), np.float32) for group, names in features.items()}
    return Graph(
        node=rows["node"][kinds],
        placement=rows["placement"][kinds[chosen]],
        context=rows["context"][:2],
        node_rack=nodes // 12,
        rack_zone=np.arange(8) // 2,
        zone_cluster=np.arange(4) // 2,
        candidate_node=chosen,
        queue=rows["queue"][:2],
    )


def onnx_session(network: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # More threads only add latency at these sizes, and make sums depend on their timing.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])


class OnnxNetwork:
    """Scores equal candidates once, unless a trial shows that this network would then answer otherwise."""

    def __init__(self, bundle: Bundle, file: str = NETWORK) -> None:
        """`file` is NETWORK or VOTE."""
        network, named = bundle.network, dict(bundle.manifest.features)
        features = features_with(bundle.manifest.packing)
        if file == VOTE and bundle.vote:  # A voter's health takes the place of a placement.
            network, named["placement"], features["placement"] = bundle.vote, named["health"], HEALTH_FEATURES
        try:
            self._session = onnx_session(network)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{bundle.path / file}: cannot be loaded ({error})") from None
        shapes = {each.name: each.shape for each in self._session.get_inputs()}
        self._inputs = list(shapes)
        self._columns = {}
        for group, known in features.items():
            names = named[group]
            if group in shapes and shapes[group][1] != len(names):
                raise InputError(f"{bundle.path}: the network does not take the manifest's {group} features")
            if tuple(names) != known:
                self._columns[group] = [known.index(name) for name in names]
        self._merges = False
        with suppress(Exception):  # a network that cannot run says so at its first decision
            trial = _graph_with_twins(features)
            self._merges = np.array_equal(self._run(trial), self._run_merged(trial))

    def __call__(self, graph: Graph) -> np.ndarray:
        return self._run_merged(graph) if self._merges else self._run(graph)

    def _run_merged(self, graph: Graph) -> np.ndarray:
        merged, twin = merge_twins(graph)
        return self._run(graph) if merged is graph else self._run(merged).take(twin, axis=0)

    def _run(self, graph: Graph) -> np.ndarray:
        feed = {name: getattr(graph, name) for name in self._inputs}
        for group in self._columns.keys() & feed.keys():
            feed[group] = feed[group].take(self._columns[group], axis=1)
        return self._session.run(None, feed)[0]


class LearnedPolicy(NetworkPolicy):
    """A bundle as a policy. `goal` replaces weights of the bundle's goal, by objective."""

    def __init__(self, bundle: Bundle, goal: Mapping[str, float] | None = None) -> None:
        self.bundle, self.changed_goal, manifest = bundle, goal, bundle.manifest
        super().__init__(
            OnnxNetwork(bundle), manifest.decision, manifest.goal.changed(goal or {}), manifest.packing
        )

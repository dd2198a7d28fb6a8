"""A linear score over the learner's own features. With fitted weights it is the baseline `tuned`."""

from typing import Any

import numpy as np
from numba import carray

from agmarl.cluster.choice import Choice, Policy, best_column, best_hinted, pick_best, welcome_nodes
from agmarl.cluster.reference import by_reference
from agmarl.cluster.routine import Routine, routine
from agmarl.cluster.view import View
from agmarl.compiled import compiled
from agmarl.decision.features import NODE_FEATURES, PLACEMENT_FEATURES, linear_scores
from agmarl.decision.guards import guarded, guarded_in
from agmarl.decision.observation import placement_features
from agmarl.decision.packing import PackingMeter

# The context is the same for all nodes, so it cannot change a linear ranking.
LINEAR_FEATURES = NODE_FEATURES + PLACEMENT_FEATURES


def linear_features(packing: bool) -> tuple[str, ...]:
    return NODE_FEATURES + placement_features(packing)


@compiled
def _scores(view: View, among: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scores, shown = np.empty(among.shape), by_reference(view)
    for b in range(len(among)):
        for n, score in enumerate(linear_scores(shown, b, among[b], weights[b % len(weights)])):
            scores[b, n] = score
    return scores


def _choose(view: View, b: int, address: Any) -> int:
    among, weights = guarded_in(view, b), carray(address, len(LINEAR_FEATURES), np.float64)
    return best_column(linear_scores(view, b, among, weights), among, view.cluster.luck[b])


class LinearPolicy(Policy):
    def __init__(self, weights: np.ndarray) -> None:
        """`weights` has one for each of `linear_features`, or one such row for each cluster."""
        self._weights, self._of_packing = (
            np.ascontiguousarray(part, float)
            for part in np.hsplit(np.atleast_2d(weights), [len(LINEAR_FEATURES)])
        )
        self._packing = PackingMeter() if self._of_packing.size else None

    def choose(self, view: View) -> Choice:
        among = best_hinted(guarded(view), view.pod.hint)
        scores = _scores(view, among, self._weights)
        if self._packing:
            welcome = view._replace(pod=view.pod._replace(feasible=welcome_nodes(view)))
            scores += (self._packing.read(welcome) @ self._of_packing[..., None])[..., 0]
        return Choice(pick_best(scores, among, view.cluster.luck))

    def routine(self) -> Routine | None:
        is_unchanged = type(self).choose is LinearPolicy.choose
        return routine(_choose, self._weights) if is_unchanged and not self._packing else None

"""Why a pod got its node: the stage at which each offered node was dropped."""

from typing import Any

import numpy as np

from agmarl.cluster.choice import WAIT, pick_among
from agmarl.cluster.view import View
from agmarl.decision.goal import SCORES
from agmarl.policies.learned import Decision
from agmarl.serving.protocol import MAX_SCORE

_BEFORE_SCORES = ("not_ready", "prefer_no_schedule", "replica_guard")
_LEADERS = 3
_TIED_SCORE = 8


class Ranking:
    """One decision, in a byte for each node, so that thousands can be kept."""

    def __init__(self, names: list[str], offered: np.ndarray, view: View, decision: Decision) -> None:
        self._names = names
        self.order = decision.order[0]
        self.stress, self.level = round(float(decision.stress[0]), 4), decision.level[0]
        self.waits = bool(decision.node[0] == WAIT)
        # For a pod that waits, this is the node that it would have got.
        slot = pick_among(decision.survivors[-1], view.cluster.luck) if self.waits else decision.node
        self._winner = int(slot[0])
        self.node = names[self._winner]
        self._stages = (*_BEFORE_SCORES, *self.order, "tie")
        # 0: not offered; k: dropped by stage k - 1; past the last stage: the winner.
        self._reached = offered.astype(np.int8)
        self._reached += offered & view.nodes.present[0]
        for left in (view.pod.feasible, decision.candidates, *decision.survivors[: len(self.order)]):
            self._reached += left[0]
        self._reached[self._winner] += 1
        self._counts = np.bincount(self._reached).tolist()
        self._leaders = self._find_leaders(decision.scores[0], view.pod.hint[0])

    def _find_leaders(self, scores: np.ndarray, hint: np.ndarray) -> list[dict[str, Any]]:
        """The winner, then those that came furthest, the best by the stage that dropped them first."""
        slots = [self._winner]
        for reached in range(len(self._stages), len(_BEFORE_SCORES), -1):
            if self._counts[reached] and len(slots) < _LEADERS:
                stage, dropped = self._stages[reached - 1], (self._reached == reached).nonzero()[0]
                merit = scores[dropped, SCORES.index(stage)] if stage in SCORES else hint[dropped]
                for _ in range(min(_LEADERS - len(slots), len(dropped))):
                    slots.append(int(dropped[best := merit.argmax()]))
                    merit[best] = -np.inf
        return [
            {
                "node": self._names[slot],
                **{name: round(score, 4) for name, score in zip(SCORES, scores[slot].tolist(), strict=True)},
                "hint": round(float(hint[slot]), 4),
                "dropped_by": self._stage(slot),
            }
            for slot in slots
        ]

    def _stage(self, slot: int) -> str | None:
        return ("not_offered", *self._stages, None)[self._reached[slot]]

    def dropped_by(self, node: str) -> str | None:
        """The stage, `not_offered`, or None for the winner."""
        return self._stage(self._names.index(node)) if node in self._names else "not_offered"

    def advice(self, slots: np.ndarray) -> list[int]:
        """kube-scheduler's scores: the most for the winner, and for the others more the further they came."""
        steps = np.linspace(0, _TIED_SCORE, len(self.order) + 1).round().astype(int)
        by_reached = np.array([0] * (1 + len(_BEFORE_SCORES)) + [*steps, MAX_SCORE])
        return by_reached[self._reached[slots]].tolist()

    def describe(self, in_full: bool) -> dict[str, Any]:
        """`dropped` has each stage's nodes by name if `in_full`, and else their number."""
        dropped = {
            stage: [self._names[slot] for slot in (self._reached == reached).nonzero()[0]]
            if in_full
            else self._counts[reached]
            for reached, stage in enumerate(self._stages, 1)
            if self._counts[reached]
        }
        return {
            "node": self.node,
            "wait": self.waits,
            "stress": self.stress,
            "level": self.level,
            "order": self.order,
            "leaders": self._leaders,
            "dropped": dropped,
        }

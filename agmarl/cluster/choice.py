"""What a policy answers, and the interface that all policies share."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from agmarl.cluster.retiring import Voter
from agmarl.cluster.routine import Routine
from agmarl.cluster.view import View
from agmarl.compiled import compiled, inner

WAIT = -1
HINT_TOLERANCE = 0.01


class QueueOrder(IntEnum):
    PRIORITY = 0  # highest priority, then earliest arrival
    ARRIVAL = 1
    DOMINANT_SHARE = 2  # the tenant with the lowest weighted dominant share, then as PRIORITY


class Choice(NamedTuple):
    node: np.ndarray  # [B]: a feasible slot, or WAIT where the pod may wait; ignored for an inactive cluster
    device: np.ndarray | None = None  # [B]: the GPU for a share, or ANY_DEVICE; in simulation only


class Policy:
    """Picks a node for the pending pod of each cluster in a view."""

    queue_order = QueueOrder.PRIORITY
    voter: Voter | None = None  # with one, it retires nodes too

    def prepare(self, requests: np.ndarray, gpu_models: np.ndarray, cluster: int = 0) -> None:
        """Hear of a cluster's mix of pods, in no order and without times, before its first decision.

        `requests` is [P, BASE_RESOURCES]. `gpu_models` [P, M] says which values of `NodeView.gpu_model`
        each pod accepts.
        """

    def choose(self, view: View) -> Choice:
        raise NotImplementedError

    def routine(self) -> Routine | None:
        """What `choose` does for a pod without a hint, where compiled code can do it all."""
        return None


@inner
def keep_fewest(among: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """All arrays are [N]."""
    fewest = 2**62
    for column in range(len(among)):
        if among[column]:
            fewest = min(fewest, counts[column])
    for column in range(len(among)):
        out[column] = among[column] and counts[column] == fewest


@compiled
def _fewest(among: np.ndarray, counts: np.ndarray) -> np.ndarray:
    kept = np.empty(among.shape, np.bool_)
    for row in range(len(among)):
        keep_fewest(among[row], counts[row], kept[row])
    return kept


def least_tainted(feasible: np.ndarray, soft_taints: np.ndarray) -> np.ndarray:
    """Those of `feasible` [B, N] or [N] that have the fewest `soft_taints`."""
    if not np.count_nonzero(soft_taints):
        return feasible
    if feasible.ndim == 1:
        return _fewest(feasible[None], soft_taints[None])[0]
    return _fewest(feasible, soft_taints)


def welcome_nodes(view: View) -> np.ndarray:
    """[B, N]: the feasible nodes with the fewest soft taints. Only they go on to hints and guards."""
    return least_tainted(view.pod.feasible, view.pod.soft_taints)


def best_hinted(among: np.ndarray, hint: np.ndarray) -> np.ndarray:
    """Those of `among` [B, N] that meet the pod's hint best; all of them for a pod without a hint."""
    if not np.count_nonzero(hint):
        return among
    scores = np.where(among, hint, -np.inf)
    return among & (scores >= scores.max(axis=1, keepdims=True) - HINT_TOLERANCE)


def hinted_nodes(view: View) -> np.ndarray:
    """[B, N]: the welcome nodes that meet the pod's hint best."""
    return best_hinted(welcome_nodes(view), view.pod.hint)


def pick_among(tied: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """One true column of each row of `tied` [B, N], all equally likely for uniform `luck` [B]."""
    rank = tied.cumsum(axis=1)
    return (rank > (luck * rank[:, -1]).astype(np.int64)[:, None]).argmax(axis=1)


@inner
def best_column(scores: np.ndarray, feasible: np.ndarray, luck: float) -> int:
    """`pick_best` for one row. It gives 0 if no column is feasible."""
    first = tied = 0
    for column in range(len(scores)):
        if feasible[column] and (tied == 0 or scores[column] > scores[first]):
            first, tied = column, 1
        elif feasible[column]:
            tied += scores[column] == scores[first]
    picked, skipped = first, int(luck * tied)
    while skipped:
        picked += 1
        skipped -= feasible[picked] and scores[picked] == scores[first]
    return picked


@compiled
def _pick_best(scores: np.ndarray, feasible: np.ndarray, luck: np.ndarray) -> np.ndarray:
    picked = np.zeros(len(scores), np.int64)
    for row in range(len(scores)):
        picked[row] = best_column(scores[row], feasible[row], luck[row])
    return picked


def pick_best(scores: np.ndarray, feasible: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """The feasible column with the highest score in each row; `luck` breaks ties as in `pick_among`."""
    if np.shape(scores) != feasible.shape:
        scores = np.broadcast_to(scores, feasible.shape)
    return _pick_best(np.asarray(scores, float), feasible, luck)

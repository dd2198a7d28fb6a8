"""Episodes from pods whose arrivals and lifetimes are known."""

from collections.abc import Mapping

import numpy as np

from agmarl.errors import InputError
from agmarl.workloads.catalog import Catalog
from agmarl.workloads.episode import FOREVER, Episode
from agmarl.workloads.scenario import Split, draw_key

_JITTER = 0.05  # of the episode's length


def timeline_episode(
    catalog: Catalog,
    length: float,
    holdout: float,
    tenant_weights: Mapping[str, float],
    rng: np.random.Generator,
    split: Split,
) -> tuple[Episode, float]:
    """A test replays the pods as they came. Training redraws the arrivals from them, at shifted times.

    With a `holdout`, tests get that last share of the time and training the rest. Also returns the start.
    """
    boundary = length * (1 - holdout)
    start, end = (boundary if holdout else 0.0, length) if split == Split.TEST else (0.0, boundary)
    arrival = np.array([pod.arrival or 0.0 for pod in catalog.templates])
    duration = np.array([FOREVER if pod.duration is None else pod.duration for pod in catalog.templates])
    duration -= np.maximum(start - arrival, 0)
    rows = np.flatnonzero((arrival < end) & (duration >= 0))
    if not len(rows):
        raise InputError(
            f"scenario.holdout: {holdout:g} leaves no pod for the {split.name.lower()} episodes; change it"
        )
    arrival = np.maximum(arrival[rows] - start, 0)
    if split != Split.TEST:
        later = np.flatnonzero(arrival > 0)
        drawn = rng.choice(later, len(later))
        shifted = arrival[drawn] + rng.normal(0, _JITTER * (end - start), len(later))
        rows[later], arrival[later] = rows[drawn], shifted % (end - start)
    episode = catalog.episode(draw_key(rng), end - start, rows, arrival, duration[rows], tenant_weights)
    if start == 0:
        catalog.pin(episode)
    return episode, start


def holdout_note(holdout: float) -> list[str]:
    seen = (
        "the test replays the pods from which training draws; scenario.holdout=0.3 keeps the last 30% apart"
    )
    return [] if holdout else [seen]

"""Means with bootstrap intervals."""

from typing import TypedDict

import numpy as np

_RESAMPLES = 2000


class Estimate(TypedDict):
    mean: float
    low: float
    high: float


def estimates(samples: dict[str, np.ndarray]) -> dict[str, Estimate]:
    """For each array of equal length, its mean and the 95% percentile interval of that mean."""
    table = np.array(list(samples.values()), float)
    low = high = means = table.mean(axis=1)
    if table.shape[1] > 1:
        from scipy import stats  # slow to load, and workers never get here

        rng = np.random.default_rng(0)
        result = stats.bootstrap(
            (table,), np.mean, n_resamples=_RESAMPLES, axis=1, method="percentile", rng=rng
        )
        low, high = (
            np.minimum(result.confidence_interval.low, means),
            np.maximum(result.confidence_interval.high, means),
        )
    return {
        name: Estimate(mean=float(means[row]), low=float(low[row]), high=float(high[row]))
        for row, name in enumerate(samples)
    }


def paired_differences(one: dict[str, np.ndarray], other: dict[str, np.ndarray]) -> dict[str, Estimate]:
    """`one` minus `other`, episode by episode. What the episodes have in common cancels."""
    return estimates({name: one[name] - other[name] for name in one})

"""Small compiled helpers that bring amounts onto a common scale."""

import numpy as np

from agmarl.compiled import inner, kernel


@kernel
def squash(value: float, half: float) -> float:
    """0 at 0, a half at `half`, and 1 in the limit."""
    return max(value, 0.0) / (max(value, 0.0) + half)


@kernel
def share(part: float, whole: float) -> float:
    return min(part / whole, 1.0) if whole > 0 else 0.0


@inner  # A cache of its own would name the tuples of all its callers.
def store(row: np.ndarray, features: tuple[float, ...]) -> None:
    for column, value in enumerate(features):
        row[column] = value

"""How long a policy may hold back a pod that fits."""

from dataclasses import dataclass

from agmarl.config import NonNegative, Positive


@dataclass(frozen=True)
class Waiting:
    limit: NonNegative = 120.0  # seconds in all, for one pod; 0 turns waiting off
    step: Positive = 30.0  # seconds until the pod is offered again
    critical_priority: int = 1000  # a pod at or above it never waits, and its disruptions weigh more

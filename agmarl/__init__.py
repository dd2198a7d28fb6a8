"""Learn a Kubernetes scheduler in simulation, compare it with its rivals, and serve it."""

from agmarl.offline import silence_telemetry

__version__ = "0.1.0"

silence_telemetry()

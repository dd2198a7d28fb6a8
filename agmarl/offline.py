"""Switches that stop libraries from calling home. They must be set before the library is imported."""

import os

_SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_ERROR_REPORTING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def silence_telemetry() -> None:
    for name, value in _SWITCHES.items():
        os.environ.setdefault(name, value)

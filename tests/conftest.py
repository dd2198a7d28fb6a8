import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import agmarl  # noqa: F401  (sets the telemetry switches before any library loads)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("AGMARL_DATA"):
        pytest.skip("set AGMARL_DATA to the folder with the public traces")
    return Path(os.environ["AGMARL_DATA"]).absolute()

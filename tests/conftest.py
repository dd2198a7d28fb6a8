import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from agmarl.garbage import collect_less_often  # agmarl sets the telemetry switches before any library loads
from tests.control_plane import HOW_TO_INSTALL, ControlPlane, is_installed

collect_less_often()
# On a busy machine, torch's threads would wait for each other at every operation.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# An idle control plane costs CPU until the end, so `serving` waits for `training`.
_SLOWNESS = {"cluster_runs": 3, "training": 2, "runs": 2, "serving": 1}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share costly fixtures, so each folder stays in one process. The slow ones go first."""
    items.sort(key=lambda item: -_SLOWNESS.get(item.path.parent.name, 0))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("AGMARL_DATA"):
        pytest.skip("set AGMARL_DATA to the folder with the public traces")
    return Path(os.environ["AGMARL_DATA"]).absolute()


@pytest.fixture(scope="session")
def shared_control_plane(tmp_path_factory):
    if not is_installed():
        (pytest.fail if os.environ.get("AGMARL_REQUIRE_KUBE") == "1" else pytest.skip)(HOW_TO_INSTALL)
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def control_plane(shared_control_plane):
    """A running apiserver with no nodes, no pods and no scheduler."""
    yield shared_control_plane
    shared_control_plane.clear()

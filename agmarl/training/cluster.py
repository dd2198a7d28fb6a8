"""The Ray cluster of a run: an embedded one on loopback, or an existing one."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agmarl.errors import InputError
from agmarl.files import cache_dir
from agmarl.training.method import AlgorithmSettings

_OBJECT_STORE = 2**30  # bytes; by default Ray reserves 30% of the machine's memory


@dataclass
class RaySettings:
    address: str | None = None  # of an existing cluster; by default $RAY_ADDRESS, else an embedded one


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _start_embedded(home: Path, cpus: int) -> None:
    # A new head asks three cloud metadata addresses who it is, unless its home holds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    private = {"HOME": str(home), "AGMARL_CACHE": str(cache_dir()), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with _environment(private):
        import ray

        ray.init(
            address="local",
            num_cpus=max(cpus, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1),
            object_store_memory=_OBJECT_STORE,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _node_ip_address="127.0.0.1",
        )


@contextmanager
def ray_cluster(settings: RaySettings, algorithm: AlgorithmSettings) -> Iterator[None]:
    """Connect for the length of the block, unless the caller has connected already."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    with tempfile.TemporaryDirectory(prefix="agmarl-ray-") as home:
        try:
            if address := settings.address or os.environ.get("RAY_ADDRESS"):
                import ray

                ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
            else:
                _start_embedded(Path(home), algorithm.env_runners + algorithm.learners)
            import ray

            if (
                gpus := algorithm.gpus_per_learner * max(algorithm.learners, 1)
            ) > ray.cluster_resources().get("GPU", 0):
                raise InputError(
                    f"algorithm.gpus_per_learner: the run needs {gpus:g} GPUs, and Ray finds fewer"
                )
            yield
        finally:
            if "ray" in sys.modules:
                sys.modules["ray"].shutdown()

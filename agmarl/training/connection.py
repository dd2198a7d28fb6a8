"""Connecting to an existing Ray cluster: within a minute it works, or the reason is known."""

import json
import logging
import socket
import subprocess
import sys
from collections.abc import Sequence
from urllib.parse import urlsplit

from agmarl.errors import InputError
from agmarl.training.environment import environment
from agmarl.training.shipping import runtime_env

_KNOCK, _GREETING = 5, 30  # seconds
_SUBMIT = "ray job submit --address http://HEAD:8265 -- agmarl ..."
# Ray's client retries for minutes when something else has the port, and cannot be stopped. So a child asks.
_ASK_VERSIONS = """
import json, sys
from ray._common.usage.usage_lib import get_cluster_metadata
from ray._raylet import GcsClient
print(json.dumps(get_cluster_metadata(GcsClient(address=sys.argv[1]))))
"""


def _knock(address: str) -> None:
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not parts.hostname or not parts.port:
            raise ValueError
    except ValueError:
        raise InputError(
            f"ray.address: {address!r} is not the head's HOST:PORT (usually port 6379). "
            f"From a machine that is not in the cluster, use: {_SUBMIT}"
        ) from None
    try:
        socket.create_connection((parts.hostname, parts.port), _KNOCK).close()
    except OSError as error:
        raise InputError(
            f"ray.address: nothing answers at {address} ({error.strerror or error}); "
            "start the cluster, or use ray.address=local"
        ) from None


def _cluster_versions(address: str) -> dict[str, str]:
    command = [sys.executable, "-P", "-c", _ASK_VERSIONS, address]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_GREETING)
    except subprocess.TimeoutExpired:
        reason = f"no reply in {_GREETING} s"
    else:
        if not done.returncode:
            return json.loads(done.stdout.splitlines()[-1])
        reason = done.stderr.strip().rpartition("\n")[2]
    raise InputError(f"ray.address: {address} does not answer as a Ray head that lets us in ({reason})")


def _check_versions(address: str) -> None:
    from ray._private.utils import check_version_info, compute_version_info

    theirs = _cluster_versions(address)
    try:
        check_version_info(theirs, "the driver")
    except RuntimeError:
        own_ray, own_python = compute_version_info()
        raise InputError(
            f"ray.address: the cluster at {address} runs Ray {theirs['ray_version']} on Python "
            f"{theirs['python_version']}, and this is Ray {own_ray} on Python {own_python}; "
            "use the same versions on both"
        ) from None


def connect(address: str, more_modules: Sequence[str]) -> None:
    code = runtime_env(more_modules)
    if address != "auto":
        _knock(address)
    import ray
    from ray._private.services import canonicalize_bootstrap_address

    try:
        if address == "auto":
            _knock(address := canonicalize_bootstrap_address(address))
    except ConnectionError:
        raise InputError("ray.address: no Ray cluster runs on this machine; give its HOST:PORT") from None
    _check_versions(address)
    try:
        with environment({"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}):
            ray.init(address=address, runtime_env=code, log_to_driver=False, logging_level=logging.ERROR)
    except ConnectionError:
        raise InputError(
            f"ray.address: this machine is no node of the cluster at {address}. "
            f"Join it with `ray start --address {address} --num-cpus 0`, or use: {_SUBMIT}"
        ) from None
    except ray.exceptions.RuntimeEnvSetupError as error:
        raise InputError(f"cannot send {', '.join(code['py_modules'])} to the cluster: {error}") from None

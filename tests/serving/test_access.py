"""Kubeconfigs and service accounts, tried on a real API server."""

import asyncio
import base64
import json
import shutil
import sys

import pytest
import yaml

from agmarl.errors import InputError
from agmarl.serving import access
from agmarl.serving.access import find_access
from agmarl.serving.api import Api, ApiError
from tests.control_plane import HOST


def kubeconfig(path, cluster, user):
    config = {
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    }
    path.write_text(yaml.safe_dump(config))
    return path


def is_admin(found):
    async def ask():
        async with Api(found) as api:
            return await api.may("delete", "nodes")

    return asyncio.run(ask())


@pytest.fixture(autouse=True)
def no_other_cluster(monkeypatch, tmp_path):
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))


def test_token_files_plugins_and_embedded_authorities(control_plane, tmp_path):
    authority = base64.b64encode(control_plane.certificate.read_bytes()).decode()
    cluster = {"server": control_plane.url, "certificate-authority-data": authority}
    (tmp_path / "token").write_text(f"{control_plane.token}\n")
    script = "import json, os; print(json.dumps({'status': {'token': os.environ['SECRET']}}))"
    secret = {"name": "SECRET", "value": control_plane.token}
    plugin = {"command": sys.executable, "args": ["-c", script], "env": [secret]}
    for user in ({"tokenFile": "token"}, {"exec": plugin}):
        assert is_admin(find_access(kubeconfig(tmp_path / "config", cluster, user)))


def test_a_client_certificate(control_plane, tmp_path):
    certificate, key = control_plane.client_certificate.read_bytes(), control_plane.folder / "client.key"
    user = {"client-certificate-data": base64.b64encode(certificate).decode(), "client-key": str(key)}
    cluster = {"server": control_plane.url, "certificate-authority": str(control_plane.certificate)}
    assert is_admin(find_access(kubeconfig(tmp_path / "config", cluster, user)))


def test_the_server_is_verified_unless_the_kubeconfig_says_not_to(control_plane, tmp_path):
    cluster, user = {"server": control_plane.url}, {"token": control_plane.token}
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
        is_admin(find_access(kubeconfig(tmp_path / "config", cluster, user)))
    cluster["insecure-skip-tls-verify"] = True
    assert is_admin(find_access(kubeconfig(tmp_path / "config", cluster, user)))


def test_inside_a_pod_a_rotated_token_is_picked_up(control_plane, tmp_path, monkeypatch):
    monkeypatch.setattr(access, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", HOST)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    shutil.copy(control_plane.certificate, tmp_path / "ca.crt")
    (tmp_path / "token").write_text("expired")

    async def rotate():
        async with Api(find_access()) as api:
            with pytest.raises(ApiError, match="401"):
                await api.may("list", "pods")
            (tmp_path / "token").write_text(control_plane.token)
            return await api.may("list", "pods")

    assert asyncio.run(rotate())


def test_the_files_of_the_kubeconfig_variable_are_merged(tmp_path, monkeypatch):
    first = {
        "current-context": "two",
        "contexts": [{"name": "two", "context": {"cluster": "c"}}],
        "users": None,
    }
    (tmp_path / "first").write_text(json.dumps(first))
    kubeconfig(tmp_path / "second", {"server": "https://second.invalid/"}, {"token": "t"})
    monkeypatch.setenv("KUBECONFIG", ":".join(str(tmp_path / name) for name in ("gone", "first", "second")))
    assert (find_access().server, find_access().credentials().headers) == ("https://second.invalid", {})
    assert find_access(context="here").credentials().headers == {"Authorization": "Bearer t"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "found no cluster"),
        ("", "no current-context"),
        ("users:\n- token: hunter2: [", "line 2: it is not valid YAML"),
        ("current-context: gone", "there is no context 'gone'"),
        ("clusters: [{name: c, cluster: {}}]", "missing required field `server`"),
    ],
)
def test_a_bad_kubeconfig_is_refused_without_showing_its_secrets(tmp_path, text, message):
    (path := tmp_path / "config").write_text(text or "")
    with pytest.raises(InputError, match=message) as refusal:
        find_access(None if text is None else path)
    assert "hunter2" not in str(refusal.value)

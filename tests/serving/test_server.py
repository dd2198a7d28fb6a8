"""`agmarl serve` as a process: bad requests, bad flags, TLS and a change of bundle."""

import json
import ssl
import subprocess
from http.client import HTTPException, HTTPSConnection

import pytest

from agmarl.cli.main import main
from agmarl.inputs.settings import Settings
from tests.control_plane import HOST, free_port, node_manifest, pod_manifest, wait_until
from tests.serving.support import write_bundle

POD = json.dumps(pod_manifest("one"))
MALFORMED = [
    b"",
    b"{",
    b"[]",
    b"null",
    b"{}",
    b'{"Pod": null, "NodeNames": ["a"]}',
    b'{"Pod": {"metadata": {}}, "NodeNames": ["a"]}',
    b'{"Pod": {"metadata": {"name": "\xff"}}, "NodeNames": ["a"]}',
    b'{"Pod": ' + b"[" * 100_000,
]
MALFORMED_OFFERS = [f'{{"Pod": {POD}{rest}}}'.encode() for rest in ("", ', "NodeNames": [1]', ', "Nodes": 1')]


def winner(served):
    body = json.dumps({"Pod": pod_manifest("one"), "NodeNames": ["full", "empty"]}).encode()
    return json.loads(served.request("/filter", body)[1])["NodeNames"]


@pytest.fixture
def two_nodes(control_plane):
    for name in ("full", "empty"):
        control_plane.create_node(node_manifest(name, labels={"pool": name}))
    control_plane.create_pod(pod_manifest("resident", cpu="2", spec={"nodeName": "full"}))


def test_malformed_requests_get_a_4xx_and_do_no_harm(two_nodes, serve, packing_bundle):
    served = serve("--policy", packing_bundle, "--max-request-mib=1", scheduler=False)
    for verb in ("filter", "prioritize", "preempt"):
        for body in MALFORMED + MALFORMED_OFFERS * (verb != "preempt"):
            assert served.request(f"/{verb}", body)[0] == 400, (verb, body[:80])
    assert served.request("/filter", b" " * (2**20 + 1))[0] == 413
    assert [served.request(path)[0] for path in ("/filter", "/bind", "/explain/no/pod")] == [405, 404, 404]
    assert served.metric("decisions_total") == 0
    assert winner(served) == ["full"]
    assert "Traceback" not in served.errors()


def test_a_new_bundle_is_loaded_and_a_bad_one_leaves_the_old(two_nodes, serve, tmp_path):
    bundle = write_bundle(tmp_path / "bundle")
    served = serve("--policy", bundle, scheduler=False)
    assert winner(served) == ["full"]
    write_bundle(bundle, packs=False)
    served.wait_for("reloads_total", 1, result="loaded")
    assert winner(served) == ["empty"]

    (bundle / "policy.onnx").write_bytes(b"half a copy")
    wait_until(lambda: "checksum" in served.errors(), "the refusal")
    write_bundle(bundle, offset=float("nan"))
    wait_until(lambda: "not finite" in served.errors(), "the refusal")
    assert winner(served) == ["empty"]

    lists = served.metric("cache_lists")
    write_bundle(bundle, inputs=Settings(zone_labels=("pool",)))
    served.wait_for("cache_lists", lists + 2)
    wait_until(served.is_ready, "the cache")
    assert winner(served) == ["full"]


def test_without_a_cache_it_is_alive_but_not_ready_and_passes_all_through(
    control_plane, serve, packing_bundle
):
    kubeconfig = control_plane.write_kubeconfig(control_plane.folder / "refused.kubeconfig", "wrong")
    served = serve("--policy", packing_bundle, scheduler=False, kubeconfig=kubeconfig, ready=lambda: True)
    wait_until(lambda: "cannot watch pods: 401" in served.errors(), "the refusal")
    assert [served.request(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    assert winner(served) == ["full", "empty"]
    assert served.metric("passthroughs_total", reason="stale_cache") == 1


def test_tls_admits_only_clients_with_a_trusted_certificate(serve, packing_bundle, tmp_path):
    for name in ("server", "client", "stranger"):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{HOST}"]
        command = ["openssl", "req", "-x509", *key, *names, "-out", f"{name}.crt"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    files = {"cert": "server.crt", "key": "server.key", "client-ca": "client.crt"}
    flags = [f"--tls-{flag}={tmp_path / file}" for flag, file in files.items()]
    served = serve("--policy", packing_bundle, *flags, scheduler=False, ready=lambda: True)

    def admits(name):
        context = ssl.create_default_context(cafile=tmp_path / "server.crt")
        if name:
            context.load_cert_chain(tmp_path / f"{name}.crt", tmp_path / f"{name}.key")
        connection = HTTPSConnection(HOST, served.port, context=context, timeout=60)
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    wait_until(lambda: admits("client"), "the extender")
    assert not admits("stranger")
    assert not admits(None)
    assert not served.is_ready()  # over plain HTTP


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy=/no/bundle"], "/no/bundle: is not a folder"),
        (["--goal=cots=2"], "did you mean 'cost'"),
        (["--tls-client-ca=ca.pem"], "needs both --tls-cert and --tls-key"),
        (["--tls-cert=no.pem", "--tls-key=no.key"], "no.pem or no.key"),
    ],
)
def test_bad_flags_are_refused_with_the_mend(flags, message, packing_bundle, tmp_path, capsys):
    config = {
        "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "x"}}],
        "clusters": [{"name": "x", "cluster": {"server": f"https://{HOST}:{free_port()}"}}],
    }
    (kubeconfig := tmp_path / "config").write_text(json.dumps(config))
    assert main(["serve", f"--policy={packing_bundle}", f"--kubeconfig={kubeconfig}", *flags]) == 2
    assert message in capsys.readouterr().err

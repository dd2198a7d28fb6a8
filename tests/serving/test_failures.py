"""What breaks around the extender must not keep a pod pending or evict one."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from agmarl.cluster.waiting import Waiting
from agmarl.serving.holds import WAKE_ANNOTATION
from agmarl.serving.live import HOLD_MESSAGE
from tests.control_plane import node_manifest, pod_manifest, wait_until
from tests.serving.support import create_pods, schedule, write_bundle


@pytest.fixture
def plane(control_plane):
    for number in range(4):
        control_plane.create_node(node_manifest(f"node-{number}"))
    return control_plane


def pods(prefix, count, **more):
    return [pod_manifest(f"{prefix}-{number}", **more) for number in range(count)]


def get_pod(plane, name):
    return plane.request("GET", f"/api/v1/namespaces/default/pods/{name}")


def assert_none_pending_or_evicted(plane, names):
    plane.wait_for_binds(names)
    for pod in plane.request("GET", "/api/v1/namespaces/default/pods")["items"]:
        assert "deletionTimestamp" not in pod["metadata"]


def assert_decides_again(plane, served, prefix):
    wait_until(served.is_ready, "the cache")
    for name, node in schedule(plane, pods(prefix, 3)).items():
        told = served.json(f"/explain/default/{name}")
        assert (told["outcome"], told["node"]) == ("placed", node)
    served.wait_for("bound_pods", len(plane.bindings()))
    assert served.metric("assumed_pods") == 0


def test_the_extender_is_killed_in_a_burst_and_restarted(plane, serve, priorities, tmp_path):
    # Pods wait, and outrank the one that fills a node: a held pod could set off its eviction.
    plane.create_pod(pod_manifest("victim", cpu="8", spec={"nodeName": "node-0"}))
    served = serve("--policy", write_bundle(tmp_path / "bundle", waiting=Waiting(limit=3, step=1)))
    served.wait_for("can_wake", 1)
    burst = [pod_manifest(f"burst-{n}", spec=priorities["urgent"] if n % 2 else {}) for n in range(150)]
    with ThreadPoolExecutor(1) as pool:
        names = pool.submit(create_pods, plane, burst[:100])
        wait_until(lambda: served.metric("outcomes_total", outcome="held") >= 5, "the burst")
        served.kill()
    schedule(plane, burst[100:])
    served.start()
    assert_none_pending_or_evicted(plane, ["victim", *names.result()])
    assert_decides_again(plane, served, "later")


def test_the_api_server_restarts_a_watch_expires_and_a_node_is_deleted(plane, serve, packing_bundle):
    served = serve("--policy", packing_bundle)
    early = create_pods(plane, pods("early", 40))
    plane.stop_apiserver()
    wait_until(lambda: not served.is_ready(), "the cache to go stale")
    assert served.request("/healthz")[0] == 200
    plane.start_apiserver()
    assert_none_pending_or_evicted(plane, early)
    assert_decides_again(plane, served, "restarted")

    # While the extender is frozen, the server ends its watch and forgets the history that it would need.
    lists = served.metric("cache_lists")
    served.process.send_signal(signal.SIGSTOP)
    plane.stop_apiserver()
    plane.start_apiserver()
    plane.delete_pod(early.pop())
    plane.request("DELETE", "/api/v1/nodes/node-3")
    plane.stop_apiserver()
    plane.start_apiserver()
    served.process.send_signal(signal.SIGCONT)
    served.wait_for("cache_lists", lists + 2)
    assert "410" in served.errors()
    assert served.metric("nodes") == 3
    assert_decides_again(plane, served, "expired")

    favourite = plane.bindings()["expired-0"]
    late = create_pods(plane, pods("late", 30))
    plane.request("DELETE", f"/api/v1/nodes/{favourite}")
    served.wait_for("nodes", 2)
    assert_none_pending_or_evicted(plane, early + late)
    assert_decides_again(plane, served, "deleted")
    assert favourite not in schedule(plane, pods("last", 3)).values()


def test_a_held_pod_is_woken_also_after_a_kill_and_on_sigterm(plane, serve, tmp_path):
    # With a full node, two of kube-scheduler's checks have refused the pod, and not only the extender.
    plane.create_pod(pod_manifest("filler", cpu="8", spec={"nodeName": "node-0"}))
    bundle = write_bundle(tmp_path / "bundle", waiting=Waiting(limit=2, step=1))
    served = serve("--policy", bundle)
    served.wait_for("can_wake", 1)
    # Left alone, kube-scheduler would try again after five minutes.
    plane.wait_for_binds(create_pods(plane, [pod_manifest("patient")]), timeout=60)
    first, *_, last = served.whole_log()
    assert (first["outcome"], last["time"] - first["time"] >= 1.7) == ("held", True)
    assert WAKE_ANNOTATION in get_pod(plane, "patient")["metadata"]["annotations"]

    def hold(name):
        create_pods(plane, [pod_manifest(name)])
        wait_until(lambda: HOLD_MESSAGE in str(get_pod(plane, name)["status"]), "the hold")
        # kube-scheduler retries once, after a second, and only then leaves the pod asleep.
        with suppress(TimeoutError):
            wait_until(lambda: sum(line["pod"].endswith(name) for line in served.log()) > 1, "the retry", 3)

    write_bundle(bundle, waiting=Waiting(limit=3600, step=3600))
    served.wait_for("reloads_total", 1, result="loaded")
    hold("orphan")
    served.kill()
    write_bundle(bundle, waiting=Waiting(limit=2, step=1))
    assert plane.bindings()["orphan"] is None
    served.start()
    plane.wait_for_binds(["orphan"], timeout=60)

    write_bundle(bundle, waiting=Waiting(limit=3600, step=3600))
    served.wait_for("reloads_total", 1, result="loaded")
    hold("parting")
    served.process.terminate()
    assert served.process.wait(60) == 0
    plane.wait_for_binds(["parting"], timeout=60)


def test_waiting_evicts_nobody_and_other_pods_still_preempt(control_plane, serve, priorities, tmp_path):
    plane = control_plane
    for name in ("full", "free"):
        plane.create_node(node_manifest(name, cpu="8" if name == "full" else "2"))
    plane.create_pod(pod_manifest("victim", cpu="8", spec={"nodeName": "full"}))
    served = serve("--policy", write_bundle(tmp_path / "bundle", waiting=Waiting(limit=2, step=1)))
    served.wait_for("can_wake", 1)
    bound = schedule(plane, [pod_manifest("equal"), pod_manifest("urgent", spec=priorities["urgent"])])
    assert bound == {"equal": "free", "urgent": "free"}
    assert {line["pod"] for line in served.whole_log() if line["outcome"] == "held"} == {"default/equal"}
    assert_none_pending_or_evicted(plane, ["victim"])

    create_pods(plane, [pod_manifest("large", cpu="6", spec=priorities["urgent"])])
    wait_until(lambda: "deletionTimestamp" in get_pod(plane, "victim")["metadata"], "the preemption")
    plane.delete_pod("victim")
    assert plane.wait_for_binds(["large"]) == {"large": "full"}

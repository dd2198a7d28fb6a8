from collections import Counter

import pytest

from agmarl.allocation import allocate_snapshot
from agmarl.cluster.objects import Snapshot
from tests.allocation.cases import QUICK, RULES, assert_sound, node, pod

methods = pytest.mark.parametrize("method", ["genetic", "exact", "kube-default", "bin-pack", "paper-rule"])
NODES = [node(f"n{i}", 8, 32, zone=f"z{i // 3}", spot=i != 4) for i in range(6)]


def replicas(count, hint, cpu=1, app="web"):
    return [pod(f"{app}-{i}", cpu, 1, application=app, hint=hint) for i in range(count)]


def hosts(nodes, pods, **options):
    """Of the hinted pods."""
    snapshot = Snapshot(nodes=nodes, pods=pods)
    allocation = allocate_snapshot(snapshot, hints=RULES, **QUICK, **options)
    assert_sound(snapshot, allocation)
    assert not allocation.unplaced
    return [allocation.placed[each.key] for each in pods if each.hint]


@methods
def test_replicas_spread_over_zones(method):
    found = hosts(NODES, replicas(6, "spread across zones"), method=method)
    assert Counter(int(name[1]) // 3 for name in found) == {0: 3, 1: 3}


@methods
def test_a_burst_goes_to_the_one_node_that_holds_it(method):
    nodes = [*NODES, node("roomy", 24, 32)]
    assert set(hosts(nodes, replicas(20, "put them all on one node"), method=method)) == {"roomy"}


@methods
def test_a_hint_gives_way_when_its_nodes_are_full(method):
    found = hosts(NODES, replicas(6, "keep these off spot nodes", cpu=2), method=method)
    assert found.count("n4") == 4


@pytest.mark.parametrize("seed", range(3))
def test_in_a_full_cluster_other_pods_make_way(seed):
    pods = replicas(20, "", cpu=2, app="other") + replicas(2, "keep these off spot nodes", cpu=4)
    assert hosts(NODES, pods, method="genetic", seed=seed) == ["n4", "n4"]


@pytest.mark.parametrize("seed", range(3))
def test_a_pod_follows_a_workload_of_the_same_batch(seed):
    pods = [*replicas(1, "run next to redis"), *replicas(1, "keep off spot nodes", app="redis")]
    assert hosts(NODES, pods, method="genetic", seed=seed) == ["n4", "n4"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("price", "host"), [(1.0, "steady"), (1.1, "spot")])
def test_under_cost_a_hint_is_followed_only_for_free(price, host, seed):
    nodes = [node("spot", 8, 8, spot=True, price=1.0), node("steady", 8, 8, price=price)]
    pods = replicas(2, "keep these off spot nodes") + replicas(2, "", app="other")
    assert hosts(nodes, pods, objective="cost", seed=seed) == [host, host]


def test_a_hint_about_replicas_is_noted_on_a_pod_that_has_none():
    pods = [pod("lone", 1, 1, hint="one per node"), *replicas(2, "one per node")]
    [note] = allocate_snapshot(Snapshot(nodes=NODES, pods=pods), hints=RULES).notes
    assert note.startswith("pods whose hint is about replicas")
    assert note.endswith("1 (lone)")


def test_a_hint_that_means_nothing_is_noted():
    allocation = allocate_snapshot(Snapshot(nodes=NODES, pods=replicas(1, "good morning")), hints=RULES)
    assert allocation.notes == ["pods whose hint asks for nothing that agmarl knows: 1 (web-0)"]

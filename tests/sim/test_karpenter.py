"""Cases whose outcome Karpenter 1.14's own tests, designs or bug reports give. Each names its source.

Paths are those of kubernetes-sigs/karpenter, under pkg/controllers/. The first look is at 10 s, and is
checked again 15 s later. A replacement then boots for 90 s, and evicted pods have 30 s of grace.
"""

import pytest

from agmarl.cluster.objects import NodeBudget, NodePool, NodeRules, Taint
from agmarl.workloads.autoscaler import Autoscaler
from tests.related import near, spread
from tests.sim.scaling import WEB, Run, budget, host, replica

EMPTY, DELETED, REPLACED = 25, 55, 145


def own(name, cpu=4, price=None, pool="main", **more):
    price = cpu / 4 if price is None else price
    return host(name, cpu, 4 * cpu, pool, price, karpenter=True, instance_type=f"c{cpu}", **more)


def run(nodes, pods, settings=None, **more):
    return Run(nodes, pods, Autoscaler(kind="karpenter", **settings or {}), **more)


def types(*sizes, each=1, **more):
    return [own(f"new-c{cpu}-{index}", cpu, **more) for cpu in sizes for index in range(each)]


def many(count, cpu=1, **more):
    return [replica(f"p{index}", cpu, **more) for index in range(count)]


def one_on_each(names, cpu=1, **more):
    return [replica(f"on-{name}", cpu, node=name, **more) for name in names]


@pytest.mark.parametrize(
    ("arrivals", "launch"), [([2], 3), ([2, 2.5, 3], 4), ([2 + n / 2 for n in range(30)], 12)]
)
def test_a_batch_closes_after_a_quiet_second_or_after_ten(arrivals, launch):
    """provisioning/suite_test.go: should extend the timeout if we receive a new pod."""
    pods = [replica(f"p{index}", 0.1, 0.1, arrival=time + 20.0) for index, time in enumerate(arrivals)]
    assert run(types(4), pods).launched == {"new-c4-0": 20 + launch}


def test_a_pod_gets_the_cheapest_type_that_holds_it():
    """provisioning/scheduling/instance_selection_test.go: should schedule on an instance with enough
    resources."""
    ran = run([*types(2, 4), own("new-bargain", 8, price=0.9)], many(1, 3))
    assert (ran.launched, ran.waits) == ({"new-bargain": 1}, {"p0": 91})


def test_a_selector_narrows_the_types():
    """provisioning/scheduling/instance_selection_test.go: one of the cheapest instances (pod arch =
    arm64)."""
    nodes = [*types(2), own("new-arm", 8, labels={"arch": "arm64"})]
    assert list(run(nodes, many(1, rules=NodeRules(selector=(("arch", "arm64"),)))).launched) == ["new-arm"]


def test_nothing_is_launched_if_no_type_matches():
    """provisioning/scheduling/instance_selection_test.go: should not schedule if no instance type matches."""
    ran = run(types(2, 4), many(1, rules=NodeRules(selector=(("arch", "arm"),))))
    assert not ran.launched
    assert [reason.split(":")[0] for reason in ran.reasons] == ["no pool can take them"]


def test_a_batch_shares_one_node_of_the_smallest_type_for_all():
    """provisioning/scheduling/suite_test.go: multiple small pods on the smallest possible instance type."""
    assert list(run(types(2, 4, 8, 16, each=3), many(6)).launched) == ["new-c8-0"]


def test_a_pod_that_no_longer_fits_the_claim_gets_a_smaller_node():
    """provisioning/scheduling/suite_test.go: should pack nodes tightly."""
    ran = run(types(1, 2, 5, each=2), [replica("large", 4.5), replica("small", 1)])
    assert ran.launched == {"new-c5-0": 1, "new-c1-0": 1}


def test_a_node_in_flight_takes_later_pods():
    """provisioning/scheduling/suite_test.go: should not launch a second node if there is an in-flight
    node."""
    assert run(types(4, each=2), [replica("p", 2), replica("q", 2, arrival=40.0)]).launched == {"new-c4-0": 1}


def test_daemon_sets_count_in_the_choice_of_type():
    """provisioning/suite_test.go: should account for daemonsets."""
    nodes = types(2, 4)
    agents = [replica("agent", 1, node=each.name, daemon=True) for each in nodes]
    assert list(run(nodes, [*agents, replica("p", 1.5)]).launched) == ["new-c4-0"]


def test_a_node_pool_stays_within_its_limits():
    """provisioning/suite_test.go: should partially schedule if limits would be exceeded."""
    ran = run(types(4, each=3), many(3, 3), node_pools=[NodePool(name="main", limits={"cpu": 8000})])
    assert len(ran.launched) == 2
    assert ran.reasons == {"each pool that can take them is at its maximum: main": 1}


@pytest.mark.parametrize(("settings", "chosen"), [({}, "new-dear"), ({"priority": ("cheap",)}, "new-cheap")])
def test_the_node_pool_of_the_highest_weight_comes_first_whatever_it_costs(settings, chosen):
    """provisioning/suite_test.go: should schedule to the nodepool with the highest priority always."""
    nodes = [own("new-cheap", price=0.1, pool="cheap"), own("new-dear", pool="dear")]
    pools = [NodePool(name="cheap"), NodePool(name="dear", weight=10)]
    assert list(run(nodes, many(1), settings, node_pools=pools, horizon=100).launched) == [chosen]


def test_replicas_are_balanced_over_zones_with_nodes_in_flight():
    """provisioning/scheduling/suite_test.go: should balance pods across zones with in-flight nodes."""
    nodes = [own(f"new-{zone}{index}", zone=zone) for zone in "abc" for index in (1, 2)]
    ran = run(nodes, many(6, spread=spread("web", min_domains=3), **WEB))
    assert sorted(ran.where.values()) == ["new-a1"] * 2 + ["new-b1"] * 2 + ["new-c1"] * 2


def test_a_node_with_only_daemon_sets_is_empty():
    """disruption/emptiness_test.go: will consider a node with a DaemonSet pod as empty."""
    ran = run([own("a"), own("b")], [replica("agent", 3, node="a", daemon=True), replica("p", 4, node="b")])
    assert (ran.gone, ran.evictions) == ({"a": EMPTY}, 0)


@pytest.mark.parametrize(("nodes", "at_once"), [("30%", 3), ("100%", 9), (0, 0), (None, 1)])
def test_a_budget_limits_how_many_empty_nodes_go_at_once(nodes, at_once):
    """disruption/emptiness_test.go: should only allow 3, allow all, allow no empty nodes to be disrupted."""
    ran = run([own(name) for name in "abcdefghij"], one_on_each("a", 4), {"budget": nodes})
    assert list(ran.gone.values()).count(EMPTY) == at_once
    assert len(ran.gone) == (9 if at_once else 0)


def test_each_node_pool_has_a_budget_of_its_own():
    """disruption/consolidation_test.go: should allow 2 nodes from each nodePool to be deleted."""
    nodes = [own(f"{pool}{index}", pool=pool) for pool in "ab" for index in range(4)]
    pools = [NodePool(name=pool, budgets=(NodeBudget(nodes=2),)) for pool in "ab"]
    gone = run(nodes, one_on_each(["a0"], 4), node_pools=pools).gone
    assert sorted(name[0] for name, time in gone.items() if time == EMPTY) == list("aabb")


def test_a_budget_for_one_reason_leaves_the_other_alone():
    """apis/v1/nodepool_budgets_test.go: should get the minimum budget for each reason."""
    pools = [NodePool(name="main", budgets=(NodeBudget(nodes=0, reasons=("Underutilized",)),))]
    assert run([own(name) for name in "abc"], one_on_each("ab"), node_pools=pools).gone == {"c": EMPTY}


def test_a_node_is_deleted_if_its_pods_fit_on_the_others():
    """disruption/consolidation_test.go: can delete nodes."""
    ran = run([own("a"), own("b")], [*many(2, node="a"), replica("q", node="b")])
    assert (ran.gone, ran.evictions, ran.waits["q"]) == ({"b": DELETED}, 1, 5)


def test_nodes_of_other_pools_take_pods_and_stay():
    """disruption/consolidation_test.go: can delete nodes, when non-Karpenter capacity can fit pods."""
    ran = run([own("a"), host("b", pool="managed"), host("c", pool="managed")], one_on_each("a"))
    assert ran.gone == {"a": DELETED}


@pytest.mark.parametrize(
    ("on_node", "on_pod", "budgets", "gone"),
    [
        ({"do_not_disrupt": True}, {}, [], "a"),
        ({}, {"do_not_disrupt": True}, [], "a"),
        ({}, WEB, [budget(max_unavailable=0)], "a"),
        ({}, WEB, [budget("other", max_unavailable=0)], "b"),
        ({}, {"owner_kind": "", "local_storage": True}, [], "b"),
    ],
)
def test_marks_and_budgets_block_and_bare_pods_do_not(on_node, on_pod, budgets, gone):
    """disruption/consolidation_test.go: considers do-not-disrupt; considers PDB; PDB namespace must match;
    evicts pods without an ownerRef."""
    pods = [*many(2, node="a"), replica("q", node="b", **on_pod)]
    assert list(run([own("a"), own("b", **on_node)], pods, disruption_budgets=budgets).gone) == [gone]


def test_a_node_is_replaced_by_a_cheaper_one_and_both_are_billed_meanwhile():
    """disruption/consolidation_test.go: can replace node."""
    ran = run([own("a", 16), *types(2, 4)], one_on_each("a"))
    assert (ran.launched, ran.gone, ran.waits) == ({"new-c2-0": EMPTY}, {"a": REPLACED}, {"on-a": 5})
    assert ran.metrics["cost"] == pytest.approx((4 * REPLACED + 0.5 * (3600 - EMPTY)) / 3600)


@pytest.mark.parametrize("price", [1.0, 1.5])
def test_no_replacement_that_is_not_cheaper(price):
    """disruption/consolidation_test.go: won't replace on-demand node if on-demand replacement is more
    expensive."""
    assert not run([own("a"), own("new", 2, price)], one_on_each("a")).gone


@pytest.mark.parametrize(
    ("spot", "gate", "cheaper", "replaced"),
    [(False, False, 1, True), (True, False, 15, False), (True, True, 14, False), (True, True, 15, True)],
)
def test_spot_replaces_spot_only_with_the_gate_and_15_cheaper_types(spot, gate, cheaper, replaced):
    """disruption/consolidation_test.go: cannot replace spot with spot if the spotToSpotConsolidation is
    disabled; if less than minimum InstanceTypes flexibility."""
    nodes = [own("a", 32, spot=spot), *types(*range(2, 2 + cheaper), spot=True)]
    assert bool(run(nodes, one_on_each("a"), {"spot_to_spot": gate}).gone) == replaced


def test_three_nodes_are_merged_into_one():
    """disruption/consolidation_test.go: can merge 3 nodes into 1."""
    ran = run(
        [*(own(name) for name in "abc"), own("new", 10, 1.5)], one_on_each("abc", 3), {"budget": "100%"}
    )
    assert (ran.launched, ran.gone) == ({"new": EMPTY}, dict.fromkeys("abc", REPLACED))


def test_two_nodes_are_not_merged_into_a_new_one_of_their_type():
    """disruption/consolidation_test.go: won't merge 2 nodes into 1 of the same type."""
    ran = run([own("a"), own("b"), own("new")], one_on_each("ab"), {"budget": "100%"})
    assert (ran.launched, list(ran.gone.values()), ran.evictions) == ({}, [DELETED], 1)


def test_the_node_that_saves_most_for_each_pod_goes_first():
    """disruption/consolidation_test.go: should consolidate the node with best savings ratio first."""
    assert list(run([own("a"), own("b", price=3.0)], [replica("q", node="a"), *many(2, node="b")]).gone) == [
        "b"
    ]


def test_no_node_goes_if_a_pod_would_be_left_pending():
    """disruption/consolidation_test.go: won't delete node if it would violate pod anti-affinity."""
    assert not run([own(name) for name in "abc"], one_on_each("abc", anti_affinity=near("web"), **WEB)).gone


def test_a_pod_that_can_never_run_does_not_stop_consolidation():
    """disruption/consolidation_test.go: can delete nodes with a permanently pending pod."""
    assert len(run([own("a"), own("b")], [*one_on_each("ab"), replica("huge", 99)]).gone) == 1


def test_no_pod_is_moved_to_a_node_that_is_not_initialized():
    """disruption/consolidation_test.go: won't delete node if it would require pods to schedule on an
    uninitialized node."""
    ran = run([own("a", 2), *types(8)], [*one_on_each("a"), replica("large", 6)])
    assert ran.gone["a"] > 91 + DELETED - 10


def test_a_decision_is_dropped_if_a_blocking_pod_comes_during_its_check():
    """disruption/consolidation_test.go: should not delete node if pods schedule with do-not-disrupt during
    the TTL wait."""
    late = replica("late", 0.5, arrival=15.0, do_not_disrupt=True)
    ran = run([own("a"), own("b")], [*many(2, node="a"), replica("q", node="b"), late])
    assert (ran.where["late"], list(ran.gone)) == ("b", ["a"])


def test_when_empty_leaves_nodes_with_pods():
    """disruption/consolidation_test.go: ConsolidationDisabled when the NodePool has consolidation
    WhenEmpty."""
    ran = run([own(name) for name in "abc"], one_on_each("ab"), {"consolidation_policy": "WhenEmpty"})
    assert ran.gone == {"c": EMPTY}


def test_consolidate_after_never_keeps_even_empty_nodes():
    """disruption/consolidation_test.go: when the NodePool has consolidateAfter set to 'Never'."""
    pools = [NodePool(name="main", consolidate_after=None)]
    assert not run([own("a"), own("b")], one_on_each("a"), node_pools=pools).gone


def test_consolidate_after_counts_from_the_last_pod_that_came_or_went():
    """disruption/consolidation_test.go: does not delete nodes with pod churn."""
    pods = [replica("full", 4, node="a"), replica("passing", node="b", duration=200.0)]
    assert run([own("a"), own("b")], pods, {"consolidate_after": 300.0}).gone == {"b": 200 + 300 + 15}


def test_a_timer_that_ends_a_rounding_error_after_a_loop_waits_for_the_next():
    """The pod `other` causes the loop at 500 s, which must not be repeated for ever."""
    pods = [replica("full", 3, node="a"), replica("other", node="a", duration=495.0)]
    pods.append(replica("passing", node="b", duration=200.0000001))
    ran = run([own("a"), own("b")], pods, {"consolidate_after": 300.0})
    assert ran.gone == {"b": 510 + 15}


def test_a_node_within_consolidate_after_is_no_destination():
    """disruption/consolidation_test.go: should not consolidate pods onto a destination node that is under its
    consolidateAfter window."""
    pods = [*many(2, node="a"), replica("passing", node="a", duration=200.0), replica("q", node="b")]
    assert run([own("a"), own("b")], pods, {"consolidate_after": 300.0}).gone == {"b": 200 + 300 + 15 + 30}


@pytest.mark.parametrize(("policy", "gone"), [("WhenEmptyOrUnderutilized", ["a"]), ("Balanced", [])])
def test_a_nearly_full_node_is_replaced_for_a_small_saving_unless_balanced(policy, gone):
    """karpenter#2319; disruption/balanced_integration_test.go: should reject replacing a well-packed node."""
    ran = run([own("a"), own("new", 5, 0.98)], many(13, 0.3, node="a"), {"consolidation_policy": policy})
    assert (list(ran.gone), ran.evictions) == (gone, 13 * len(gone))


def test_balanced_replaces_an_oversized_node():
    """disruption/balanced_integration_test.go: should approve replacing an oversized node."""
    assert run([own("a", 16), *types(2)], one_on_each("a"), {"consolidation_policy": "Balanced"}).gone


def test_a_busy_node_is_drained_onto_the_node_that_a_passing_pod_brought():
    """karpenter#2319, as told in aws/karpenter-provider-aws#8868: there is no threshold on utilization."""
    passing = replica("passing", 3, arrival=100.0, duration=500.0)
    small = [replica(f"s{index}", 0.1, 0.1, arrival=300.0) for index in range(3)]
    ran = run([own("busy"), own("new")], [replica("large", 3.7, node="busy"), passing, *small])
    assert (list(ran.gone), set(ran.where.values())) == (["busy"], {"new"})


@pytest.mark.parametrize(("after", "launches"), [(0.0, 6), (600.0, 1)])
def test_a_node_is_deleted_and_launched_again_for_each_recurring_job(after, launches):
    """karpenter#1019, as told in designs/balanced-consolidation.md. consolidateAfter ends the churn."""
    jobs = [replica(f"j{index}", 3, job=True, arrival=600.0 * index, duration=200.0) for index in range(6)]
    assert run(types(4), jobs, {"consolidate_after": after}).cluster.autoscaler[0]["launches"] == launches


def test_a_replacement_saves_nothing_if_the_scheduler_places_the_pods_otherwise():
    """karpenter#2388, as told in aws/karpenter-provider-aws#8536: the plan binds no pod, so nodes churn.

    The plan has the large pod on `b`. The scheduler gives that room to the small pod, which is first in its
    queue and avoids the replacement, so the large one needs a node of the old type again.
    """
    avoided = {"taints": (Taint("avoid", effect="PreferNoSchedule"),)}
    nodes = [own("a"), own("b", 8, do_not_disrupt=True), own("new-small", 1, **avoided), own("new-same")]
    pods = [replica("stays", 5, node="b"), replica("small", 1, node="a"), replica("large", 3, node="a")]
    ran = run(nodes, pods, horizon=240)
    assert (list(ran.gone), list(ran.launched), ran.evictions) == (["a"], ["new-same"], 2)


def test_a_cluster_without_a_pool_keeps_its_nodes():
    ran = run([host("plane", pool="", role="control-plane")], one_on_each(["plane"]))
    assert (ran.gone, ran.where) == ({}, {"on-plane": "plane"})

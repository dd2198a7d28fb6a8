import signal

import pytest

from agmarl.allocation import allocate, allocate_files, allocate_snapshot, solvers
from agmarl.allocation.records import snapshot_of_tables
from agmarl.cluster.objects import Snapshot
from agmarl.errors import InputError
from scripts.benchmarks.allocate import instance
from tests.allocation.cases import assert_sound, node, pod

both = pytest.mark.parametrize("method", ["genetic", "exact"])
NO_SEARCH = {"population": 2, "generations": 0, "moves": 0}


def run(nodes, pods, **options):
    return allocate_snapshot(Snapshot(nodes=nodes, pods=pods), **options)


@both
def test_resources_and_count_choose_differently(method):
    nodes, pods = [node("n", 8, 8)], [pod("big", 8, 8), pod("a", 1, 1), pod("b", 1, 1)]
    assert list(run(nodes, pods, method=method).placed) == ["big"]
    assert list(run(nodes, pods, method=method, objective="count").placed) == ["a", "b"]


@both
def test_no_amount_of_low_priority_outweighs_a_higher_one(method):
    pods = [pod("big", 8, 800), pod("urgent", 0.1, 0.1, priority=1)]
    assert list(run([node("n", 8, 800)], pods, method=method).placed) == ["urgent"]


@both
def test_cost_takes_the_cheapest_set_and_counts_a_busy_node_as_paid(method):
    nodes = [node("large", 8, 8, price=5), node("a", 4, 4, price=2), node("b", 4, 4, price=2)]
    pods = [pod(f"p{i}", 2, 2) for i in range(3)]
    allocation = run(nodes, pods, method=method, objective="cost")
    assert (set(allocation.placed.values()), allocation.cost) == ({"a", "b"}, 4)
    allocation = run(nodes, [*pods, pod("old", 1, 1, node="large")], method=method, objective="cost")
    assert (set(allocation.placed.values()), allocation.cost) == ({"large"}, 5)
    allocation = run(
        nodes, [*pods, pod("agent", 1, 1, node="large", daemon=True)], method=method, objective="cost"
    )
    assert allocation.cost == 4


@both
def test_a_share_needs_room_on_one_device(method):
    pods = [pod(f"p{i}", 1, 1, gpu_milli=600) for i in range(3)]
    allocation = run([node("n", 8, 8, gpus=2)], pods, method=method)
    assert list(allocation.placed) == ["p0", "p1"]  # Of equal pods, the last is left out.
    assert sorted(allocation.to_dict()["devices"].values()) == [[0], [1]]


@pytest.mark.parametrize(("pods", "nodes", "demand"), [(46, 6, 2.0), (200, 15, 1.3), (600, 50, 1.3)])
def test_genetic_is_within_one_percent_of_the_proven_optimum(pods, nodes, demand):
    tables = instance(pods, nodes, demand, seed=0)
    genetic, exact = allocate(*tables, method="genetic"), allocate(*tables, method="exact", seed=1)
    assert exact.optimal
    assert 0.99 * exact.value <= genetic.value <= exact.value
    assert allocate(*tables, method="genetic", **NO_SEARCH).value < genetic.value


def test_evolution_improves_on_its_founders_without_local_search():
    tables = instance(200, 15, 1.3, seed=0)
    first, last = (allocate(*tables, method="genetic", moves=0, generations=n).value for n in (0, 60))
    assert last > first


def test_an_unfinished_proof_reports_its_bound_and_gap():
    tables = instance(200, 15, 1.3, seed=0)
    cut_short = allocate(*tables, method="exact", time_limit=0)
    assert (cut_short.search.stopped, cut_short.optimal) == ("time limit", False)
    assert cut_short.value < allocate(*tables, method="exact").value <= cut_short.bound
    assert cut_short.gap == pytest.approx(1 - cut_short.value / cut_short.bound)


@pytest.mark.parametrize(("method", "cue"), [("genetic", "generation 2 "), ("exact", "proving")])
def test_ctrl_c_returns_the_best_so_far(method, cue):
    snapshot = snapshot_of_tables(*instance(46, 6, 1.3, seed=0))

    def press(line):
        if line.startswith(cue):
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        allocation = allocate_snapshot(snapshot, method=method, generations=5, progress=press)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert allocation.search.stopped == "interrupted"
    assert_sound(snapshot, allocation)


def test_the_default_method_goes_by_size():
    assert allocate(*instance(46, 6, 0.8, seed=0)).search.method == "exact"
    assert allocate(*instance(4000, 400, 0.8, seed=0), **NO_SEARCH).search.method == "genetic"


def test_exact_refuses_a_model_past_its_limit(monkeypatch):
    monkeypatch.setattr(solvers, "EXACT_UP_TO", 10)
    with pytest.raises(InputError, match="use --method genetic"):
        allocate(*instance(46, 6, 1.3, seed=0), method="exact")


def test_genetic_places_more_of_the_alibaba_list_than_fgd(data_dir):
    files = [
        data_dir / "alibaba-gpu-2023" / f"openb_{n}.csv" for n in ("node_list_gpu_node", "pod_list_default")
    ]
    genetic = allocate_files(files, method="genetic", population=4, generations=1)
    assert genetic.value >= allocate_files(files, method="fgd").value
    assert all(row[f"{r}_used"] <= row[r] for row in genetic.nodes for r in ("cpu", "memory", "gpu"))

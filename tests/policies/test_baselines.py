import numpy as np
import pytest
from pytest import approx

from agmarl.decision.goal import Goal
from agmarl.errors import InputError
from agmarl.evaluation.loop import measure_all, play
from agmarl.policies.fgd import fragment, typical_pods
from agmarl.policies.paper_rule import paper_metrics
from agmarl.policies.registry import load_policy
from agmarl.sim.simulator import Simulator
from agmarl.workloads.scenario import Split
from tests.support import episode, node, outcome, pod, scenario


@pytest.mark.parametrize(
    ("name", "hosts"),
    [
        ("fcfs", [0, 0, 0, 0]),
        ("round-robin", [0, 1, 2, 0]),
        ("best-fit", [2] * 4),
        ("kube-default", [0] * 4),
        ("bin-pack", [2] * 4),
        ("class:tests.support.FirstFit", [0] * 4),
    ],
)
def test_where_four_pods_go(name, hosts):
    nodes = [node("large", 64, 256), node("medium", 12, 48), node("small", 4, 16)]
    pods = [pod(f"p{i}", 1, 4) for i in range(4)]
    assert outcome(episode(nodes, pods), load_policy(name))[1].pods["node"].tolist() == hosts


def test_the_papers_metrics():
    nodes = [node("a", 4, 16, price=0.5), node("b", 8, 8, price=2.0, pressure=True)]
    view = Simulator([episode(nodes, [pod("old", 1, 4, node="a", restarts=3), pod("new", 1, 2)])]).view
    expected = [[1 / (1 + np.log(4)), (2 / 4 + 6 / 16) / 2, 1], [0, (1 / 8 + 2 / 8) / 2, 0.25]]
    np.testing.assert_allclose(paper_metrics(view)[0], expected)


def test_a_nodes_fragment():
    shapes = [(1000, 500)] * 10 + [(1000, 0)] * 5 + [(9000, 200)] * 4 + [(1, 1)]
    requests = np.array([(cpu, 0, gpu, 1) for cpu, gpu in shapes])
    typical = typical_pods(requests, np.ones((20, 1), bool))
    # The first shape cannot use the device with 0.3 left, and the other two can use nothing of the 1.3.
    assert fragment(typical, 4000, np.array([300, 1000]), 0) == approx((10 * 0.3 + 9 * 1.3) / 19)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'bin-pack'"):
        load_policy("binpack")


@pytest.mark.parametrize(("name", "published"), [("random", 87.47), ("best-fit", 93.08), ("fgd", 95.39)])
def test_the_published_gpu_allocation(data_dir, name, published):
    episodes = [scenario("scenario=gpu_packing").episode(seed, Split.TEST) for seed in range(3)]
    allocation = measure_all(play(load_policy(name), episodes), Goal())["gpu_allocation"]
    assert allocation.mean() == approx(published, abs=0.5)

import pytest

from agmarl.inputs.reader import read_snapshot
from agmarl.inputs.settings import Settings
from tests.inputs.objects import listed, node

LARGE = {"node.kubernetes.io/instance-type": "m5.large"}
NODES = listed(
    node("regular", LARGE, {"agmarl.io/price": "9"}),
    node("cheap", LARGE | {"karpenter.sh/capacity-type": "spot"}),
    node("annotated", annotations={"agmarl.io/price": "0.5"}),
    node("unknown"),
)


@pytest.mark.parametrize(
    "table",
    [
        "instance_type,price,spot\nm5.large,0.1,\nm5.large,0.03,true\n",
        "Instance Type;On-Demand;Spot price\nM5.large;0,10 €;0,03 €\n",
        "type,vCPU,memory,price per month,capacity type\nm5.large,2,8,73,on-demand\nm5.large,2,8,21.9,spot\n",
        "name,USD/hour\nm5.large,0.1\ncheap,0.03\n",
    ],
)
def test_a_table_comes_before_the_annotation_in_any_order_of_files(read, table):
    for found in (read(NODES, table), read(table, NODES)):
        assert [each.price for each in found.nodes] == pytest.approx([0.1, 0.03, 0.5, None])


def test_default_rates_and_idle_rows_are_reported(read):
    assert read(NODES, "instance_type,price per hour\nm5.large,0.1\nm5.lrage,0.2\n").notes == [
        "spot nodes charged their type's one price, as it has no spot price: 1 (cheap)",
        "nodes without a price, charged by the hour at $0.032 per core, $0.004 per GiB "
        "and $0.9 per GPU: 1 (unknown)",
        "prices that match no node's name or instance type: 1 (m5.lrage)",
    ]


def test_prices_in_the_settings(write):
    found = read_snapshot(write(NODES), Settings(prices={"m5.large": 0.2, "unknown": 0.0}))
    assert [each.price for each in found.nodes] == [0.2, 0.2, 0.5, 0.0]


def test_bad_prices_are_refused(refusal):
    assert "row 3, column 'price': 'a' has two prices" in refusal("instance_type,price\na,1\na,2\n")
    assert "Node 'n1': the price annotation 'nan'" in refusal(node(annotations={"agmarl.io/price": "nan"}))

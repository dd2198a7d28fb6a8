import pytest

from agmarl.cluster.objects import Node, NodeRules, Pod, PodSelector, Requirement, Taint, Toleration
from agmarl.cluster.rules import broken_rule, meets, selects, tolerates

LABELS = {"disk": "ssd", "cores": "16", "odd": "1_0"}
SSD, HDD = Requirement("disk", "In", ("ssd",)), Requirement("disk", "In", ("hdd",))


def node(**fields):
    return Node(name="n1", cpu_milli=1000, memory_bytes=1000, labels=LABELS, **fields)


@pytest.mark.parametrize(
    ("key", "operator", "values", "holds"),
    [
        ("disk", "In", ("hdd", "ssd"), True),
        ("absent", "In", ("",), False),
        ("disk", "NotIn", ("ssd",), False),
        ("absent", "NotIn", ("ssd",), True),
        ("disk", "Exists", (), True),
        ("absent", "Exists", (), False),
        ("disk", "DoesNotExist", (), False),
        ("absent", "DoesNotExist", (), True),
        ("cores", "Gt", ("9",), True),
        ("cores", "Gt", ("16",), False),
        ("cores", "Lt", ("100",), True),
        ("cores", "Lt", ("16",), False),
        ("cores", "Gt", ("1", "2"), False),
        ("absent", "Lt", ("1",), False),
        ("odd", "Gt", ("1",), False),
    ],
)
def test_requirements(key, operator, values, holds):
    assert meets(Requirement(key, operator, values), LABELS) is holds


@pytest.mark.parametrize(
    ("toleration", "holds"),
    [
        (Toleration("team", value="a"), True),
        (Toleration("team", value="b"), False),
        (Toleration("team"), False),
        (Toleration("team", "Exists"), True),
        (Toleration("other", "Exists"), False),
        (Toleration(operator="Exists"), True),
        (Toleration(operator="Exists", effect="NoSchedule"), True),
        (Toleration("team", "Exists", effect="NoExecute"), False),
    ],
)
def test_tolerations(toleration, holds):
    assert tolerates(toleration, Taint("team", "a", "NoSchedule")) is holds


@pytest.mark.parametrize(
    ("rules", "fields", "reason"),
    [
        (NodeRules(), {"taints": (Taint("k", effect="PreferNoSchedule"),)}, None),
        (NodeRules(), {"taints": (Taint("k", effect="NoExecute"),)}, "untolerated taint k"),
        (
            NodeRules(tolerations=(Toleration("k"),)),
            {"taints": (Taint("k"), Taint("j"))},
            "untolerated taint j",
        ),
        (NodeRules(), {"cordoned": True}, "cordoned"),
        (NodeRules(tolerations=(Toleration("node.kubernetes.io/unschedulable"),)), {"cordoned": True}, None),
        (NodeRules(selector=(("disk", "ssd"),)), {}, None),
        (NodeRules(selector=(("disk", "ssd"), ("absent", ""))), {}, "node selector"),
        (NodeRules(affinity=((HDD,), (SSD,))), {}, None),
        (NodeRules(affinity=((HDD, SSD),)), {}, "node affinity"),
        (NodeRules(affinity=((),)), {}, "node affinity"),
        (NodeRules(affinity=((Requirement("metadata.name", "In", ("n1",)),),)), {}, None),
        (NodeRules(gpu_models=("T4", "A10")), {"gpu_model": "A10"}, None),
        (NodeRules(gpu_models=("T4",)), {}, "GPU model"),
    ],
)
def test_the_rule_that_keeps_a_pod_off_a_node(rules, fields, reason):
    assert broken_rule(rules, node(**fields)) == reason


@pytest.mark.parametrize(
    ("selector", "holds"),
    [
        (PodSelector((SSD,), ("shop",)), True),
        (PodSelector((SSD,), ("other",)), False),
        (PodSelector((SSD, HDD), None), False),
        (PodSelector((), None), True),
    ],
)
def test_pod_selectors(selector, holds):
    assert selects(selector, Pod(name="p", namespace="shop", labels=LABELS)) is holds

"""Kubernetes' hard placement rules on labels and taints."""

import re
from collections.abc import Mapping

from agmarl.cluster.objects import Node, NodeRules, Pod, PodSelector, Requirement, Taint, Toleration

NAME_FIELD = "metadata.name"
_CORDON = Taint("node.kubernetes.io/unschedulable")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")  # `int` alone would take the label value 1_0 for ten


def meets(requirement: Requirement, labels: Mapping[str, str]) -> bool:
    value = labels.get(requirement.key)
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    if len(requirement.values) != 1 or not all(map(_INTEGER.fullmatch, (value or "", *requirement.values))):
        return False
    difference = int(value or "") - int(requirement.values[0])
    return difference > 0 if requirement.operator == "Gt" else difference < 0


def tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )


def selects(selector: PodSelector, pod: Pod) -> bool:
    in_scope = selector.namespaces is None or pod.namespace in selector.namespaces
    return in_scope and all(meets(requirement, pod.labels) for requirement in selector.requirements)


def _term_holds(term: tuple[Requirement, ...], node: Node) -> bool:
    name = {NAME_FIELD: node.name}
    return bool(term) and all(meets(each, name if each.key == NAME_FIELD else node.labels) for each in term)


def broken_rule(rules: NodeRules, node: Node) -> str | None:
    """The first rule that keeps the pod off this node, in words, or None."""
    for taint in (_CORDON, *node.taints) if node.cordoned else node.taints:
        if taint.effect != "PreferNoSchedule" and not any(tolerates(t, taint) for t in rules.tolerations):
            return "cordoned" if taint.key == _CORDON.key else f"untolerated taint {taint.key}"
    if any(node.labels.get(key) != value for key, value in rules.selector):
        return "node selector"
    if rules.affinity and not any(_term_holds(term, node) for term in rules.affinity):
        return "node affinity"
    if rules.gpu_models and node.gpu_model not in rules.gpu_models:
        return "GPU model"
    return None

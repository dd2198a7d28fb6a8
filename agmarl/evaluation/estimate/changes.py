"""The files that put an option in place, and the one that evaluates it again. No cluster is changed."""

import re
import shlex
import shutil
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from agmarl.cluster.objects import NodePool, Snapshot
from agmarl.evaluation.estimate.options import SHIPPED_BUNDLE
from agmarl.evaluation.estimate.setups import AUTOSCALERS, Candidate
from agmarl.evaluation.stock import Setup
from agmarl.files import shipped_dir
from agmarl.policies.bundle import MANIFEST, NETWORK, VOTE, load_bundle
from agmarl.policies.profile import KUBE_DEFAULT, Profile
from agmarl.workloads.autoscaler import Autoscaler

_BASE, _SCHEDULER, _AGAIN, _STEPS = "base", "scheduler.yaml", "evaluate.yaml", "README.txt"
_RIGHTS, _PATCH = "rights.yaml", "without-extender.yaml"
_KUSTOMIZATION = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
_WITHOUT_EXTENDER = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "agmarl", "namespace": "agmarl"},
    "spec": {
        "template": {
            "metadata": {"annotations": None},
            "spec": {
                "containers": [{"name": "extender", "$patch": "delete"}],
                "volumes": [{"name": name, "$patch": "delete"} for name in ("bundle", "cache")],
            },
        }
    },
}
_MOVE_PODS = "and give the workloads `schedulerName: agmarl`. The figures hold once all of them have it."
_TAG = f"set kube-scheduler's tag in ../{_BASE}/kustomization.yaml to your cluster's version"


def is_managed(snapshot: Snapshot) -> bool:
    """A provider hides the nodes of the control plane that it runs."""
    return not any(node.role == "control-plane" for node in snapshot.nodes)


def _opened_pools(own: Autoscaler, present: Autoscaler, snapshot: Snapshot) -> list[str]:
    """The NodePools that keep nodes with pods today, and would not under these settings."""

    def evicts(settings: Autoscaler, pool: NodePool) -> bool:
        if settings.kind != "karpenter" or not settings.drain:
            return settings.drain
        policy = settings.consolidation_policy or pool.consolidation_policy
        return policy != "WhenEmpty" and (settings.consolidate_after, pool.consolidate_after) != (None, None)

    return [each.name for each in snapshot.node_pools if evicts(own, each) and not evicts(present, each)]


def needs(option: Candidate, present: Candidate, snapshot: Snapshot) -> list[str]:
    """What it takes beyond changing a setting."""
    own, new_profile = option.autoscaler, not option.bundle and option.scheduler != present.scheduler
    opened = ", ".join(_opened_pools(own, present.autoscaler, snapshot))
    in_use = [present.autoscaler.consolidation_policy, *(p.consolidation_policy for p in snapshot.node_pools)]
    is_new_policy = "Balanced" not in in_use
    wanted = {
        "agmarl with a second scheduler, named in every workload": option.bundle,
        "the right to cordon nodes and evict pods": option.retire,
        "a second scheduler, named in every workload": new_profile and is_managed(snapshot),
        f"a move to {AUTOSCALERS[own.kind]}": own.kind != present.autoscaler.kind,
        "a Karpenter that has the policy Balanced": own.consolidation_policy == "Balanced" and is_new_policy,
        f"evictions in NodePools that forbid them today ({opened})": opened,
    }
    return [need for need, applies in wanted.items() if applies]


def _write(file: Path, content: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), encoding="utf-8")


def _overlay(folder: Path, config_maps: list[dict[str, Any]], *resources: str, **more: Any) -> None:
    """It names no namespace for all, as the rights to retire nodes reach into others."""
    generated = [{"namespace": "agmarl"} | each for each in config_maps]
    keys = {"resources": [f"../../{_BASE}", *resources], "configMapGenerator": generated}
    _write(folder / "kustomization.yaml", _KUSTOMIZATION | keys | more)


def _profile_steps(folder: Path, profile: Profile, managed: bool) -> list[str]:
    configuration = profile.configuration()
    second = yaml.safe_load((folder.parent / _BASE / _SCHEDULER).read_bytes())
    del second["extenders"]
    second["profiles"] = [configuration["profiles"][0] | {"schedulerName": "agmarl"}]
    _write(folder / _SCHEDULER, configuration)
    _write(folder / "second-scheduler" / _SCHEDULER, second)
    _write(folder / "second-scheduler" / _PATCH, _WITHOUT_EXTENDER)
    _overlay(
        folder / "second-scheduler",
        [{"name": "agmarl-scheduler", "behavior": "replace", "files": [_SCHEDULER]}],
        patches=[{"path": _PATCH}],
    )
    ways = [
        f"If you run the control plane, copy `profiles` and `percentageOfNodesToScore` from {_SCHEDULER} "
        "into the file that kube-scheduler's --config names.",
        "The files show no node of a control plane, so yours seems to be managed. "
        * managed
        + "A managed control plane, as in EKS, GKE or AKS, takes no scheduler configuration. There, "
        f"{_TAG}, start a second, stock kube-scheduler with `kubectl apply -k second-scheduler`, "
        f"{_MOVE_PODS}",
    ]
    caution = (
        "Packing puts a service's replicas closer together; `--lose-zone` shows what that risks. Preferred "
        "affinity is not simulated: if your pods use it, raise the weights of NodeAffinity and "
        "InterPodAffinity with the others."
    )
    return [*(reversed(ways) if managed else ways), caution]


def _bundle_steps(folder: Path, bundle: str, retire: bool) -> list[str]:
    overlay, is_own, found = folder / "overlay", bundle != SHIPPED_BUNDLE, load_bundle(bundle)
    literals = ["MODE=enforce", f"POLICY={'/bundle' if is_own else bundle}", *["RETIRE=enforce"] * retire]
    config_maps: list[dict[str, Any]] = [
        {"name": "agmarl-extender", "behavior": "merge", "literals": literals}
    ]
    own = [MANIFEST, NETWORK, *[VOTE] * bool(found.vote)] * is_own
    _overlay(overlay, config_maps + [{"name": "agmarl-bundle", "files": own}] * is_own, *[_RIGHTS] * retire)
    for file in [found.path / name for name in own] + [shipped_dir("deploy") / "retire" / _RIGHTS] * retire:
        shutil.copyfile(file, overlay / file.name)
    return [
        "To see the policy's choices first, with read-only rights, run `agmarl serve --mode shadow "
        f"--policy {'overlay' if is_own else bundle}{' --retire shadow' * retire}`.",
        "agmarl runs beside a second kube-scheduler, on any control plane. Build agmarl's image and name "
        f"it in ../{_BASE}/kustomization.yaml, as docs/deploying.md says. Then {_TAG}, run `kubectl apply "
        f"--server-side -k overlay`, {_MOVE_PODS}",
    ]


def _written(settings: Autoscaler, present: Autoscaler) -> dict[str, Any]:
    """Only what changes. The rest may be mere assumptions, which must not replace the real settings."""

    def whole(each: Autoscaler) -> dict[str, Any]:
        return Setup(KUBE_DEFAULT, each).written()["autoscaler"]

    if settings.kind != present.kind:
        return whole(settings)
    if settings.budget == present.budget:
        settings = replace(settings, budget=None)
    new, old = whole(settings), whole(present)
    flags = [flag for flag in new.get("flags", ()) if flag not in old.get("flags", ())]
    if settings.kind != "karpenter" and settings.drain and not present.drain:
        flags.append("--scale-down-enabled=true")
    return {key: value for key, value in new.items() if value != old.get(key)} | {"flags": flags}


def _autoscaler_steps(folder: Path, option: Candidate, present: Candidate) -> list[str]:
    settings, name = option.autoscaler, AUTOSCALERS[option.autoscaler.kind]
    written, steps = _written(settings, present.autoscaler), []
    if settings.kind != present.autoscaler.kind:
        steps.append(
            f"Replace {AUTOSCALERS[present.autoscaler.kind]} by {name}, with the instance types, zones and "
            "share of spot that run today. Rewrite the marks against disruption, as each autoscaler reads "
            "only its own."
        )
    if flags := written.get("flags"):
        (folder / "autoscaler-flags.txt").write_text("\n".join(flags) + "\n")
        steps.append(
            f"Give {name} the flags in autoscaler-flags.txt. A provider that runs it may offer only some."
        )
    if config_map := written.get("config_map"):
        _write(folder / "priority-expander.yaml", config_map)
        steps.append("Put your cloud's names of the node groups into priority-expander.yaml, and apply it.")
    if patch := written.get("patch_for_every_node_pool"):
        _write(folder / "nodepool-patch.yaml", patch)
        steps.append(
            "Patch every NodePool: `kubectl patch $(kubectl get nodepools -o name) --type merge --patch-file "
            "nodepool-patch.yaml`."
            + " Check that your Karpenter has the policy Balanced, as 1.14 does."
            * (settings.consolidation_policy == "Balanced")
        )
    if weights := written.get("patch_by_node_pool"):
        _write(folder / "nodepool-weights.yaml", weights)
        steps.append("Give each NodePool of nodepool-weights.yaml its weight.")
    return steps


def _literal(value: Any) -> Any:
    """Hydra would read `${` in a name as a reference, and a backslash before it as an escape."""
    if isinstance(value, dict):
        return {key: _literal(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_literal(each) for each in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _evaluation(folder: Path, option: Candidate, config: dict[str, Any]) -> None:
    if isinstance(option.scheduler, str):
        is_shipped = option.scheduler == SHIPPED_BUNDLE
        policy = option.scheduler if is_shipped else str(load_bundle(option.scheduler).path.absolute())
    elif option.scheduler == KUBE_DEFAULT:
        policy = "kube-default"
    else:
        _write(folder / _SCHEDULER, option.scheduler.configuration())
        policy = str(folder.absolute() / _SCHEDULER)
    scenario = config["scenario"] | {"autoscaler": vars(option.autoscaler)}
    keys = {"policies": [policy], "retire": option.retire, "scenario": scenario}
    _write(folder / _AGAIN, _literal(config | keys))


def _wrapped(step: str) -> str:
    """A command stays on one line, so that it can be copied."""
    joined = re.sub("`.*?`", lambda command: command[0].replace(" ", "\0"), step)
    return textwrap.fill(joined, 100, break_on_hyphens=False, break_long_words=False).replace("\0", " ")


def _copy_base(to: Path) -> None:
    """The figures are those of a scheduler that sees all nodes."""
    shutil.copytree(shipped_dir("deploy") / _BASE, to, copy_function=shutil.copyfile, dirs_exist_ok=True)
    _write(
        to / _SCHEDULER, yaml.safe_load((to / _SCHEDULER).read_bytes()) | {"percentageOfNodesToScore": 100}
    )


def write_changes(
    folder: Path, option: Candidate, present: Candidate, managed: bool, config: dict[str, Any]
) -> list[str]:
    """Fills the option's folder, and returns the steps that put it in place."""
    steps: list[str] = []
    _evaluation(folder, option, config)
    if option.autoscaler != present.autoscaler:
        steps += _autoscaler_steps(folder, option, present)
    if option.scheduler != present.scheduler:
        _copy_base(folder.parent / _BASE)
        if isinstance(option.scheduler, str):
            steps += _bundle_steps(folder, option.scheduler, option.retire)
        else:
            steps += _profile_steps(folder, option.scheduler, managed)
    config_name = shlex.quote(str(folder.absolute() / _AGAIN))
    again = f"To get its figures again:\nagmarl evaluate --config-name {config_name}"
    wrapped = map(_wrapped, steps or ["Nothing is to be applied."])
    (folder / _STEPS).write_text("\n\n".join([*wrapped, again]) + "\n", encoding="utf-8")
    return steps

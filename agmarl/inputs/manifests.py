"""Deployments, StatefulSets and Jobs as the pods that they would create."""

from msgspec.structs import replace

from agmarl.cluster.objects import Pod
from agmarl.errors import InputError
from agmarl.inputs import schema
from agmarl.inputs.constraints import VOLUMES
from agmarl.inputs.kubernetes import build_pod
from agmarl.inputs.settings import Settings

WORKLOAD_KINDS = ("Deployment", "StatefulSet", "Job")


def replica_count(kind: str, workload: schema.Workload) -> int:
    """How many of its pods exist at once."""
    spec, status = workload.spec, workload.status
    if kind != "Job":
        return spec.replicas
    if spec.suspend or any(each.holds and each.type in ("Complete", "Failed") for each in status.conditions):
        return 0
    if spec.completions is None:
        return spec.parallelism
    return max(0, min(spec.parallelism, spec.completions - status.succeeded))


def template_pod(kind: str, workload: schema.Workload, settings: Settings) -> Pod:
    """One replica, with the name of the workload itself."""
    template = workload.spec.template
    name = workload.metadata.name or workload.metadata.generate_name.rstrip("-")
    if not template.spec.containers:
        raise InputError("it has no containers; list them under spec.template.spec.containers")
    labels = template.metadata.labels
    if kind == "Job":
        labels = labels | {"job-name": name, "batch.kubernetes.io/job-name": name}
    metadata = replace(
        template.metadata,
        name=name,
        namespace=workload.metadata.namespace,
        labels=labels,
        owner_references=(schema.Owner(kind, name),),
    )
    pod = build_pod(replace(template, metadata=metadata), settings)
    if workload.spec.volume_claim_templates and VOLUMES not in pod.unmodelled:
        pod.unmodelled += (VOLUMES,)
    return pod

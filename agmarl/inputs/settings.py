"""Which labels and annotations mean what."""

from msgspec import Struct


class Settings(Struct, frozen=True, kw_only=True):
    """Of several keys, the first that an object has counts. Covers GKE, EKS, AKS and Karpenter."""

    region_labels: tuple[str, ...] = (
        "topology.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/region",
    )
    zone_labels: tuple[str, ...] = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
    rack_labels: tuple[str, ...] = (
        "agmarl.io/rack",
        "topology.kubernetes.io/rack",
        "topology.rook.io/rack",
        "rack",
    )
    instance_type_labels: tuple[str, ...] = (
        "node.kubernetes.io/instance-type",
        "beta.kubernetes.io/instance-type",
    )
    # A node is spot if it has any of these labels with this value, in any case.
    spot_labels: tuple[tuple[str, str], ...] = (
        ("cloud.google.com/gke-spot", "true"),
        ("cloud.google.com/gke-preemptible", "true"),
        ("cloud.google.com/gke-provisioning", "spot"),
        ("eks.amazonaws.com/capacityType", "spot"),
        ("kubernetes.azure.com/scalesetpriority", "spot"),
        ("kubernetes.azure.com/priority", "spot"),
        ("karpenter.sh/capacity-type", "spot"),
        ("node.kubernetes.io/lifecycle", "spot"),
    )
    gpu_resources: tuple[str, ...] = ("nvidia.com/gpu", "amd.com/gpu")
    gpu_model_labels: tuple[str, ...] = (
        "nvidia.com/gpu.product",
        "cloud.google.com/gke-accelerator",
        "karpenter.k8s.aws/instance-gpu-name",
        "k8s.amazonaws.com/accelerator",
    )
    tenant_labels: tuple[str, ...] = ("agmarl.io/tenant", "tenant")
    hint_annotations: tuple[str, ...] = ("agmarl.io/hint", "allocation_hint")
    price_annotations: tuple[str, ...] = ("agmarl.io/price",)
    # Per hour, by node name or instance type. They come before the annotation.
    prices: dict[str, float] = {}


DEFAULT_SETTINGS = Settings()

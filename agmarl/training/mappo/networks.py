"""The networks that the groups `encoder` and `critic` describe."""

from typing import Any

from torch import nn

from agmarl.config import instantiate
from agmarl.errors import InputError
from agmarl.models.actor import Scorer
from agmarl.sim.secrets import CLUSTER_SECRETS, NODE_SECRETS


def build_scorer(config: dict[str, Any]) -> Scorer:
    encoder = instantiate(config, "encoder")
    width = getattr(encoder, "width", None)
    if not isinstance(encoder, nn.Module) or not isinstance(width, int):
        raise InputError("encoder._target_: must make a torch module with an attribute `width`")
    return Scorer(encoder, width)


def build_critic(config: dict[str, Any], scorer: Scorer) -> nn.Module:
    sizes = {"node_secrets": len(NODE_SECRETS), "cluster_secrets": len(CLUSTER_SECRETS)}
    critic = instantiate(config, "critic", width=scorer.encoder.width, **sizes)
    if not isinstance(critic, nn.Module):
        raise InputError("critic._target_: must make a torch module")
    return critic

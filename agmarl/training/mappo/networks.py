"""The networks that the groups `encoder` and `critic` describe."""

from typing import Any

from torch import Tensor, nn

from agmarl.config import instantiate
from agmarl.decision.packing import ROOM_FEATURES
from agmarl.errors import InputError
from agmarl.models.actor import Scorer
from agmarl.models.critic import Critic
from agmarl.models.effect_actor import EffectActor
from agmarl.models.tensors import shapes
from agmarl.sim.secrets import CLUSTER_SECRETS, NODE_SECRETS
from agmarl.training.mappo.informed_critic import InformedCritic


def _target(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def build_scorer(config: dict[str, Any], blend: float | None = None, packing: bool = False) -> Scorer:
    """Without a `blend`, the actor is the plain one."""
    encoder = instantiate(config, "encoder")
    width = getattr(encoder, "width", None)
    if not isinstance(encoder, nn.Module) or not isinstance(width, int):
        raise InputError("encoder._target_: must make a torch module with an attribute `width`")
    return Scorer(encoder, width, None if blend is None else EffectActor(width, blend, packing))


def build_critic(
    config: dict[str, Any], scorer: Scorer, knows_risk: bool = False, packing: bool = False
) -> nn.Module:
    """Beside an `EffectActor`, the shipped critic is the informed one."""
    sizes = {
        "node_secrets": len(NODE_SECRETS) + packing * len(ROOM_FEATURES),
        "cluster_secrets": len(CLUSTER_SECRETS),
    }
    if isinstance(scorer.actor, EffectActor) and config.get("_target_") == _target(Critic):
        config = config | {"_target_": _target(InformedCritic), "knows_risk": knows_risk}
    critic = instantiate(config, "critic", width=scorer.encoder.width, **sizes)
    if not isinstance(critic, nn.Module):
        raise InputError("critic._target_: must make a torch module")
    return critic


def from_plain_actor(
    weights: dict[str, Tensor], own: dict[str, Tensor], encoder: dict[str, Any], blend: float
) -> dict[str, Tensor]:
    """`own` with the encoder and actor of `weights`, if those hold the plain actor; else `weights`.

    Their critic is left behind, as its values count other rewards.
    """
    plain = build_scorer(encoder)
    theirs = {
        name.removeprefix("scorer."): each for name, each in weights.items() if name.startswith("scorer.")
    }
    if shapes(theirs) != shapes(plain.state_dict()):
        return weights
    plain.load_state_dict(theirs)
    actor = EffectActor(plain.width, blend).from_plain(plain.actor.state_dict())
    taken = {f"scorer.encoder.{name}": each for name, each in plain.encoder.state_dict().items()}
    return own | taken | {f"scorer.actor.{name}": each for name, each in actor.items()}

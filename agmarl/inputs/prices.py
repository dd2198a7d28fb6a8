"""A node's price per hour: from a price table, else its own, else the default rates."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agmarl.cluster.objects import Node
from agmarl.cluster.resources import CORE_RATE, GIB_RATE, GPU_RATE
from agmarl.inputs.notes import Notes

_AT_DEFAULT_RATES = (
    f"nodes without a price, charged by the hour at ${CORE_RATE} per core, ${GIB_RATE} per GiB "
    f"and ${GPU_RATE} per GPU"
)


class PriceKey(NamedTuple):
    name: str  # of a node or an instance type, in lower case
    spot: bool | None  # None: either


def set_prices(nodes: Iterable[Node], prices: Mapping[PriceKey, float], notes: Notes) -> None:
    """The most specific row wins: the node before its type, and its kind of capacity before either kind."""
    unused = dict.fromkeys(key.name for key in prices)
    for node in nodes:
        names = node.name.lower(), node.instance_type.lower()
        keys = (PriceKey(name, spot) for name in names for spot in (node.spot, None))
        if key := next((key for key in keys if key in prices), None):
            node.price = prices[key]
            if node.spot and key == (names[1], None):
                notes.add("spot nodes charged their type's one price, as it has no spot price", node.name)
        elif node.price is None:
            notes.add(_AT_DEFAULT_RATES, node.name)
        for name in names:
            unused.pop(name, None)
    for name in unused:
        notes.add("prices that match no node's name or instance type", name)

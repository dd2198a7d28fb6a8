"""Kubernetes' quantities: `500m`, `1.5Gi`, `129e6`."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from agmarl.errors import InputError

# Amounts go into 64-bit arrays, where a few of them must still add up.
MAX_AMOUNT = 2**60

SUFFIXES: dict[str, Fraction] = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}

_QUANTITY = re.compile(
    rf"([+-]?(?:\d{{1,40}}(?:\.\d{{0,40}})?|\.\d{{1,40}}))(?:[eE]([+-]?\d{{1,3}})|({'|'.join(SUFFIXES)}))",
    re.ASCII,
)


@lru_cache(maxsize=4096)
def parse_milli(quantity: str | int | float) -> int:
    """An amount of a resource in thousandths, rounded up as the API server stores it."""
    text = str(quantity).strip()
    found = _QUANTITY.fullmatch(text)
    if not found:
        raise InputError(f"{text[:80]!r} is not a Kubernetes quantity; write one like 500m, 2, 512Mi or 1.5G")
    digits, exponent, suffix = found.groups()
    value = Fraction(digits) * (Fraction(10) ** int(exponent) if exponent else SUFFIXES[suffix])
    if not 0 <= value <= MAX_AMOUNT:
        raise InputError(f"{text!r} is out of range; give an amount from 0 to 1Ei")
    return math.ceil(value * 1000)


def whole_units(milli: int) -> int:
    """Thousandths as bytes or pieces, rounded up as kube-scheduler counts them."""
    return -(-milli // 1000)

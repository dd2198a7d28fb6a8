"""The model-labelled hints in data/, and what counts as reading one right."""

from pathlib import Path
from typing import NamedTuple

from agmarl.hints.intents import LISTS, NORMAL, STRONG, UNITS, WEAK


class Labelled(NamedTuple):
    text: str
    values: dict
    strengths: dict


def _value(name, text):
    if name in LISTS:
        return frozenset(text.lower().split(","))
    return float(text) if name in UNITS else True


def load(name):
    hints = []
    for line in (Path(__file__).parent / "data" / f"{name}.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            text, _, labels = line.rpartition(" =>")
            hint = Labelled(text, {}, {})
            for label in labels.split():
                intent, _, value = label.rstrip("!?").partition("=")
                hint.values[intent] = _value(intent, value)
                hint.strengths[intent] = {"!": STRONG, "?": WEAK}.get(label[-1], NORMAL)
            hints.append(hint)
    return hints


def values(intents):
    return {
        each.name: frozenset(map(str.lower, each.names)) if each.name in LISTS else each.value
        for each in intents
    }


def is_right(hint, intents):
    """Every intent and every value, and no other intent. Names may differ in case and order."""
    return values(intents) == hint.values

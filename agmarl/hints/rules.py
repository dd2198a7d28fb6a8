"""Reads a hint by its words and grammar. A sentence encoder, if given, reads what the rules cannot."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from agmarl.hints.amounts import group_amounts
from agmarl.hints.clauses import Mention, mentions, split
from agmarl.hints.intents import UNITS, Intent, Reading, merge
from agmarl.hints.layout import APART, CLOSE, FAR, SAFE, TOGETHER, group_layout
from agmarl.hints.names import group_names
from agmarl.hints.paraphrase import Rationed, Semantics, paraphrases
from agmarl.hints.tokens import Token, tokenize

_TRAITS = {
    ("spot", 1): "prefer_spot",
    ("spot", -1): "avoid_spot",
    ("steady", 1): "avoid_spot",
    ("steady", -1): "prefer_spot",
    ("ssd", 1): "prefer_ssd",
    ("hdd", -1): "prefer_ssd",
    ("gpu", 1): "min_gpu",
    ("card", 1): "min_gpu",
    ("accelerator", 1): "min_gpu",
    ("tpu", 1): "min_tpu",
}
_MOST_SUBJECTS = 40  # in one hint, to bound the time
_OPPOSITES = {APART: TOGETHER, TOGETHER: APART, CLOSE: APART, FAR: CLOSE}
_NARRATION = re.compile(
    r"\b(?:was|were|had|got|landed|ended|yesterday|last time|currently|today|right now)\b"
)


class _Finding(NamedTuple):
    intent: Intent
    mention: Mention


def _layout_names(token: Token, sign: int) -> list[str]:
    kind = token.kind
    # CLOSE with a level comes from "no cross-rack hops", whose negation it already holds.
    if sign < 0 and not (kind == CLOSE and token.values):
        kind = _OPPOSITES.get(kind, kind)
    levels = token.values or ("nodes",)
    if kind not in (TOGETHER, CLOSE):
        return [f"spread_{level}" for level in levels]
    return ["colocate" if kind == TOGETHER and levels == ("nodes",) else "nearby"]


def _is_lower_bound(mention: Mention) -> bool:
    """Whether an amount is a minimum: "8 cores" and "not under 8 cores", but not "at most 8 cores"."""
    tokens = mention.clause.tokens
    before = tokens[: next(place for place, each in enumerate(tokens) if each is mention.token)][-3:]
    return any(each.tag == "less" for each in before) == (mention.stance.sign < 0)


def _intents(mention: Mention) -> Iterator[Intent]:
    token, (sign, confidence) = mention.token, mention.stance
    weight = mention.strength, confidence
    if not sign:
        return
    if token.tag == "names":
        yield Intent(f"{'prefer' if sign > 0 else 'avoid'}_{token.kind}", token.values, *weight)
    elif token.tag == "layout":
        yield from (Intent(name, True, *weight) for name in _layout_names(token, sign))
    elif token.tag == "amount":
        if _is_lower_bound(mention):
            name, amount = ("min_gpu", 1.0) if token.kind == "vram" else (f"min_{token.kind}", token.number)
            yield Intent(name, round(amount, 6), *weight)
    elif name := _TRAITS.get((token.kind, sign), ""):
        yield Intent(name, 1 if name in UNITS else True, *weight)


def _is_history(finding: _Finding, other: _Finding) -> bool:
    """Whether a layout is what `other` wants changed: "they all landed on one node; spread them"."""
    is_opposed = finding.intent.name.startswith("spread") != other.intent.name.startswith("spread")
    told, asked = (_NARRATION.search(each.mention.clause.text) for each in (finding, other))
    return is_opposed and other.mention.token.tag == "layout" and bool(told) and not asked


def _gives_way(finding: _Finding, other: _Finding) -> bool:
    """Whether `other` says the same more exactly, or the opposite more surely."""
    (intent, mention), token = finding, finding.mention.token
    name, rival = intent.name, other.intent.name
    is_reason = mention.clause.joint in ("so", "because", "if")
    if {name, rival} == {"prefer_spot", "avoid_spot"}:
        if (
            "or" in (mention.clause.joint, other.mention.clause.joint)
            and mention.stance == other.mention.stance
        ):
            return True
        return _rank(finding) < _rank(other)
    if name == rival and name in UNITS:  # "at least 16 cores, ideally 32 cores"
        return other.mention.token.tag == "amount" and (
            token.tag == "trait" or intent.strength < other.intent.strength
        )
    if token.kind == "accelerator":
        return rival == "min_tpu"
    if token.tag != "layout" or name == rival:
        return False
    if _is_history(finding, other):
        return True
    if token.kind == SAFE:
        explains = is_reason or mention.clause.sentence != other.mention.clause.sentence
        is_answered = (
            rival.startswith("spread") and not other.mention.token.implied and name == "spread_nodes"
        )
        return (is_answered and explains) or (
            name == "spread_nodes" and rival in ("prefer_spot", "avoid_spot")
        )
    if not token.values:
        if is_reason and rival == ("avoid_workloads" if token.kind == APART else "prefer_workloads"):
            return True  # "it fights with redis, so keep them apart"
        if name == "colocate":
            return rival == "nearby"
        if name == "nearby":
            return (
                rival == "colocate"
                and bool(other.mention.token.values)
                and intent.strength == other.intent.strength
            )
        return rival.startswith("spread") and bool(other.mention.token.values)
    return name == "nearby" and token.values == ("regions",) and rival in ("spread_zones", "prefer_regions")


def _rank(finding: _Finding) -> tuple[float, ...]:
    is_reason = finding.mention.clause.joint in ("because", "if")
    is_named = finding.mention.token.text.startswith(("spot", "on demand", "preemptible"))
    return not is_reason, finding.intent.confidence, is_named, finding.intent.name == "avoid_spot"


def _settle(findings: list[_Finding]) -> Iterator[Intent]:
    rivals = list({(each.intent, each.mention.token.kind): each for each in findings}.values())
    avoided = {
        (each.name, name) for each, _ in findings if each.name.startswith("avoid") for name in each.names
    }
    for finding in findings:
        intent = finding.intent
        if intent.names and intent.name.startswith("prefer"):
            opposite = intent.name.replace("prefer", "avoid")
            names = tuple(name for name in intent.names if (opposite, name) not in avoided)
            yield Intent(intent.name, names, intent.strength, intent.confidence)
        elif not any(_gives_way(finding, other) for other in rivals):
            yield intent


def parse(text: str, semantics: Semantics | None = None) -> tuple[Intent, ...]:
    clauses = split(group_layout(group_amounts(group_names(tokenize(text)))))
    semantics = Rationed(semantics, text)
    stated = islice(mentions(clauses, semantics.opinion), _MOST_SUBJECTS)
    subjects = [
        *stated,
        *paraphrases(clauses, semantics),
    ]
    return merge(_settle([_Finding(intent, mention) for mention in subjects for intent in _intents(mention)]))


def read_by_rules(text: str) -> Reading:
    return Reading(parse(text), "rules")

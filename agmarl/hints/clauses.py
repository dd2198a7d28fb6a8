"""Splits tokens into clauses, and works out for each subject whether it is wanted, and how much."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from agmarl.hints.intents import NORMAL, STRONG, WEAK
from agmarl.hints.tokens import JOINTS, Token, at, skip

SUBJECTS = frozenset({"names", "amount", "layout", "trait"})
# Confidence, by how the stance is known: from a verb, from a verdict, or from the mention alone.
STATED, JUDGED, MENTIONED = 0.95, 0.85, 0.75

_CUES = frozenset({"not", "avoid", "far", "want", "near", "spread", "meh", "where"})
_DOUBT = 0.15  # a mention is a wish unless the remark around it leans further than this the other way
_PARTICLES = ("wide berth", "out", "empty", "free", "untouched", "at a distance")  # "keep node-3 free"
_NEEDLESS = re.compile(r"\b(?:no (?:need|reason|point)|not need|overkill|unnecessary)\b")
_WEAK = re.compile(
    r"\b(?:ideal(?:ly)?|prefer\w*|tr(?:y|ies)|nice|maybe|perhaps|rather(?! than)|best.effort|optional\w*"
    r"|(?:if|where|when|wherever|whenever) (?:at all )?(?:possible|feasible|available|practical|convenient)"
    r"|if (?:you can|we can|it can|it has|there is)|would (?:be (?:good|great)|like|help)|soft|slight\w*"
    r"|lean|bonus|hopefully|not (?:a )?(?:hard|strict)|no big deal|consider|love|is fine|is ok)\b"
)
_STRONG = re.compile(
    r"\b(?:must|never|always|only|required?|requires|requirement|mandatory|essential|crucial|vital|imperative"
    r"|is critical|critical (?:that|to)|absolutely|strict(?:ly)?|definitely|ha(?:s|ve) to|forbidden"
    r"|prohibited|no circumstances|no account|at all costs|non.negotiable|no matter what|no exceptions"
    r"|exclusively|strongly|(?:is|very) important)\b"
)


@dataclass
class Clause:
    joint: str  # the tag that joins it to the clause before; empty where only a new verb does
    sentence: int
    tokens: list[Token] = field(default_factory=list)

    @property
    def tags(self) -> set[str]:
        return {token.tag for token in self.tokens}

    @property
    def text(self) -> str:
        return " ".join(token.text for token in self.tokens)

    @property
    def has_subject(self) -> bool:
        return bool(self.tags & SUBJECTS)

    @property
    def is_bare(self) -> bool:
        """Whether it is only an item of a list, without a verb of its own."""
        return not self.tags & {*_CUES, "be", "modal", "good", "bad"} and "only" not in self.text


class Stance(NamedTuple):
    sign: int  # 1: wanted; -1: unwanted; 0: of no concern
    confidence: float


class Mention(NamedTuple):
    token: Token
    clause: Clause
    stance: Stance
    strength: float


# How surely a remark speaks well (up to 1) or ill (down to -1) of its subject.
Opinion = Callable[[str], float]


def split(tokens: list[Token]) -> list[Clause]:
    clauses = [Clause("stop", 0)]
    for index, token in enumerate(tokens):
        clause = clauses[-1]
        if token.tag == "but" and _is_exception(clause, tokens, index):
            clause.tokens.append(Token("except", token.text))
        elif token.tag in JOINTS:
            sentence = clause.sentence + (token.tag == "stop")
            if clause.tokens:
                clauses.append(Clause(token.tag, sentence))
            elif clause.joint != "stop" and token.tag != "comma":
                clause.joint, clause.sentence = token.tag, sentence
            elif token.tag in ("if", "because"):
                clause.joint = token.tag
        elif token.tag == "to" and clause.has_subject and _is_purpose(tokens, index):
            clauses.append(Clause("so", clause.sentence, [token]))
        elif token.tag in _CUES and _starts_anew(clause, tokens, index):
            clauses.append(Clause("", clause.sentence, [token]))
        else:
            clause.tokens.append(token)
    return [clause for clause in clauses if clause.tokens]


def _is_exception(clause: Clause, tokens: list[Token], index: int) -> bool:
    """Whether `but` means `except`, as in "any rack but r5"."""
    is_general = re.search(r"\b(?:any|all|every|anywhere|anything)\b", clause.text) and not clause.has_subject
    following = at(tokens, skip(tokens, index + 1, ("the", "in", "level", "hosting")))
    return bool(is_general) and tokens[index].text == "but" and following.tag in ("names", "trait")


def _is_purpose(tokens: list[Token], index: int) -> bool:
    is_infinitive = at(tokens, index + 1).tag in ("avoid", "word", "redundant", "want")
    return is_infinitive and at(tokens, index - 1).tag not in ("want", "good", "modal", "be", "meh", "not")


def _starts_anew(clause: Clause, tokens: list[Token], index: int) -> bool:
    """Whether a verb begins a new wish although no comma says so: "no spot prefer ssd"."""
    subjects = [place for place, each in enumerate(clause.tokens) if each.tag in SUBJECTS]
    if not subjects or _describes_pod(clause.tokens, subjects[-1]):
        return False
    if any(each.tag in (*_CUES, "be", "modal") for each in clause.tokens[subjects[-1] :]):
        return False
    while at(tokens, index).tag not in JOINTS | SUBJECTS:
        index += 1
    return at(tokens, index).tag in SUBJECTS


def _describes_pod(tokens: list[Token], index: int) -> bool:
    """Whether the subject only says what the pod is, as in "this GPU job"."""
    noun = at(tokens, skip(tokens, index + 1, ("word", "quality")))
    return tokens[index].kind == "gpu" and (noun.tag == "workload" or noun.text in ("pod", "pods", "workers"))


def _lead(tokens: list[Token], index: int) -> int | None:
    """The sign that the words before a subject give it. None if they give none."""
    subject = tokens[index]
    sign: int | None = None
    turned, last = False, ""  # `turned`: by a word such as `without`, which reaches one subject only
    for place, token in enumerate(tokens[:index]):
        tag = token.tag
        is_comparison = token.text in ("over", "than") and any(
            each.tag in SUBJECTS for each in tokens[:place]
        )
        if tag in ("lack", "except") or (
            is_comparison and subject.tag in ("names", "trait") and place >= index - 2
        ):
            turned = (
                not turned if not is_comparison else not any(each.tag == "spread" for each in tokens[:place])
            )
        elif tag == "not" and at(tokens, place + 1).tag != "meh":
            sign = -1 if last == "not" and token.text in ("nor", "no", "never") else -(sign or 1)
        elif tag == "avoid" or (tag == "far" and subject.tag != "layout"):
            sign = -1 if last in ("avoid", "far", "bad") else -(sign or 1)
        elif (
            tag == "bad" and subject.tag != "layout" and at(tokens, place + 1).tag not in ("workload", "self")
        ):
            sign = 1 if last == "not" and tokens[place - 1].tag == "not" else -1
        elif tag in ("want", "near", "spread", "where") and (sign is None or last == "bad"):
            sign = 1
        elif tag == "modal" and last == "not" and _is_relative(tokens[:place]):
            sign = None
        elif tag in SUBJECTS:
            if _ends_negation(tokens, place, subject):
                sign, turned = (1 if sign and at(tokens, place + 1).tag != "except" else sign), False
            continue
        else:
            continue
        last = tag
    return -(sign or 1) if turned else sign


def _is_relative(tokens: list[Token]) -> bool:
    """Whether a `not` among `tokens` stays inside a description: "pods that are not urgent should ..."."""
    words = [each.text for each in tokens]
    return "not" in words and bool({"that", "which"} & set(words[: words.index("not")]))


def _ends_negation(tokens: list[Token], place: int, subject: Token) -> bool:
    token = tokens[place]
    is_restated = token.kind == subject.kind and not any(
        each.tag in ("to", "lack", "except", "across") for each in tokens[place:]
    )
    is_sized = token.tag == "amount" and at(tokens, place + 1) is subject
    return not (
        is_restated or is_sized or _describes_pod(tokens, place) or (token.tag == "layout" and not token.text)
    )


def _verdict(tokens: list[Token]) -> int | None:
    """The sign in the words after a subject: "is broken", "must not be used", "would be ideal"."""
    tags = [each.tag for each in tokens if each.text != "too" or each is not tokens[-1]]
    is_ill = bool({"bad", "avoid", "outage", "far"} & set(tags)) or [each.text for each in tokens[-2:]] == [
        "is",
        "out",
    ]
    if "not" in tags:
        return (
            1 if is_ill and tags.index("not") < len(tags) - 1 and tags[tags.index("not") + 1] == "bad" else -1
        )
    return -1 if is_ill else 1 if {"good", "want"} & set(tags) else None


def _follow_up(clauses: list[Clause], position: int) -> int | None:
    """The sign of a later clause that points back: "..., so stay away from it"."""
    for place, clause in enumerate(clauses[position + 1 : position + 4], position + 1):
        # "avoid: ...", "it crashes if ..." and "try and ..." are about what follows them.
        is_heading = any(
            each.joint in ("colon", "if") or (each.joint == "and" and clause.text in ("try", "go"))
            for each in clauses[place + 1 : place + 2]
        )
        if clause.has_subject or is_heading or clause.tags & {"quoted", "software"}:
            break
        if "elsewhere" in clause.tags:
            return 1 if "not" in clause.tags else -1
        is_shrug = "meh" in clause.tags and len(clause.tokens) <= 4 and "good" not in clauses[position].tags
        if is_shrug and clause.sentence == clauses[position].sentence:
            return 0
        is_order = clause.tokens[0].tag in (*_CUES, "filler", "modal") and clause.tags & _CUES
        points_back = any(each.tag == "there" for each in clause.tokens[1:]) or "word" not in clause.tags
        if is_order and points_back and not clause.tags & {"be", "meh", "resource", "bad"}:
            return _lead([*clause.tokens, Token("names")], len(clause.tokens))
        if [each.tag for each in clause.tokens[:2]] == ["there", "be"] and "bad" in clause.tags:
            if clause.joint != "because" and not clauses[position].tags & {"good", "modal"}:
                return _verdict(clause.tokens)
        elif len(clause.tokens) <= 2 and clause.joint in ("colon", "stop") and clause.tags & {"bad", "good"}:
            return _verdict(clause.tokens)
    return None


def _carries(clause: Clause, subject: Token, earlier: Mention, following: Clause | None) -> bool:
    """Whether a clause without a verb goes on with the list of the clause before."""
    if clause.joint == "or":
        return True
    is_listed = earlier.clause.joint in ("colon", "comma") and earlier.clause.is_bare
    if is_listed and earlier.stance == (-1, STATED) and clause.joint == "comma" and len(clause.tokens) <= 2:
        return subject.tag == "names" or subject.kind in ("spot", "hdd")
    if earlier.stance.sign < 0 and not (subject.tag == "names" or subject.kind in ("spot", "hdd")):
        return False  # nobody lists SSDs or spreading among the things to avoid
    if clause.tags & {"in", "with"} and clause.tokens[0].tag != "level":
        return False
    is_alike = subject.tag == earlier.token.tag == "names" and subject.kind == earlier.token.kind
    goes_on = following is not None and following.joint in ("and", "or") and following.is_bare
    return clause.joint == "and" or (clause.joint == "comma" and (is_alike or goes_on))


def _is_of_no_concern(clause: Clause, index: int) -> bool:
    subject, tokens = clause.tokens[index], clause.tokens
    kinds = {each.kind for each in tokens if each.tag == "meh"}
    if kinds - {"tolerant" if subject.kind == "spot" else "", "fallback" if subject.tag == "names" else ""}:
        return True
    texts = [each.text for each in tokens]
    is_tolerated = texts[-1] in ("acceptable", "fine", "ok", "okay") and not clause.tags & {"not", "want"}
    if (subject.kind == "steady" and is_tolerated) or at(tokens, index + 1).text == "team":
        return True
    if texts[0] == "no" and texts[-1] in ("needed", "required", "necessary", "requirement", "requirements"):
        return True
    is_topic = any(each.tag == "report" for each in tokens[max(index - 4, 0) : index + 3])
    is_topic |= subject.kind == "steady" and at(tokens, index + 1).tag in ("word", "software")
    is_asked = any(each.tag in (*_CUES, "with", "modal") or each.text == "on" for each in tokens[:index])
    return (
        is_topic
        and not is_asked
        and not clause.tags & {"bad", "good", "modal", "want"}
        and subject.tag != "amount"
    )


def _stance(
    clauses: list[Clause], position: int, index: int, earlier: Mention | None, opinion: Opinion
) -> Stance:
    clause = clauses[position]
    tokens, subject = clause.tokens, clause.tokens[index]
    previous = clauses[position - 1] if position else None
    following = clauses[position + 1] if position + 1 < len(clauses) else None
    if subject.kind == "steady" and _NEEDLESS.search(clause.text):  # it is the dearer of two
        return Stance(-1, JUDGED)
    if _is_of_no_concern(clause, index):
        return Stance(0, STATED)
    if _describes_pod(tokens, index) and at(tokens, index - 1).tag not in (
        "far",
        "avoid",
        "from",
        "not",
        "the",
    ):
        return Stance(1, MENTIONED)
    lead, rest = _lead(tokens, index), tokens[index + 1 :]
    if clause.joint == "if" and not subject.implied:
        # "it crashes if it is on spot" speaks against spot; "if there are no GPUs, wait" asks for nothing.
        others = [each for each in (previous, following) if each and each.sentence == clause.sentence]
        harms = any(each.tags & {"bad", "outage", "not"} and not each.has_subject for each in others)
        pleases = any(each.tags & {"good", "want"} and not each.has_subject for each in others)
        return Stance((lead or 1) * (-1 if harms else 1 if pleases or subject.tag == "layout" else 0), JUDGED)
    if clause.joint == "or" and earlier and earlier.stance.sign < 0 and not clause.tags & {"be", "modal"}:
        return earlier.stance  # "not on spot or near redis"
    verdict = _verdict(rest)
    is_gerund = tokens[0].text.endswith("ing") and any(each.tag in ("be", "modal") for each in rest)
    if tokens[0].tag == "lack" and len(rest) >= 3 and subject.kind in ("gpu", "tpu", "ssd", "accelerator"):
        return Stance(-1 if verdict == 1 else 1, JUDGED)  # "without a GPU this takes days"
    if lead is not None:
        is_overruled = verdict == -1 and (
            is_gerund or tokens[0].tag in ("lack", "modal") or "less" in clause.tags
        )
        is_overruled |= (
            lead > 0
            and subject.tag != "layout"
            and any(each.text in _PARTICLES for each in rest[:1] + rest[-1:])
        )
        return Stance(-lead if is_overruled else lead, STATED)
    if at(tokens, index + 1).text == "free" and subject.tag == "trait":
        return Stance(-1, STATED)
    if clause.is_bare and previous is not None:
        if earlier and earlier.clause is previous and _carries(clause, subject, earlier, following):
            return earlier.stance
        is_heading = clause.joint in ("colon", "or") or (
            len(tokens) == 1 and previous.tokens[-1].tag == "level"
        )
        if not previous.has_subject and is_heading and subject.tag != "amount":
            heading = [*previous.tokens, subject]
            if "meh" in previous.tags and clause.joint == "or":
                return Stance(0, STATED)
            if (subject.tag == "names" or len(heading) <= 3) and (sign := _lead(heading, len(heading) - 1)):
                return Stance(sign, STATED)
    if subject.tag in ("names", "trait") and (sign := _follow_up(clauses, position)) is not None:
        return Stance(sign, STATED)
    if verdict is not None and not (subject.tag == "layout" and "outage" in clause.tags):
        return Stance(verdict, JUDGED)
    if (
        clause.is_bare
        and following
        and following.joint in ("and", "or")
        and following.tokens[0].tag in SUBJECTS
    ):
        shared = _stance(clauses, position + 1, 0, None, opinion)  # "spot and rack-3 are off limits"
        is_plural = following.joint == "or" or not any(
            each.text in ("is", "has") for each in following.tokens
        )
        if (
            is_plural
            and shared.confidence > MENTIONED
            and (subject.tag == "names" or subject.kind == "spot" or shared.sign >= 0)
        ):
            return shared
    is_remark = "word" in clause.tags and (
        subject.tag == "names" or subject.kind in ("spot", "hdd", "steady")
    )
    if is_remark and subject.kind != "workloads" and at(tokens, index - 1).tag != "in":
        leaning = opinion(" ".join("this node" if each is subject else each.text for each in tokens))
        if leaning < -_DOUBT:
            return Stance(-1, min(MENTIONED, 0.5 - leaning / 2))
    return Stance(1, MENTIONED)


def _marked_strength(text: str) -> float | None:
    return WEAK if _WEAK.search(text) and "strongly" not in text else STRONG if _STRONG.search(text) else None


def strength(clauses: list[Clause], position: int) -> float:
    """The clause's own strength, or that of a neighbour that it shares a verb or an aside with."""
    clause = clauses[position]
    if marked := _marked_strength(clause.text):
        return marked
    for other in clauses[position + 1 : position + 2]:
        is_aside = not other.has_subject and other.joint not in ("so", "because") and len(other.tokens) <= 6
        if is_aside and other.sentence == clause.sentence and (marked := _marked_strength(other.text)):
            return marked
    if position and (before := clauses[position - 1]).sentence == clause.sentence:
        goes_on = clause.joint in ("and", "or", "comma", "") and (clause.is_bare or not clause.joint)
        if goes_on or (not before.has_subject and clause.joint in ("comma", "colon", "if")):
            return strength(clauses, position - 1)
    return NORMAL


def mentions(clauses: list[Clause], opinion: Opinion) -> Iterator[Mention]:
    earlier = None
    for position, clause in enumerate(clauses):
        for index, token in enumerate(clause.tokens):
            if token.tag in SUBJECTS:
                stance = _stance(clauses, position, index, earlier, opinion)
                earlier = Mention(token, clause, stance, strength(clauses, position))
                yield earlier

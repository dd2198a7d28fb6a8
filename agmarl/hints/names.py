"""Finds the lists of nodes, racks, zones, regions and workloads that a hint names."""

import re

from agmarl.hints.intents import MAX_NAMES
from agmarl.hints.lexicon import is_english
from agmarl.hints.tokens import JOINTS, Token, at, skip, stretch

_COMPASS = r"(?:north|south|east|west|central){1,2}"
_AREA = r"(?:us|eu|ap|sa|ca|me|af|il|mx|cn|uk|asia|europe|australia|africa|(?:north|south)america)"
_CLOUD = rf"{_AREA}(?:-gov)?-{_COMPASS}"
_LAND = (
    "us|europe|asia|india|uk|japan|korea|canada|brazil|australia|france|germany|norway|sweden|switzerland|uae"
)
_AZURE = rf"(?:{_COMPASS}(?:{_LAND})|(?:{_LAND}){_COMPASS})\d?"
_MACHINE = r"node|host|worker|server|srv|machine|box|vm|master|compute|blade|minion"
_SHAPES = [
    (kind, re.compile(pattern))
    for kind, pattern in (
        ("zones", rf"{_CLOUD}-?\d+-?[a-z*]|{_AZURE}-\d|[a-z]+\d-az\d|(?:zone|az|dc)(?:[-_].+|\d.*)"),
        ("regions", rf"{_CLOUD}(?:-?\d+)?|{_AZURE}|region(?:[-_].+|\d.*)"),
        ("nodes", rf"(?:ip|gke|aks|eks)-.*\d.*|(?:.*[-_.])?(?:{_MACHINE})s?(?:[-_]?[a-z]?[\d*].*|[-_][a-z])"),
        ("nodes", rf"(?:{_MACHINE})[-_].*[\d*].*|.*\.(?:internal|local|lan)|node[a-z]"),
        ("racks", r"(?:.*[-_])?rack(?:[-_].+|\d.*)"),
        ("zones", r".*[-_](?:zone|az)(?:[-_]?\d+|[-_][a-z])?|[a-z]{2}-[a-z]+-\d[a-z]"),
    )
]
_ADJECTIVE = re.compile(
    r".*(?:ly|ed|ing|able|ible|ive|ous|ful|less|ant|ent|ical|est|wise)"
    r"|.*-(?:heavy|hungry|bound|free|only|critical|safe|friendly|time|term|priority|level|grade|scale|effort)"
)
_NOUN = re.compile(r".*(?:ion|ity|ance|ence|ness|ment|ure|ogy|age|[^uieo]s)")
_TICKET = re.compile(r"[A-Z]{2,}-\d{3,}|v?[\d.]+\w{0,3}|[a-z]\d\w{0,2}\.\w*(?:large|medium|small|micro)")
_DETERMINERS = ("the", "quality", "bad")
_NAMEABLE = ("word", "quoted", "software")
# Words of the lexicon that are also common in the names of workloads.
_ALSO_NAMES = ("report", "resource")
_KIND_WORDS = ("workload", "self")


def _shape(token: Token) -> str:
    if token.tag not in ("word", "quoted"):
        return ""
    return next((kind for kind, pattern in _SHAPES if pattern.fullmatch(token.text)), "")


def _is_identifier(token: Token) -> bool:
    """Whether no dictionary has this word, so that it can only be a name."""
    if token.tag != "word":
        return token.tag in ("quoted", "software")
    if token.text.isalpha():
        return not is_english(token.text) and token.text.isascii()
    return not _TICKET.fullmatch(token.raw)


def _is_numbered(token: Token) -> bool:
    return token.tag in ("word", "quoted") and _is_identifier(token) and bool(re.search(r"[\d*]", token.text))


def _is_place(tokens: list[Token], index: int, announced: bool) -> bool:
    """Whether the token can be a name after a word such as `rack`. `announced`: a name is sure to come."""
    token, following = at(tokens, index), at(tokens, index + 1)
    if token.tag == "number":
        counts = following.tag in ("unit", "resource", "self", "level", "trait") or following.text == "x"
        return token.text.isdigit() and not counts
    if re.fullmatch("[a-z]", token.text):
        return token.text not in ("a", "i") or token.raw == "A" or following.tag in JOINTS
    if token.tag not in ("word", "quoted") and token.kind != "card":
        return announced and token.tag == "software"
    if token.tag == "quoted" or re.search(r"[\d*]", token.text) or _shape(token):
        return True
    if _ADJECTIVE.fullmatch(token.text):
        return False
    is_last = following.tag in {*JOINTS, "filler"} and not _NOUN.fullmatch(token.text)
    return announced or _is_identifier(token) or token.raw.istitle() or is_last


def _range(first: str, last: str) -> list[str]:
    """`node-2`, `node-3` and `node-4` for `node-1` to `node-4`. Empty if the two make no range."""
    low, high = (re.fullmatch(r"(.*?)(\d{1,9})", name) for name in (first, last))
    if not low or not high or high[1] not in (low[1], "") or not 0 < int(high[2]) - int(low[2]) < MAX_NAMES:
        return []
    return [f"{low[1]}{number:0{len(low[2])}}" for number in range(int(low[2]) + 1, int(high[2]) + 1)]


def _next_item(tokens: list[Token], index: int) -> int | None:
    """Where the next item of a list may begin, if a separator stands at `index`."""
    start = index
    while at(tokens, index).tag in ("comma", "and", "or") or at(tokens, index).text == "nor":
        index += 1
    return index if index > start else None


def _opens_clause(tokens: list[Token], separator: int, end: int) -> bool:
    """Whether the item that ends at `end` is the subject of a new clause: "use n1, n2 is broken"."""
    following = at(tokens, end)
    is_verb = following.text in ("is", "has", "was", "keeps") and tokens[separator].tag != "or"
    return is_verb or (following.text in ("no", "yes") and at(tokens, end + 1).tag in JOINTS)


def _places(tokens: list[Token], start: int, kind: str, typed: bool) -> tuple[list[str], int]:
    names, end = [tokens[start].raw], start + 1
    moves = any(each.tag == "avoid" and each.text.endswith("from") for each in stretch(tokens, start, -1))
    while True:
        is_range = at(tokens, end).tag == "through" or (at(tokens, end).tag == "to" and not moves)
        if is_range and (more := _range(names[-1], at(tokens, end + 1).raw)):
            names, end = names + more, end + 2
            continue
        item = _next_item(tokens, end) or end
        token = at(tokens, item)
        if item > end and token.tag == "number" and (stem := re.fullmatch(r"(.*\D)\d+", names[-1])):
            fits, name = _is_place(tokens, item, False), stem[1] + token.raw
        else:
            is_plain = typed and item > end and not _shape(tokens[start]) and _is_place(tokens, item, False)
            is_alike = _shape(token) == kind or (not _shape(token) and (is_plain or _is_numbered(token)))
            fits, name = is_alike and token.tag not in JOINTS, token.raw
        if not fits or _opens_clause(tokens, end, item + 1):
            return names, end
        names, end = [*names, name], item + 1


def _place_kind(tokens: list[Token], index: int) -> tuple[str, bool]:
    """The kind of place that the token names, or "", and whether a word before it says so."""
    token, following = tokens[index], at(tokens, index + 1)
    label = skip(tokens, index - 1, ("colon", "named"), -1)
    if at(tokens, label).tag in ("avoid", "want", "good") and tokens[label + 1].tag == "colon":
        label = skip(tokens, label - 1, ("to",), -1)  # "zones to avoid: a, b"
    if at(tokens, label).tag == "level" and _is_place(tokens, index, label < index - 1):
        before = stretch(tokens, label, -1)
        is_exact = token.tag == "quoted" or _shape(token) or _is_numbered(token) or label < index - 1
        is_asked = any(each.tag in ("want", "avoid", "not", "far", "except", "in", "near") for each in before)
        is_judged = any(each.tag in ("bad", "good", "avoid", "outage") for each in stretch(tokens, index, 1))
        is_general = any(each.tag in ("same", "different", "each", "number") for each in before[:1])
        is_label = (
            token.tag == "number" or len(token.text) == 1 or _is_identifier(token) or token.raw.istitle()
        )
        is_bare = is_label and not before
        if is_exact or (not is_general and (is_asked or is_bare or (is_judged and is_label))):
            shape = _shape(token)
            overrules = shape and (label < index - 1 or tokens[label].kind == "nodes")
            return shape if overrules else tokens[label].kind, True
    if following.tag in _KIND_WORDS and following.text not in ("instance", "instances", "cluster"):
        return "", False
    if shape := _shape(token):
        return shape, False
    if following.tag == "level" and token.tag in ("word", "quoted"):
        is_proper = token.raw.istitle() and at(tokens, index - 1).tag != "stop" and following.kind != "nodes"
        is_odd = following.kind != "nodes" and _is_identifier(token) and not _ADJECTIVE.fullmatch(token.text)
        if token.tag == "quoted" or _is_numbered(token) or is_proper or is_odd:
            return following.kind, False
    return "", False


def _noun_phrase(tokens: list[Token], start: int) -> tuple[str, int, bool]:
    """The workload named from `start` on, the end of the phrase, and whether it is surely a name."""
    start = end = skip(tokens, start, _DETERMINERS)
    while at(tokens, end).tag in (*_NAMEABLE, *_ALSO_NAMES) and not _shape(tokens[end]) and end - start < 3:
        if end > start and tokens[end].tag == "word" and re.fullmatch(r".*(?:ly|ing|ed)", tokens[end].text):
            break
        end += 1
    words = tokens[start:end]
    has_kind = at(tokens, end).tag in _KIND_WORDS or at(tokens, end).text in ("server", "servers")
    if not words and has_kind and at(tokens, end + 1).tag in _KIND_WORDS:
        return tokens[end].raw, end + 2, True  # "the app pods"
    if (
        not words
        and at(tokens, start).text in ("data", "users", "primary")
        and at(tokens, end + 1).tag == "workload"
    ):
        return tokens[end].raw, end + 2, True
    if not words or (not has_kind and all(each.tag == "resource" for each in words)):
        return "", start, False
    if has_kind:
        end = skip(tokens, end + 1, _KIND_WORDS)
    exact = [each for each in words if each.tag != "software" and _is_identifier(each)]
    exact = [each for each in exact if each.tag == "quoted" or not _ADJECTIVE.fullmatch(each.text)] or exact
    products = [each for each in words if each.tag == "software" and not is_english(each.text)]
    if named := exact or (products if words[0] in products else []):
        return named[0].raw, end, True
    return "-".join(each.raw for each in words), end, has_kind or words[-1].tag == "software"


def _workloads(tokens: list[Token], start: int, must_be_sure: bool) -> tuple[list[str], int]:
    if at(tokens, first := skip(tokens, start, _DETERMINERS)).tag in _KIND_WORDS:
        after = skip(tokens, first + 1, ("named", "colon", "from", "with"))
        if at(tokens, after + 1).tag not in _KIND_WORDS or after > first + 1:
            start = after  # "deployments a and b", "the pods of a"
    name, end, is_sure = _noun_phrase(tokens, start)
    if not name or at(tokens, end).tag == "level":
        return [], start
    names = [name]
    while (item := _next_item(tokens, end)) is not None:
        name, stop, sure = _noun_phrase(tokens, item)
        goes_on = at(tokens, stop).tag in ("comma", "and", "or", *_KIND_WORDS)
        is_last = tokens[item - 1].tag != "comma" and at(tokens, stop).tag in {*JOINTS, "filler", "to"}
        is_subject = (
            at(tokens, stop).tag in ("be", "modal", "want", "level") and tokens[item - 1].tag == "comma"
        )
        if not name or not (sure or goes_on or is_last) or is_subject or _opens_clause(tokens, end, stop):
            break
        names, end, is_sure = [*names, name], stop, is_sure or sure
    return (names, end) if is_sure or not must_be_sure else ([], start)


def _relation(tokens: list[Token], index: int) -> str:
    """`sure` or `likely` if a workload may be named after this token; else empty."""
    token, before = tokens[index], stretch(tokens, index, -1)
    tags = {each.tag for each in before}
    if token.tag in ("near", "far") or (token.tag == "together" and token.text.endswith("with")):
        is_verb = token.text.startswith(("isolat", "segregat", "separat", "follow"))
        has_object = any(each.text == "from" for each in stretch(tokens, index, 1))
        return "" if is_verb and has_object else "likely" if is_verb else "sure"
    if token.tag == "colon":
        return _relation(tokens, index - 1) if index else ""
    if token.tag in ("with", "from", "to") or token.text == "of":
        if before and before[0].tag == "to":
            return ""
        if tags & {"near", "far"} or (token.tag == "to" and "delay" in tags):
            is_purpose = token.tag == "to" and before[0].tag not in ("near", "delay", "filler", "far")
            return "likely" if is_purpose or token.text in ("as", "of") else "sure"
        if token.tag != "to" and token.text != "of" and tags & {"together", "same", "different"}:
            return "likely" if token.text == "with" and "same" not in tags and "level" in tags else "sure"
        return "likely" if token.tag == "with" and not tags & {"word", "trait"} else ""
    if token.tag == "hosting" or token.text in ("has", "have"):
        return "likely" if "level" in tags else ""
    return "likely" if token.tag in ("where", "avoid", "except") or token.text in ("no", "around") else ""


def _is_machine(tokens: list[Token], index: int) -> bool:
    """Whether a name of no known shape stands where a node's would: "on db-01", "atlas-3 is broken"."""
    token, before = tokens[index], at(tokens, skip(tokens, index - 1, ("the", "colon"), -1))
    if (
        at(tokens, index + 1).tag in (*_KIND_WORDS, "trait", "resource")
        or at(tokens, index - 1).tag == "trait"
    ):
        return False
    is_asked = before.text in ("on", "onto") or before.tag in ("avoid", "except", "not", "want", "to")
    if re.fullmatch(r"(?:node|host)-[a-z]+", token.text) and not token.text.endswith(("exporter", "agent")):
        return is_asked or before.tag == "from"
    if not _is_numbered(token):
        is_target = before.text in ("on", "onto") or (
            before.tag == "to" and at(tokens, index - 2).text == "pin"
        )
        is_odd = token.tag == "quoted" or ("-" in token.text and not _ADJECTIVE.fullmatch(token.text))
        return is_target and is_odd and at(tokens, index + 1).tag in JOINTS
    ends_in_number = bool(re.search(r"[-_]\w?\d+\w?$|[a-z]\d\d+$|\*|^n\d", token.text))
    is_judged = before.tag in JOINTS and any(
        each.tag in ("bad", "good") for each in stretch(tokens, index, 1)
    )
    return before.text in ("on", "onto") or (
        ends_in_number and (is_asked or is_judged or before.text == "from")
    )


def _names(tokens: list[Token], start: int, end: int, kind: str, names: list[str]) -> Token:
    return Token("names", " ".join(each.text for each in tokens[start:end]), "", kind, values=tuple(names))


def _antecedent(tokens: list[Token]) -> list[Token]:
    """Bind "close to it" and "keep away" to a workload that the hint has spoken of before."""
    for index, token in enumerate(tokens):
        rest = stretch(tokens, index, 1)
        if token.tag not in ("near", "far", "avoid", "together", "same") or any(
            each.tag in ("names", "other", "trait") for each in rest
        ):
            continue
        points_back = any(each.tag == "there" for each in rest)
        for start in range(index):
            previous = at(tokens, start - 1)
            is_subject = previous.tag in JOINTS and (points_back or token.tag in ("near", "far"))
            if previous.tag != "talk" and not is_subject:
                continue
            names, end = _workloads(tokens, start, must_be_sure=True)
            is_self = at(tokens, end - 1).tag == "self" and not points_back
            has_verb = at(tokens, end).tag not in {*JOINTS, "near", "far"}
            if names and end <= index and (previous.tag == "talk" or (has_verb and not is_self)):
                cut = index + 1 + (len(rest) if token.tag == "same" else 0)
                bound = _names(tokens, start, end, "workloads", names)
                return [*tokens[:start], *tokens[end:cut], bound, *tokens[cut:]]
    return tokens


def group_names(tokens: list[Token]) -> list[Token]:
    """`tokens` with each list of names as one token `names`, which takes in a word such as `rack`."""
    grouped: list[Token] = []
    index = 0
    while index < len(tokens):
        kind, typed = _place_kind(tokens, index)
        relation = _relation(tokens, index - 1) if index else ""
        is_near = relation == "sure" and not any(each.tag == "far" for each in stretch(tokens, index, -1))
        if not kind and not is_near and _is_machine(tokens, index):
            kind = "nodes"
        names, end = _places(tokens, index, kind, typed) if kind else ([], index)
        if (
            not names
            and relation
            and not _place_kind(tokens, min(skip(tokens, index, _DETERMINERS), len(tokens) - 1))[0]
        ):
            kind, (names, end) = "workloads", _workloads(tokens, index, relation == "likely")
        if not names:
            grouped.append(tokens[index])
            index += 1
            continue
        if typed and grouped[-1].tag == "level":
            grouped.pop()
        grouped.append(_names(tokens, index, end, kind, names))
        index = end + (at(tokens, end).tag == "level" and not typed)
    return _antecedent(grouped)

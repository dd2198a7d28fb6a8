"""The baseline for the analyzers: keywords and regular expressions, clause by clause."""

import re

from agmarl.hints.intents import NORMAL, STRONG, WEAK, Intent, Reading, Value, merge

_CLAUSE = re.compile(r"[;!?]|\.(?:\s|$)|\b(?:but|then|also)\b|(?:,|\band\b)(?=\s+[a-z]+\s)")
_NEGATION = re.compile(r"\b(?:avoid\w*|not|no|never|off|away|except|exclud\w+|without|out of)\b|n't")
_SPREAD = re.compile(r"\b(?:spread\w*|distribut\w+|across|different|separate|balanc\w+|one per|scatter\w*)\b")
_LEVELS = {
    "nodes": r"nodes?|hosts?|machines?|servers?",
    "racks": r"racks?",
    "zones": r"zones?|azs?",
    "regions": r"regions?",
}
_NUMBER = r"(\d+(?:\.\d+)?)\s*"
_AMOUNTS = {
    "min_cpu": _NUMBER + r"()(?:v?cpus?|cores?)",
    "min_memory": _NUMBER + r"([mgt])i?b?\s+(?:of\s+)?(?:ram|memory|mem)",
    "min_storage": _NUMBER + r"([mgt])i?b?\s+(?:of\s+)?(?:\w+\s+)?(?:disk|storage|scratch|ssd|nvme)",
    "min_network": _NUMBER + r"([mg])(?:bps|bit|be|b/s)",
    "min_gpu": rf"(?:{_NUMBER})?()gpus?",
    "min_tpu": rf"(?:{_NUMBER})?()tpus?",
}
_NAME = re.compile(r"\b[a-z][a-z0-9.-]*\d[a-z0-9-]*(?:\.[a-z0-9-]+)*")
_WORKLOAD = re.compile(
    r"(?:near|next to|close to|alongside|away from|same node as|colocate with)\s+(?:the\s+)?"
    r"['\"]?([a-z][\w-]*)['\"]?(?:\s+(?:and|or)\s+(?:the\s+)?['\"]?([a-z][\w-]*))?"
)


def _kind(name: str, clause: str) -> str:
    if re.fullmatch(r"[a-z]+-[a-z]+-?\d-?[a-z]?", name):
        return "regions" if name[-1].isdigit() else "zones"
    return next((kind for kind in ("racks", "zones", "regions") if re.search(_LEVELS[kind], clause)), "nodes")


def _keywords(clause: str) -> list[tuple[str, Value]]:
    negated = bool(_NEGATION.search(clause))
    stance = "avoid" if negated else "prefer"
    found: list[tuple[str, Value]] = []
    for name, pattern in _AMOUNTS.items():
        if (match := re.search(pattern, clause)) and (match[1] or not negated):
            step = 1000 if name == "min_network" else 1024
            found.append((name, float(match[1] or 1) * {"m": 1 / step, "t": step}.get(match[2], 1)))
    if re.search(r"ssd|nvme", clause):
        found.append(("prefer_ssd", True))
    if re.search(r"spot|preemptible", clause):
        found.append((f"{stance}_spot", True))
    if re.search(r"on.demand", clause):
        found.append(("avoid_spot", True))
    if workloads := _WORKLOAD.search(clause):
        if workloads[1] not in ("each", "one"):
            return [*found, (f"{stance}_workloads", tuple(filter(None, workloads.groups())))]
        return [*found, ("spread_nodes" if negated else "nearby", True)]
    found += [(f"{stance}_{_kind(name, clause)}", (name,)) for name in _NAME.findall(clause)]
    levels = [level for level, pattern in _LEVELS.items() if re.search(rf"\b(?:{pattern})\b", clause)]
    together = re.search(r"\b(?:same|single|one) (?:node|host|machine|rack|zone)|together|co-?l+ocat", clause)
    if _SPREAD.search(clause) or (together and negated):
        found += [(f"spread_{level}", True) for level in levels or ["nodes"]]
    elif together:
        found.append(("colocate" if levels in ([], ["nodes"]) and "close" not in clause else "nearby", True))
    return found


def read_by_keywords(text: str) -> Reading:
    intents = []
    for clause in _CLAUSE.split(text.lower()):
        strength = NORMAL
        if re.search(r"must|never|require|always|critical", clause):
            strength = STRONG
        elif re.search(r"ideally|prefer|if possible|try|nice", clause):
            strength = WEAK
        intents += [Intent(name, value, strength, 0.9) for name, value in _keywords(clause)]
    return Reading(merge(intents), "keywords")

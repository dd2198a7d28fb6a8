"""What a user can choose about an allocation. The command's flags are made from these fields."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from agmarl.errors import InputError

SOLVERS = ("auto", "genetic", "exact")
OBJECTIVES = ("resources", "count", "cost")


def _number(default: float | None, low: float, high: float, meaning: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "help": meaning})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Options:
    method: str = field(default="auto", metadata={"help": f"{', '.join(SOLVERS)}, a policy or a bundle"})
    objective: str = field(default="resources", metadata={"help": ", ".join(OBJECTIVES)})
    seed: int = _number(0, 0, 2**31 - 1, "the same seed gives the same result")
    time_limit: float | None = _number(None, 0, math.inf, "seconds of search, not counting compilation")
    population: int = _number(12, 2, 10_000, "assignments in each generation")
    generations: int = _number(60, 0, math.inf, "the most generations")
    stall: int = _number(20, 1, math.inf, "stop after this many generations without a gain")
    tournament: int = _number(3, 1, 10_000, "a parent is the best of this many")
    elite: int = _number(1, 0, 10_000, "the best assignments, kept as they are")
    crossover_rate: float = _number(0.5, 0, 1, "the chance that a child has two parents")
    mutation_rate: float = _number(0.3, 0, 1, "the chance that a few of a child's nodes are emptied")
    moves: int = _number(20, 0, 100_000, "repacking moves per node for each child")

    def __post_init__(self) -> None:
        if self.objective not in OBJECTIVES:
            raise InputError(f"there is no objective {self.objective!r}; use one of {', '.join(OBJECTIVES)}")
        for option in fields(self):
            value = getattr(self, option.name)
            if "range" not in option.metadata or (value is None and option.default is None):
                continue
            low, high = option.metadata["range"]
            kind, words = (Integral, "a whole number") if option.type is int else (Real, "a number")
            if not isinstance(value, kind) or not low <= value <= high:
                span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
                raise InputError(f"{flag(option.name)} is {value!r}; give {words} {span}")
        if self.elite >= self.population:
            raise InputError(f"--elite is {self.elite}; give less than the population of {self.population}")

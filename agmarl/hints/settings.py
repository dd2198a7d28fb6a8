"""The analyzer's settings and flags, which `hint`, `allocate` and `serve` share."""

import argparse
import math
from typing import Literal

from msgspec import Struct

from agmarl.errors import InputError
from agmarl.hints.cache import HintCache
from agmarl.hints.intents import Analyzer

ANALYZERS = ("local", "rules", "openai", "bedrock")


class HintSettings(Struct, frozen=True, kw_only=True):
    analyzer: Literal["local", "rules", "openai", "bedrock"] = "local"
    model_dir: str = ""  # empty: where `agmarl data fetch hint-model` puts it
    llm_url: str = ""
    llm_model: str = ""
    llm_timeout: float = 10.0  # seconds for one hint, retries included
    wait: float = 0.05  # seconds that the scheduling path gives `HintCache.get`
    cache_size: int = 4096


def add_hint_flags(parser: argparse.ArgumentParser, scheduling: bool = False) -> None:
    """`scheduling` adds the flags that matter only to a live scheduler."""
    default = HintSettings()
    group = parser.add_argument_group("placement hints")
    group.add_argument(
        "--hint-analyzer",
        choices=ANALYZERS,
        default=default.analyzer,
        help="local: rules and, if fetched, the hint model (default); rules: without the model; "
        "openai, bedrock: an LLM, with local as its fallback",
    )
    group.add_argument("--hint-model-dir", metavar="DIR", default="", help="a folder with the hint model")
    group.add_argument(
        "--hint-llm-url",
        metavar="URL",
        default="",
        help="the LLM's base URL, such as http://localhost:8080/v1; its key is read from AGMARL_LLM_API_KEY",
    )
    group.add_argument("--hint-llm-model", metavar="NAME", default="", help="the LLM's model")
    group.add_argument(
        "--hint-llm-timeout",
        metavar="SECONDS",
        type=float,
        default=default.llm_timeout,
        help="the time that the LLM gets for one hint, retries included (default %(default)s)",
    )
    if scheduling:
        group.add_argument(
            "--hint-wait",
            metavar="SECONDS",
            type=float,
            default=default.wait,
            help="the longest that a decision waits for a hint to be read (default %(default)s)",
        )
        group.add_argument(
            "--hint-cache-size",
            metavar="N",
            type=int,
            default=default.cache_size,
            help="how many hints to remember (default %(default)s)",
        )


def hint_settings(flags: argparse.Namespace) -> HintSettings:
    """The settings from a parser that `add_hint_flags` has filled."""
    given = vars(flags)
    names = [name for name in HintSettings.__struct_fields__ if f"hint_{name}" in given]
    settings = HintSettings(**{name: given[f"hint_{name}"] for name in names})
    _check(settings)
    return settings


def _check(settings: HintSettings) -> None:
    if not 0 < settings.llm_timeout < math.inf:
        raise InputError(f"--hint-llm-timeout is {settings.llm_timeout}; give a number of seconds above 0")
    if not 0 <= settings.wait < math.inf:
        raise InputError(f"--hint-wait is {settings.wait}; give a number of seconds, 0 or more")
    if settings.cache_size < 1:
        raise InputError(f"--hint-cache-size is {settings.cache_size}; give 1 or more")
    if settings.analyzer in ("local", "rules"):
        if settings.llm_url or settings.llm_model:
            raise InputError("an LLM is named but not switched on; add --hint-analyzer openai or bedrock")
    elif not settings.llm_model:
        raise InputError(f"--hint-analyzer {settings.analyzer} needs a model; add --hint-llm-model NAME")
    elif (settings.llm_url or settings.analyzer == "openai") and not settings.llm_url.startswith(
        ("http://", "https://")
    ):
        raise InputError("--hint-llm-url must be the LLM's base URL, such as http://localhost:8080/v1")


def open_hints(settings: HintSettings | None = None) -> HintCache:
    """Load the analyzers and start a cache in front of them. Close it when done."""
    settings = settings or HintSettings()
    return HintCache(_local_analyzer(settings), _remote_analyzer(settings), settings.cache_size)


def lacks_model(settings: HintSettings) -> bool:
    """Whether the local analyzer, which is also an LLM's fallback, has to do with the rules alone."""
    from agmarl.hints.local import fetched_model

    return settings.analyzer != "rules" and not settings.model_dir and fetched_model() is None


# The analyzers are imported on use, so that a command that reads no hint does not pay for their libraries.
def _local_analyzer(settings: HintSettings) -> Analyzer:
    from agmarl.hints.local import open_local
    from agmarl.hints.rules import read_by_rules

    analyzer = read_by_rules if settings.analyzer == "rules" else open_local(settings.model_dir)
    analyzer("a first hint loads the dictionaries")
    return analyzer


def _remote_analyzer(settings: HintSettings) -> Analyzer | None:
    if settings.analyzer == "openai":
        from agmarl.hints.openai import OpenAiAnalyzer

        return OpenAiAnalyzer(settings.llm_url, settings.llm_model, settings.llm_timeout)
    if settings.analyzer == "bedrock":
        from agmarl.hints.bedrock import BedrockAnalyzer

        return BedrockAnalyzer(settings.llm_url, settings.llm_model, settings.llm_timeout)
    return None

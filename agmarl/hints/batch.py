"""Hints from a file or the command line, read through the cache in their order."""

import re
from collections.abc import Iterator, Sequence

from agmarl.errors import InputError
from agmarl.hints.cache import HintCache
from agmarl.hints.intents import MAX_HINT_LENGTH, Reading
from agmarl.inputs.text import Source, read_text

_LARGEST_FILE = 64 * 2**20
_AHEAD = 16  # hints in flight, so that an LLM reads several at once


def checked_length(text: str, place: str) -> str:
    if len(text) > MAX_HINT_LENGTH:
        raise InputError(f"{place} has {len(text):,} characters; shorten it to {MAX_HINT_LENGTH:,}")
    return text


def read_hints(source: Source, notes: list[str]) -> list[str]:
    """One hint for each line that is not blank."""
    text = read_text(source, _LARGEST_FILE)
    lines = enumerate(map(str.strip, re.split(r"\r\n?|\n", text.decoded(notes))), 1)
    hints = [
        checked_length(line, f"{text.name}: the hint on line {number}") for number, line in lines if line
    ]
    if not hints:
        raise InputError(f"{text.name} is empty; write one hint on each line")
    return hints


def readings(hints: HintCache, texts: Sequence[str]) -> Iterator[Reading]:
    for place, text in enumerate(texts):
        for upcoming in texts[place : place + _AHEAD]:
            hints.submit(upcoming)
        yield hints.get(text, None)

"""Reads hints with any server that speaks OpenAI's chat completions."""

import asyncio
import os
from typing import Annotated

import aiohttp
import msgspec

from agmarl.hints.intents import Reading
from agmarl.hints.llm import (
    INSTRUCTIONS,
    MAX_TOKENS,
    SCHEMA,
    BusyError,
    LlmError,
    checked_intents,
    with_back_off,
)

KEY_VARIABLE = "AGMARL_LLM_API_KEY"
_BUSY = (408, 429, 500, 502, 503, 504, 529)
_LARGEST_REPLY = 2**18  # bytes


class _RefusedError(LlmError):
    """The server takes the request for malformed."""


class _Message(msgspec.Struct):
    content: str


class _Choice(msgspec.Struct):
    message: _Message


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]


class OpenAiAnalyzer:
    def __init__(self, url: str, model: str, timeout: float) -> None:
        self._url = f"{url.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        self._model, self._timeout = model, timeout
        key = os.environ.get(KEY_VARIABLE, "").strip()
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def __call__(self, text: str) -> Reading:
        reply = with_back_off(lambda seconds: asyncio.run(self._ask(text, seconds)), self._timeout)
        try:
            answer = msgspec.json.decode(reply, type=_Completion).choices[0].message.content
        except (msgspec.DecodeError, UnicodeError):
            raise LlmError("its reply is not a chat completion") from None
        return Reading(checked_intents(answer, text), "openai")

    async def _ask(self, text: str, seconds: float) -> bytes:
        request: dict[str, object] = {
            "model": self._model,
            "messages": [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": text}],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "placement", "strict": True, "schema": SCHEMA},
            },
        }
        try:
            # One limit for the whole exchange: a socket's time-out would let a trickling reply run on.
            async with asyncio.timeout(seconds), aiohttp.ClientSession(trust_env=True) as session:
                try:
                    return await self._post(session, request | {"temperature": 0, "max_tokens": MAX_TOKENS})
                except _RefusedError:  # reasoning models accept neither setting
                    return await self._post(session, request)
        except TimeoutError:
            raise LlmError(f"no answer within {self._timeout:g} s") from None
        except aiohttp.ClientError as error:
            raise LlmError(f"no connection ({type(error).__name__}); check --hint-llm-url") from None

    async def _post(self, session: aiohttp.ClientSession, request: dict[str, object]) -> bytes:
        # A redirect would take the hint and the key to a host that nobody configured.
        async with session.post(
            self._url, json=request, headers=self._headers, allow_redirects=False
        ) as reply:
            if reply.status in _BUSY:
                wait = reply.headers.get("Retry-After", "")
                raise BusyError(f"status {reply.status}", int(wait[:9]) if wait.isdecimal() else 0)
            if reply.status != 200:
                setting = (
                    KEY_VARIABLE if reply.status in (401, 403) else "--hint-llm-url and --hint-llm-model"
                )
                raise (_RefusedError if reply.status == 400 else LlmError)(
                    f"status {reply.status}; check {setting}"
                )
            body = bytearray()
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > _LARGEST_REPLY:
                    raise LlmError("its reply is too long")
            return bytes(body)

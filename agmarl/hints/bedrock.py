"""Reads hints with Amazon Bedrock's Converse API. The model must answer by calling one tool."""

import json
import os
import threading
from concurrent.futures import Future
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from agmarl.errors import InputError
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

_TOOL = "placement"
_BUSY = (408, 429, 500, 503)


class BedrockAnalyzer:
    """The region and the credentials come from the usual AWS variables, files and roles."""

    def __init__(self, url: str, model: str, timeout: float) -> None:
        self._model, self._timeout = model, timeout
        config = Config(connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1})
        try:
            self._client = botocore.session.get_session().create_client(
                "bedrock-runtime", os.environ.get("AWS_REGION"), endpoint_url=url or None, config=config
            )
        except (BotoCoreError, ValueError) as error:
            raise InputError(f"--hint-analyzer bedrock: {error} Check AWS_REGION and AWS_PROFILE.") from None

    def __call__(self, text: str) -> Reading:
        reply = with_back_off(lambda seconds: self._ask(text, seconds), self._timeout)
        for block in reply.get("output", {}).get("message", {}).get("content", []):
            if "toolUse" in block:
                return Reading(checked_intents(json.dumps(block["toolUse"].get("input")), text), "bedrock")
        raise LlmError("its answer does not fit the schema")

    def _ask(self, text: str, seconds: float) -> dict[str, Any]:
        # botocore limits each read but not the whole call, so the call gets a thread that can be left behind.
        reply: Future[dict[str, Any]] = Future()
        threading.Thread(target=self._converse, args=(text, reply), name="bedrock", daemon=True).start()
        try:
            return reply.result(seconds)
        except TimeoutError:
            raise LlmError(f"no answer within {self._timeout:g} s") from None
        except ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status in _BUSY:
                raise BusyError(f"status {status}") from None
            raise LlmError(f"status {status}; check --hint-llm-model and the AWS permissions") from None
        except Exception as error:
            raise LlmError(type(error).__name__) from None

    def _converse(self, text: str, reply: Future[dict[str, Any]]) -> None:
        tool = {"name": _TOOL, "description": "Record the note's wishes.", "inputSchema": {"json": SCHEMA}}
        try:
            reply.set_result(
                self._client.converse(
                    modelId=self._model,
                    system=[{"text": INSTRUCTIONS}],
                    messages=[{"role": "user", "content": [{"text": text}]}],
                    inferenceConfig={"maxTokens": MAX_TOKENS, "temperature": 0},
                    toolConfig={"tools": [{"toolSpec": tool}], "toolChoice": {"tool": {"name": _TOOL}}},
                )
            )
        except Exception as error:  # raised again in the caller's thread
            reply.set_exception(error)

"""Ollama's own chat and generate endpoints."""

from __future__ import annotations

from ..contract.facts import count
from .blocks import read_message
from .reply import Reply
from .values import Fields, fields


class Ollama(Reply):
    @staticmethod
    def recognises(body: Fields) -> bool:
        return isinstance(body.get("done"), bool)

    def read(self, body: Fields) -> None:
        if message := body.get("message"):
            read_message(fields(message), self.transcript)
        else:
            self.transcript.text(body.get("response"))
        if body.get("done"):
            self.identify(None, body.get("model"))
            self.reasons[0] = body.get("done_reason")
            self.facts.prompt_tokens = count(body.get("prompt_eval_count"))
            self.facts.output_tokens = count(body.get("eval_count"))
            self.done = True
        elif error := body.get("error"):
            self.fail(error)

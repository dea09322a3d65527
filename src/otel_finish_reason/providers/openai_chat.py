"""OpenAI's chat completions and completions, as Azure and compatible servers also speak them."""

from __future__ import annotations

from types import GenericAlias
from typing import Any

from ..contract.facts import Facts
from .blocks import read_blocks, read_message
from .reply import Reply, choice_index, read_usage
from .values import Fields, fields, items, shape, skimmer

_CHOICES = GenericAlias(list, shape(dict.fromkeys(("index", "finish_reason", "delta", "message", "text"), Any)))
_skim = skimmer({"choices": _CHOICES, **dict.fromkeys(("id", "model", "usage", "x_groq", "error"), Any)})


class OpenAIChat(Reply):
    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self.decode = _skim

    @staticmethod
    def recognises(body: Fields) -> bool:
        return body.get("choices") is not None or body.get("type") == "chunk"

    def read(self, body: Fields) -> None:
        choices = body.get("choices")
        if choices is None and (chunk := body.get("chunk")):  # an event of the SDK's `stream()` helper
            body = fields(chunk)
            choices = body.get("choices")
        if self.facts.response_id is None:
            self.identify(body.get("id"), body.get("model"))
        for position, choice in enumerate(choices if type(choices) is list else items(choices)):
            if type(choice) is not dict:
                choice = fields(choice)
            index = choice.get("index")
            if index != 0 or type(index) is not int:
                index = choice_index(index, position)
            if (delta := choice.get("delta")) is not None:
                self._read_delta(delta if type(delta) is dict else fields(delta), index)
            elif (message := choice.get("message")) is not None:
                read_message(fields(message), self.transcript, index)
            else:
                self.transcript.text(choice.get("text"), index)
            if (reason := choice.get("finish_reason")) or index not in self.reasons:
                self.reasons[index] = reason
        if usage := body.get("usage") or ((groq := body.get("x_groq")) and fields(groq).get("usage")):
            read_usage(fields(usage), self.facts)
            self.done = bool(self.facts.output_tokens) and self.all_choices_ended()
        if error := body.get("error"):
            self.fail(error)

    def _read_delta(self, delta: Fields, choice: int) -> None:
        if content := delta.get("content"):
            if type(content) is str:
                self.transcript.text(content, choice)
            else:
                read_blocks(content, self.transcript, choice)
        elif refusal := delta.get("refusal"):
            self.transcript.text(refusal, choice)
        if calls := delta.get("tool_calls"):
            for position, call in enumerate(map(fields, items(calls))):
                arguments = None if call.get("custom") else fields(call.get("function")).get("arguments") or ""
                self.transcript.tool_call(arguments, choice, choice_index(call.get("index"), position))
        elif legacy := delta.get("function_call"):
            self.transcript.tool_call(fields(legacy).get("arguments") or "", choice, 0)

"""The plain text models behind Bedrock's InvokeModel, each of which has names of its own for the same few things.

Claude's messages, Nova, Command R and the models that follow OpenAI are read by those APIs' adapters.
"""

from __future__ import annotations

from typing import NamedTuple

from ..contract.facts import Facts, count
from .reply import Reply, choice_index, error_in
from .values import Fields, fields, first, first_item, has_any, items


class _Family(NamedTuple):
    choices: str | None
    """The key of the list of choices. A stream's event may be one choice, with no list around it."""
    text: str
    reason: str
    marks: tuple[str, ...]
    """With the text, any of these keys tells the family."""
    cap_key: str = "max_tokens"


_FAMILIES = (
    # Amazon Titan
    _Family(
        "results", "outputText", "completionReason", ("completionReason", "index"), "textGenerationConfig.maxTokenCount"
    ),
    _Family(None, "generation", "stop_reason", ("stop_reason", "generation_token_count"), "max_gen_len"),  # Meta Llama
    _Family("outputs", "text", "stop_reason", ("stop_reason",)),  # Mistral
    _Family("generations", "text", "finish_reason", ("finish_reason", "is_finished")),  # Cohere Command
    _Family("completions", "data", "finishReason", ("finishReason",), "maxTokens"),  # AI21 Jurassic
    _Family(None, "completion", "stop_reason", ("stop_reason",), "max_tokens_to_sample"),  # Claude's text completions
    _Family(None, "message", "finishReason", ("finishReason",), "maxOutputTokens"),  # TwelveLabs Pegasus
)
_OUTPUT_KEYS = ("tokenCount", "totalOutputTextTokenCount", "generation_token_count")


class TextModel(Reply):
    last_event_mark = b"invocationMetrics"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._family: _Family | None = None
        self._outputs: dict[int, int] = {}

    @staticmethod
    def recognises(body: Fields) -> bool:
        return _family_of(body) is not None

    def read(self, body: Fields) -> None:
        family = self._family = self._family or _family_of(body)
        if error := error_in(body):
            self.fail(error)
        elif family is not None:
            self.cap_key = tuple(family.cap_key.split("."))
            prompt = count(first(body, "inputTextTokenCount", "prompt_token_count"))
            self.facts.prompt_tokens = prompt or self.facts.prompt_tokens
            choices = items(body.get(family.choices)) if family.choices else ()
            for position, choice in enumerate(map(fields, choices) if choices else [body]):
                self._read_choice(choice, choice_index(choice.get("index"), position), family)

    def _read_choice(self, choice: Fields, index: int, family: _Family) -> None:
        text, reason = choice.get(family.text), choice.get(family.reason)
        if type(text) is dict:  # Jurassic nests both
            text, reason = text.get("text"), fields(reason).get("reason")
        if text != "<EOS_TOKEN>":  # Command streams this marker as text
            self.transcript.text(text, index)
        self.reasons[index] = reason or self.reasons.get(index)
        if reason and (output := count(first(choice, *_OUTPUT_KEYS))) is not None:
            self._outputs[index] = output
            self.facts.output_tokens = count(sum(self._outputs.values()))


def _family_of(body: Fields) -> _Family | None:
    for family in _FAMILIES:
        listed = family.choices is not None and body.get(family.choices)
        choice = first_item(listed) if listed else body
        # Much else has a `text` beside a reason. Of these models, only Command's events do, and they say more.
        is_bare_text = family.text == "text" and not listed and choice.get("is_finished") is None
        if choice.get(family.text) is not None and not is_bare_text and has_any(choice, *family.marks):
            return family
    return None

"""Gemini's and Vertex AI's generateContent: camelCase on the wire, snake_case in the SDK."""

from __future__ import annotations

from ..contract.facts import count
from .blocks import read_blocks
from .reply import Reply, add_counts, choice_index
from .values import Fields, fields, first, items


class Gemini(Reply):
    @staticmethod
    def recognises(body: Fields) -> bool:
        return first(body, "candidates", "promptFeedback", "prompt_feedback", "usageMetadata") is not None

    def read(self, body: Fields) -> None:
        if self.facts.response_id is None:
            self.identify(first(body, "responseId", "response_id"), first(body, "modelVersion", "model_version"))
        self.facts.api = self.facts.api or "gemini"
        for position, candidate in enumerate(map(fields, items(body.get("candidates")))):
            index = choice_index(candidate.get("index"), position)
            read_blocks(fields(candidate.get("content")).get("parts"), self.transcript, index)
            reason = first(candidate, "finishReason", "finish_reason")
            self.reasons[index] = _stated(reason) or self.reasons.get(index)
        feedback = fields(first(body, "promptFeedback", "prompt_feedback"))
        if blocked := _stated(first(feedback, "blockReason", "block_reason")):
            self.reasons, self.facts.api, self.facts.choices = {0: blocked}, "gemini_prompt", None
        if usage := first(body, "usageMetadata", "usage_metadata"):
            self._read_usage(fields(usage))
        if error := body.get("error"):
            self.fail(error)

    def _read_usage(self, usage: Fields) -> None:
        facts = self.facts
        facts.prompt_tokens = count(first(usage, "promptTokenCount", "prompt_token_count")) or facts.prompt_tokens
        if not any(self.reasons.values()):
            return  # a running count is not the reply's
        facts.reasoning_tokens = count(first(usage, "thoughtsTokenCount", "thoughts_token_count"))
        visible = first(usage, "candidatesTokenCount", "candidates_token_count")
        facts.output_tokens = add_counts(visible, facts.reasoning_tokens)
        total = count(first(usage, "totalTokenCount", "total_token_count"))
        if facts.output_tokens is None and total is not None and total == facts.prompt_tokens:
            facts.output_tokens = 0  # the wire leaves out a count of 0
        self.done = total is not None and self.all_choices_ended()


def _stated(reason: object) -> object:
    """A protobuf default means that there is no reason yet."""
    return None if not reason or (isinstance(reason, str) and reason.endswith("_UNSPECIFIED")) else reason

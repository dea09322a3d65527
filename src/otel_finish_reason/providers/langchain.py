"""LangChain's results, which carry a provider's reply in a shape of their own."""

from __future__ import annotations

from ..contract.facts import as_name
from ..contract.reasons import listed_reason
from .anthropic import ran_server_tools
from .blocks import read_blocks
from .openai_responses import native_reason
from .reply import MOST_CHOICES, Reply, read_usage
from .values import Fields, fields, first, items

_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_CALL_BLOCKS = ("tool_use", "function_call", "tool_call")


class LangChain(Reply):
    """Reads an `LLMResult` or a whole `AIMessage`, live or serialised."""

    @staticmethod
    def recognises(body: Fields) -> bool:
        generations = items(body.get("generations"))
        return bool(generations and items(generations[0])) or body.get("response_metadata") is not None

    def read(self, body: Fields) -> None:
        generations = [each for prompt in items(body.get("generations")) for each in items(prompt)]
        for index, generation in enumerate(map(fields, generations[:MOST_CHOICES] or [{"message": body}])):
            message = fields(generation.get("message"))
            message = fields(message.get("kwargs") or message)
            metadata = fields(message.get("response_metadata"))
            self.reasons[index] = (
                (metadata.get("incomplete_details") and native_reason(metadata))
                or first(fields(generation.get("generation_info")), *_REASON_KEYS)
                or first(metadata, *_REASON_KEYS, "status")
            )
            self.facts.response_id = self.facts.response_id or as_name(metadata.get("id"))
            self.facts.several_passes |= ran_server_tools(fields(metadata.get("usage")))
            if usage := message.get("usage_metadata"):  # every choice repeats the whole call's
                read_usage(fields(usage), self.facts)
            self._read_content(first(message, "content") or generation.get("text"), message, index)
        if len(self.reasons) == 1 and self.reasons[0] and listed_reason(self.reasons[0]) is None:
            # A stream's choices are joined into one message, with one reason for all, such as `stopstop`.
            self.reasons = dict.fromkeys(range(min(self.facts.choices or 1, MOST_CHOICES)), self.reasons[0])
        self.done = True

    def _read_content(self, content: object, message: Fields, index: int) -> None:
        # Chunks hold a stream's raw arguments; `tool_calls` holds them repaired.
        calls = items(message.get("tool_call_chunks")) or [
            *items(message.get("tool_calls")),
            *items(message.get("invalid_tool_calls")),
        ]
        if calls and not isinstance(content, str):
            content = [block for block in items(content) if fields(block).get("type") not in _CALL_BLOCKS]
        self.facts.several_passes |= read_blocks(content, self.transcript, index)
        for call in calls:
            self.transcript.tool_call(fields(call).get("args"), index)

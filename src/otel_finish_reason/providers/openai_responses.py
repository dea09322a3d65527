"""OpenAI's Responses API."""

from __future__ import annotations

from ..contract.facts import count
from .blocks import read_blocks
from .reply import Reply, read_usage
from .transcript import Transcript
from .values import Fields, fields

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIResponses(Reply):
    @staticmethod
    def recognises(body: Fields) -> bool:
        kind = body.get("type")
        return body.get("object") == "response" or (isinstance(kind, str) and kind.startswith("response."))

    def read(self, body: Fields) -> None:
        kind = body.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self.transcript.text(body.get("delta"))
        elif kind == "response.function_call_arguments.delta":
            self.transcript.tool_call(body.get("delta"), key=count(body.get("output_index")) or 0)
        elif kind == "response.output_item.added":
            item = fields(body.get("item"))
            if item.get("type") == "function_call":
                self.transcript.tool_call("", key=count(body.get("output_index")) or 0)
            elif item.get("type") != "message":
                read_blocks([item], self.transcript)
        elif kind == "response.created":
            self._read_head(fields(body.get("response")))
        elif kind in _LAST_EVENTS:
            self._read_whole(fields(body.get("response")))
        elif kind == "error":
            self.fail(body.get("error") or {"code": body.get("code")})
        elif kind is None:
            self._read_whole(body)

    def _read_head(self, response: Fields) -> None:
        self.identify(response.get("id"), response.get("model"))
        self.facts.max_tokens = self.facts.max_tokens or count(response.get("max_output_tokens"))

    def _read_whole(self, response: Fields) -> None:
        self._read_head(response)
        if output := response.get("output"):  # some servers stream the output and leave it out here
            self.transcript = Transcript()
            read_blocks(output, self.transcript)
        self.reasons[0] = native_reason(response)
        read_usage(fields(response.get("usage")), self.facts)
        if response.get("error") or response.get("status") == "failed":
            self.fail(response.get("error"))
        self.done = True


def native_reason(response: Fields) -> object:
    """`incomplete` alone may be a cut or a filter, so the detail comes first."""
    return fields(response.get("incomplete_details")).get("reason") or response.get("status")

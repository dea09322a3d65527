"""Claude Code's transcripts, which have a line for each block of a reply, and the request's settings on another."""

from __future__ import annotations

from ....contract.facts import as_name
from ....dialects import own_attributes
from ....dialects.mlflow import attributes_for
from ....providers.values import items
from ..batch import Rest
from ..span import FileSpan
from .values import Row, make_span, mapping

_HELD = 256
"""So many replies wait for further lines. Those of agents that work side by side lie among each other."""
_OTHER_LINES = (
    *("user", "system", "progress", "attachment", "summary", "result", "stream_event", "queue-operation"),
    *("last-prompt", "api-request", "api-request-blob", "api-request-shape"),
)


def is_line(row: Row) -> bool:
    if row.get("type") == "assistant":
        return type(row.get("message")) is dict and "id" in row["message"]
    has_session = "sessionId" in row or row.keys() >= {"session_id", "uuid"}
    return "parentUuid" in row or (has_session and row.get("type") in _OTHER_LINES and "response" not in row)


class Transcript:
    """Puts the lines of one file together as a span for each message."""

    def __init__(self) -> None:
        self._requests: dict[str, object] = {}
        self._replies: dict[str, tuple[int, Row]] = {}

    def read(self, rest: Rest) -> None:
        """Take a block's lines, and give it the spans of the replies that have waited long enough."""
        for place, line in rest.transcript:
            if line.get("type") == "api-request":
                self._requests[str(line.get("id"))] = line.get("params")
                if len(self._requests) > _HELD:
                    del self._requests[next(iter(self._requests))]
            # Claude Code words its own errors and notices as replies of a model of this name.
            elif line.get("type") == "assistant" and line["message"].get("model") != "<synthetic>":
                self._add(place, line)
            else:
                if line.get("apiError") == "max_output_tokens":
                    self._note_cut(line.get("parentUuid"))
                rest.ignored["other_json"] += 1
        self.release(rest, _HELD)

    def release(self, rest: Rest, held: int = 0) -> None:
        for message_id in list(self._replies)[: max(len(self._replies) - held, 0)]:
            place, line = self._replies.pop(message_id)
            try:
                rest.spans.append((place, [_span(line)]))
            except ValueError as error:
                rest.damage.append((place, f"not a valid transcript ({error})"))

    def _add(self, place: int, line: Row) -> None:
        """A later line has the count so far, and only the last may have the reason."""
        message = line["message"]
        request = self._requests.get(str(line.get("requestRef")))
        _, whole = self._replies.setdefault(str(message["id"]), (place, line | {"message": {}, "request": request}))
        blocks, added = whole["message"].get("content", []), list(items(message.get("content")))
        if blocks[-len(added) :] != added:  # A line may be written twice.
            blocks += added
        whole["message"] |= {key: value for key, value in message.items() if value} | {"content": blocks}
        whole["ended"], whole["uuid"] = line.get("timestamp"), line.get("uuid")

    def _note_cut(self, uuid: object) -> None:
        """Where a message was written down before it had ended, only the notice that follows it shows the cut."""
        for _, whole in self._replies.values():
            if uuid and whole["uuid"] == uuid and "stop_reason" not in whole["message"]:
                whole["message"] |= {"stop_reason": "max_tokens", "usage": None}


def _span(line: Row) -> FileSpan:
    message = line["message"] | {"type": "message"}
    reason = as_name(message.get("stop_reason"))
    attributes = attributes_for(line["request"], message, mapping(message.get("usage")), "not_kept_by_claude_code")
    attributes[own_attributes.RUN_ID] = line.get("sessionId") or line.get("session_id")
    # A resumed session copies earlier messages into its own file, and copies of a span count once. One that lacks
    # the ending must not pass for a copy; it is joined to the other by its response id.
    name = f"message {reason}"
    return make_span(
        (message.get("id"), f"{message.get('id')} {name}", None),
        name,
        (line.get("timestamp"), line["ended"]),
        attributes,
        scope="claude-code",
        resource={"service.name": "claude-code", "service.version": line.get("version")},
    )

"""A provider's batch results, and replies that an application logged whole. The adapters read the reply itself."""

from __future__ import annotations

from copy import copy
from datetime import datetime, timezone
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ...contract.derive import derive
from ...contract.facts import Facts, as_name, fill
from ...contract.policy import Policy
from ...contract.record import Record, moment
from ...dialects.messages import drop_stand_ins
from ...providers.bedrock_invoke import read_envelope
from ...providers.registry import adapter_for
from ...providers.reply import Reply
from ...providers.request import read_request
from ...providers.values import fields, first, has_any, items, structured

_TIME_KEYS = ("created", "created_at", "createTime", "create_time")
_LATEST_SECOND = 10**11
_GEMINI_KEYS = {"key", "metadata", "response", "error", "status"}
_STREAM_EVENTS = ("chunk", "_start", "_delta", "_stop", ".delta")


class LoggedCall(NamedTuple):
    job_id: str | None
    """The id that the user gave this request in a batch."""
    request: Any
    reply: Any
    """The whole of it, or a list of its stream's events."""
    error: Any = None
    stated: Facts | None = None
    """What the log says of the call beside the request and the reply."""
    time: int = 0
    """When it ended, in nanoseconds since the epoch, if the log says."""


def job_id_in(line: dict[str, Any]) -> str | None:
    """Return the id on a batch's request or result. Gemini's inline batches have it in the metadata."""
    return as_name(first(line, "custom_id", "recordId", "key") or fields(line.get("metadata")).get("key"))


def request_in(line: dict[str, Any]) -> dict[str, Any] | None:
    """Return the request in a line of a batch: OpenAI's, Anthropic's, Gemini's or Bedrock's."""
    request = structured(first(line, "body", "params", "request", "modelInput"))
    return request if type(request) is dict else None


def call_in(line: dict[str, Any]) -> LoggedCall | None:
    """Return the call that a JSON object describes, if it does."""
    job_id, request = job_id_in(line), request_in(line)
    response, result = line.get("response"), fields(line.get("result"))
    if "custom_id" in line and result.get("type"):  # Anthropic: succeeded, errored, canceled or expired
        error = fields(result.get("error")).get("error") or {"type": result.get("type")}
        return _result(job_id, request, result.get("message"), error)
    if _is_from_vertex(line, request):
        return _result(job_id, request, structured(response), _vertex_error(line.get("status") or line.get("error")))
    # OpenAI, and those that follow it
    if "custom_id" in line and (has_any(fields(response), "body", "status_code") or line.get("error")):
        body, status = structured(fields(response).get("body")), fields(response).get("status_code")
        error = line.get("error") or fields(body).get("error") or (status not in (200, None) and {"code": status})
        return _result(job_id, request, body, error)
    if "modelInput" in line and first(line, "modelOutput", "error") is not None:  # Bedrock
        error = line.get("error")
        return _result(job_id, request, line.get("modelOutput"), error and {"code": fields(error).get("errorCode")})
    if _is_whole_reply(line):
        return LoggedCall(None, None, line)
    # Gemini, and any application's log that has the reply beside its request.
    if _is_whole_reply(response := structured(response)):
        return LoggedCall(job_id, request, response)
    error = line.get("error") or line.get("status")
    if job_id is not None and error and type(error) is dict and line.keys() <= _GEMINI_KEYS:
        return LoggedCall(job_id, request, None, error)
    return None


def facts_of(call: LoggedCall, asked: Facts | None) -> Facts:
    """Read a call. `asked` is what a file of requests says of it."""
    facts = copy(asked) if asked else Facts()
    facts.source, facts.run_id = "response", call.job_id
    read_request(call.request, facts)
    events = items(call.reply) or [call.reply]
    adapter = next(filter(None, map(adapter_for, map(fields, events))), None) if call.reply else None
    reply = (adapter or Reply)(facts)
    for event in map(fields, events if adapter else ()):
        reply.read(event)
        read_envelope(event, reply)
    if call.error:
        reply.fail(call.error)
    facts = reply.finish()
    if not adapter:
        facts.content = None
    if call.stated:
        facts.run_id = call.stated.run_id or facts.run_id
        fill(facts, replace(call.stated, source="response"))
        if facts.content:
            drop_stand_ins(facts.content)
    facts.run_id = facts.run_id or facts.response_id
    return facts


def record_of(call: LoggedCall, facts: Facts, policy: Policy) -> Record:
    """Give a call its record. It has no span, so its ids come from its content, and are the same on every reading."""
    content = facts.response_id or call.reply or (None if call.job_id else call.request)
    digest = sha256(ascii((call.job_id, content)).encode()).digest()
    record = derive(
        facts, policy, trace_id=int.from_bytes(digest[:16], "big"), span_id=int.from_bytes(digest[16:24], "big")
    )
    return replace(record, trace_id=None, ended_at=moment(call.time) if call.time else _time_of(call.reply))


def _is_from_vertex(line: dict[str, Any], request: dict[str, Any] | None) -> bool:
    """Vertex adds `response` and `status` to the row that it was given. A failed row may have lost its request."""
    if not line.keys() >= {"status", "response"} or has_any(fields(line["response"]), "body"):
        return "processed_time" in line and request is not None
    # An application's log may have those two keys as well, with a status that is no error.
    asks_a_model = has_any(fields(request), "contents", "anthropic_version")
    return asks_a_model or has_any(line, "processed_time", "custom_id")


def _vertex_error(status: Any) -> Any:
    """A status is empty, or it is like `Bad Request: {"error": {...}}`."""
    if not isinstance(status, str) or "{" not in status:
        return status
    return fields(structured(status[status.index("{") :])).get("error") or status


def _result(job_id: str | None, request: Any, reply: Any, error: Any) -> LoggedCall | None:
    """A batch may hold embeddings or images too, which are no generations."""
    if type(reply) is dict and adapter_for(reply):
        return LoggedCall(job_id, request, reply)
    failed = error and fields(error).get("type") != "succeeded"
    return LoggedCall(job_id, request, None, error) if failed else None


def _is_whole_reply(body: Any) -> bool:
    """Outside a batch nothing says that this is a model call, so the reply must, by its name or by its ending."""
    if type(body) is not dict or (adapter := adapter_for(body)) is None:
        return False
    kind = str(first(body, "object", "type"))
    if kind in ("chat.completion", "text_completion"):
        return True
    if kind.endswith(_STREAM_EVENTS):
        return False
    reply = adapter(Facts())
    reply.read(body)
    return any(reply.finish().reasons)


def _time_of(reply: Any) -> datetime | None:
    """Return when a reply was made, where it says: in seconds since the epoch, or as RFC 3339."""
    if not (stated := first(fields(reply), *_TIME_KEYS)):
        return None
    try:
        if isinstance(stated, (int, float)) and stated > _LATEST_SECOND:
            stated /= 1000  # Some compatible servers count milliseconds.
        moment = msgspec.convert(stated, datetime, strict=False)
        return moment.astimezone(timezone.utc) if moment.tzinfo else None
    except (ValueError, OverflowError, msgspec.ValidationError):
        return None

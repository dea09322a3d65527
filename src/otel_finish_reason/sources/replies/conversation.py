"""One WebSocket to OpenAI's Responses or Realtime API, as an `Exchange` for each response. It knows no transport."""

from __future__ import annotations

import re
from collections.abc import Callable
from threading import RLock
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl
from weakref import ref

import msgspec

from ...contract.facts import as_name
from ...providers.openai_responses import LAST_EVENTS
from ...providers.request import SKIMMED
from ...providers.values import Fields, fields, parse, shape, skimmer
from ...recording.entries import current_entry
from ...recording.guard import TruncatedReply
from ...runtime.faults import report
from .. import registration
from .exchange import Exchange
from .handover import url_behind
from .nomination import Likelihood, nomination_of

T = TypeVar("T")
_AS_JSON_LINES = {"content-type": "application/x-ndjson"}
_MOST_OPEN = 1024
"""Responses on one connection. Past this, the oldest is recorded as abandoned."""

# Nearly all of Realtime's traffic is audio, which is told by the type at either end of its event.
_AUDIO = re.compile(rb'"type": ?"(?:response\.(?:output_)?audio\.delta|input_audio_buffer\.append)"')
_END = 256

_ROUTING = dict.fromkeys(("type", "stream_id", "event_id", "response_id"), Any)
_skim_sent = skimmer(SKIMMED | _ROUTING | {"response": shape(SKIMMED) | None})
_skim_received = skimmer(
    _ROUTING | {"error": Any, "response": shape({"id": Any}) | None, "session": shape({"tools": msgspec.Raw}) | None}
)


class _Request(NamedTuple):
    """A `response.create` whose response has not begun."""

    exchange: Exchange
    lane: str | None
    """The Responses API answers the requests of each `stream_id` in order."""
    event_id: object


def conversation_at(url: str) -> Conversation | None:
    """Return what follows a connection to this URL, or None where that is neither of these APIs."""
    path, _, query = url.partition("?")
    if (api := path.rstrip("/").rpartition("/")[2]) not in ("responses", "realtime"):
        return None
    if (target := registration.target) is None or (target.excluded_urls and target.excluded_urls.search(url)):
        return None
    if url_behind(f"http:{url}"):  # `run`'s proxy records it
        return None
    parameters = dict(parse_qsl(query))
    return Conversation(api == "realtime", parameters.get("model") or parameters.get("deployment"))


def safely(step: Callable[..., T], *args: object) -> T | None:
    """Take a step of a conversation, in which a fault of ours must not stop the traffic."""
    try:
        return step(*args)
    except TruncatedReply:
        raise
    except Exception as error:
        report("reading a WebSocket", error)
        return None


class Conversation:
    """One thread or task may send while another receives. `TruncatedReply` is raised in place of an event."""

    def __init__(self, is_realtime: bool, model: str | None) -> None:
        self._is_realtime = is_realtime
        self._defaults: dict[str, Any] = {"model": model}
        """What holds for a response that no request describes, such as one that Realtime begins on hearing speech."""
        self._requests: list[_Request] = []
        self._responses: dict[str | None, Exchange] = {}
        """By their id in Realtime, and else by their lane."""
        self._lock = RLock()

    def sending(self, message: object) -> Exchange | None:
        """Take a message that is about to be sent. Return its exchange if it asks for a response."""
        if (data := _without_audio(message)) is None or b'"response.create"' not in data:
            return None
        if type(event := parse(data, _skim_sent)) is not dict or event.get("type") != "response.create":
            return None
        parameters = event.get("response") if self._is_realtime else event
        if (exchange := self._begin(parameters if type(parameters) is dict else {}, is_asked_for=True)) is None:
            return None
        with self._lock:
            self._requests = [each for each in self._requests if not each.exchange.is_over]
            self._requests.append(_Request(exchange, as_name(event.get("stream_id")), event.get("event_id")))
            if len(self._requests) > _MOST_OPEN:
                self._requests.pop(0).exchange.abandon()
        return exchange

    def received(self, message: object) -> None:
        """Take a message that is about to be handed to the application."""
        if (data := _without_audio(message)) is None or type(event := parse(data, _skim_received)) is not dict:
            return
        if session := event.get("session"):
            self._defaults["tools"] = fields(session).get("tools")
        if self._is_realtime:
            key = as_name(event.get("response_id") or fields(event.get("response")).get("id"))
        else:
            key = as_name(event.get("stream_id"))
        if (exchange := self._responses.get(key) or self._open(key, event)) is None:
            return
        exchange.feed(data.replace(b"\n", b" ") + b"\n")
        if event.get("type") in LAST_EVENTS or event.get("type") == "error":
            self._responses.pop(key, None)
            exchange.end()
            if exchange.cut is not None:
                raise exchange.cut.exception()

    def closed_by_server(self, error: BaseException | None) -> None:
        """End every response that is open. `error` is None where the connection was closed in good order."""
        exchanges = self._take_all()
        for exchange in exchanges:
            exchange.end(error)
        if cut := next(filter(None, (exchange.cut for exchange in exchanges)), None):
            raise cut.exception()

    def closed_by_client(self) -> None:
        for exchange in self._take_all():
            exchange.abandon()

    def _open(self, key: str | None, event: Fields) -> Exchange | None:
        """Return the exchange of the response that this event begins or refuses, if it does either."""
        is_error = event.get("type") == "error"
        if not is_error and not event.get("response"):
            return None
        with self._lock:
            fitting = [each for each in self._requests if not each.exchange.is_over]
            if not self._is_realtime:
                fitting = [each for each in fitting if each.lane == key]
            elif is_error:  # Realtime names the client's event that it refuses
                fitting = [each for each in fitting if each.event_id == fields(event.get("error")).get("event_id")]
            if fitting:
                self._requests.remove(fitting[0])
            exchange = fitting[0].exchange if fitting else None if is_error else self._begin({}, is_asked_for=False)
            if exchange is not None:
                self._responses[key] = exchange
            if len(self._responses) > _MOST_OPEN:
                self._responses.pop(next(iter(self._responses))).abandon()
        return exchange

    def _begin(self, parameters: dict[str, Any], is_asked_for: bool) -> Exchange | None:
        if (target := registration.target) is None:
            return None
        nomination = nomination_of(self._defaults | parameters, Likelihood.SURE)
        nomination.is_unmistakable = True
        exchange = Exchange(target, nomination, None, current_entry(), can_be_refused=is_asked_for)
        exchange.owner = ref(self, exchange.abandon)
        exchange.read_head(200, _AS_JSON_LINES)
        return exchange

    def _take_all(self) -> list[Exchange]:
        with self._lock:
            exchanges = [*self._responses.values(), *(each.exchange for each in self._requests)]
            self._responses, self._requests = {}, []
        return exchanges


def _without_audio(message: Any) -> bytes | None:
    """Return a message as bytes. Return None for audio, which is not even copied, and for one in fragments."""
    if not isinstance(message, (str, bytes)):
        return None
    if len(message) > 2 * _END:
        ends = message[:_END] + message[-_END:]  # type: ignore[operator]
        if _AUDIO.search(ends.encode(errors="replace") if isinstance(ends, str) else ends):
            return None
    return message.encode(errors="replace") if isinstance(message, str) else message

"""What a `generation()` block hands to the user: a place for the reply."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from time import time_ns
from typing import Any, NamedTuple, TypeVar, overload

from ..contract.facts import Facts, content_of, count, fill
from ..providers.bedrock_invoke import GUARDRAIL_ACTION, METRICS, fill_counts, read_envelope
from ..providers.registry import adapter_for
from ..providers.reply import Reply
from ..providers.text_models import TextModel
from ..providers.values import fields, items, listed, parse
from ..runtime.faults import report
from .replies.reader import ABANDONED, UNREADABLE, error_name

T = TypeVar("T")


class HandedCall(NamedTuple):
    facts: Facts
    end: int
    stated: bool
    """Some of the facts come from `report`."""


class Generation:
    """Hand it the reply with `observe` or `watch`, or state the facts with `report`.

    A further reply in the same block, as in a retry loop, is recorded as a further call.
    """

    def __init__(self, request: Facts) -> None:
        self._request = request
        self._earlier: list[HandedCall] = []
        self._begin()

    def _begin(self) -> None:
        self._stated = Facts()
        self._has_stated = False
        self._reply: Reply | None = None
        self._stream: object = None
        self._error: str | None = None

    def observe(self, response: T) -> T:
        """Read a reply, an event of one, or a list of replies, as SDK objects or dicts. Return it."""
        if type(response) is list:
            for each in items(response):
                self.observe(each)
            return response
        if self._reply is None or not self._reply.all_choices_ended():
            return self._read(response)
        other = Generation(self._request)
        other._read(response)
        if other._reply is None or not other._reply.all_choices_ended():
            self._read(response)  # the tail of a stream that is being passed event by event
        elif (its_id := other._reply.facts.response_id) is None or its_id != self._reply.facts.response_id:
            self._next_call()
            self._read(response)
        return response

    @overload
    def watch(self, stream: Iterable[T]) -> Iterator[T]: ...
    @overload
    def watch(self, stream: AsyncIterable[T]) -> AsyncIterator[T]: ...
    def watch(self, stream: Any) -> Any:
        """Pass a sync or async stream through unchanged, reading each event. Finish with it inside the block."""
        if self._reply is not None and stream is not self._stream:
            self._next_call()
        self._stream, self._error = stream, ABANDONED
        if not hasattr(stream, "__aiter__"):
            return self._watch(stream)
        if hasattr(stream, "__iter__"):  # LiteLLM's streams are read either way
            return _EitherWay(self._watch(stream), self._watch_async(stream))
        return self._watch_async(stream)

    def report(
        self,
        *,
        finish_reason: str | Sequence[str] | None = None,
        output_tokens: int | None = None,
        prompt_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        text: str | None = None,
        tool_arguments: Sequence[str] | None = None,
    ) -> None:
        """State facts yourself. They win over what was observed.

        `finish_reason` is the provider's own value, or one for each choice. `text` is the whole visible reply, and
        `tool_arguments` the raw argument text of each of its tool calls.
        """
        stated = Facts(
            [getattr(reason, "name", reason) for reason in listed(finish_reason)],
            output_tokens=count(output_tokens),
            prompt_tokens=count(prompt_tokens),
            reasoning_tokens=count(reasoning_tokens),
        )
        if text is not None or tool_arguments is not None:
            stated.content = content_of(text if isinstance(text, str) else None, listed(tool_arguments))
        fill(stated, self._stated)
        self._stated, self._has_stated = stated, True

    def calls(self, raised: BaseException | None) -> list[HandedCall]:
        """Return each call of a block that is over."""
        if self._reply is None and (completion := getattr(raised, "completion", None)) is not None:
            self._read(completion)  # OpenAI's `parse()` raises on a cut, with the reply attached
        self._error = error_name(raised) or self._error
        return [*self._earlier, self._call(time_ns())]

    def _next_call(self) -> None:
        self._earlier.append(self._call(self._first_read))
        self._begin()

    def _call(self, end: int) -> HandedCall:
        facts = self._stated
        fill(facts, self._reply.finish() if self._reply else self._request)
        facts.source, facts.error_type = "response", facts.error_type or self._error
        # An SDK hides a stream's last event, so here a count of the output stands for it.
        is_unended = self._reply is None or self._reply.lacks_ending()
        facts.dropped = self._stream is not None and is_unended and facts.output_tokens is None
        return HandedCall(facts, end, self._has_stated)

    def _read(self, event: T) -> T:
        try:
            body = fields(event)
            if type(body) is dict and "chunk" in body and type(raw := fields(body["chunk"]).get("bytes")) is bytes:
                body = fields(parse(raw))  # boto3 gives each event of an InvokeModel stream wrapped
            if self._reply is not None and self._reply.done and self._reply.begins_another(body):
                stream, error = self._stream, self._error
                self._next_call()
                self._stream, self._error = stream, error
            # Bedrock's own counts can show a cut in the stream of a model that no adapter knows.
            if self._reply is None and (adapter := adapter_for(body) or (TextModel if body.get(METRICS) else None)):
                self._reply, self._first_read = adapter(copy(self._request)), time_ns()
            if (reply := self._reply) is not None:
                reply.read(body)
                may_be_bedrocks = type(body) is not dict or METRICS in body or GUARDRAIL_ACTION in body
                if may_be_bedrocks and (counts := read_envelope(body, reply)):
                    fill_counts(reply.facts, counts)
                    reply.close()
        except Exception as error:
            report("reading a reply", error)
            self._stated.error_type = UNREADABLE
        return event

    def _watch(self, stream: Iterable[T]) -> Iterator[T]:
        with self._reading(stream):
            for event in stream:
                yield self._read(event)

    async def _watch_async(self, stream: AsyncIterable[T]) -> AsyncIterator[T]:
        with self._reading(stream):
            async for event in stream:
                yield self._read(event)

    @contextmanager
    def _reading(self, stream: object) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            self._error = error_name(error)
            raise
        if stream is self._stream:
            self._error = None


class _EitherWay:
    def __init__(self, events: Iterator[object], async_events: AsyncIterator[object]) -> None:
        self._events, self._async_events = events, async_events

    def __iter__(self) -> Iterator[object]:
        return self._events

    def __next__(self) -> object:
        return next(self._events)

    def __aiter__(self) -> AsyncIterator[object]:
        return self._async_events

    def __anext__(self) -> Awaitable[object]:
        return anext(self._async_events)

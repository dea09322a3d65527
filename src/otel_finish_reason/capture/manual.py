"""Record a call by hand, for any client."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from time import time_ns
from typing import Any, TypeVar, overload

from opentelemetry import trace

from ..contract.facts import Facts, content_of, count, fill, label
from ..dialects import SpanView
from ..dialects.registry import OWN_SCOPE
from ..providers.registry import adapter_for
from ..providers.reply import Reply
from ..providers.values import fields
from ..tracing import sdk
from ..tracing.faults import report
from ..tracing.processor import FinishReasonProcessor
from ..tracing.scope import Scope, current_scope, scope
from .exchange import ABANDONED, SPAN_NAME, error_name, random_id
from .instrument import current_target, processor_on

T = TypeVar("T")

_BY_HAND = f"{OWN_SCOPE}.generation"


class Generation:
    """One model call. Hand it the reply with `observe` or `watch`, or state the facts with `report`."""

    def __init__(self, request: Facts) -> None:
        self._request = request
        self._stated = Facts()
        self._reply: Reply | None = None
        self._streaming = False
        self._error: str | None = None

    def observe(self, response: T) -> T:
        """Read a reply, or one event of a stream, as an SDK object or a dict. Return it."""
        try:
            body = fields(response)
            if self._reply is None and (adapter := adapter_for(body)):
                self._reply = adapter(self._request)
            if self._reply is not None:
                self._reply.read(body)
        except Exception as error:
            report("reading a reply", error)
            self._error = "unreadable_reply"
        return response

    @overload
    def watch(self, stream: Iterable[T]) -> Iterator[T]: ...
    @overload
    def watch(self, stream: AsyncIterable[T]) -> AsyncIterator[T]: ...
    def watch(self, stream: Any) -> Any:
        """Pass a sync or async stream through unchanged, reading each event. Finish with it inside the block."""
        self._streaming = True
        return self._watch_async(stream) if hasattr(stream, "__aiter__") else self._watch(stream)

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
        reasons = finish_reason if isinstance(finish_reason, (list, tuple)) else [finish_reason]
        stated = Facts(
            [getattr(reason, "name", reason) for reason in reasons if reason is not None],
            output_tokens=count(output_tokens),
            prompt_tokens=count(prompt_tokens),
            reasoning_tokens=count(reasoning_tokens),
        )
        if text is not None or tool_arguments is not None:
            arguments = tool_arguments if isinstance(tool_arguments, (list, tuple)) else [tool_arguments]
            calls = [each for each in arguments if each is not None]
            stated.content = content_of(text if isinstance(text, str) else None, calls)
        fill(stated, self._stated)
        self._stated = stated

    def _watch(self, stream: Iterable[T]) -> Iterator[T]:
        with self._reading():
            for event in stream:
                yield self.observe(event)

    async def _watch_async(self, stream: AsyncIterable[T]) -> AsyncIterator[T]:
        with self._reading():
            async for event in stream:
                yield self.observe(event)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._error = self._error or error_name(error)
            raise
        self._streaming = False

    def _finish(self, error: BaseException | None) -> Facts:
        if self._reply is None and (completion := getattr(error, "completion", None)) is not None:
            self.observe(completion)  # OpenAI's `parse()` raises on a cut, with the reply attached
        facts = self._stated
        fill(facts, self._reply.finish() if self._reply else self._request)
        facts.source = "response"
        facts.error_type = (
            facts.error_type or error_name(error) or self._error or (self._streaming and ABANDONED) or None
        )
        return facts


@contextmanager
def generation(
    *,
    slot: str | None = None,
    max_tokens: int | None = None,
    run_id: object = None,
    model: str | None = None,
    choices: int | None = None,
    tracer_provider: trace.TracerProvider | None = None,
) -> Iterator[Generation]:
    """Make a span for the one model call inside the block, and write its record when the block ends.

    `max_tokens` and `choices` are what the request asks for; `model` serves only to pick a slot. The span goes to
    `tracer_provider`, else to the provider given to `instrument`, else to the global one.
    """
    call = Generation(Facts(max_tokens=count(max_tokens), model=label(model), choices=count(choices)))
    with ExitStack() as stack:
        if slot is not None or run_id is not None:
            stack.enter_context(scope(run_id=run_id, slot=slot))
        try:
            stack.enter_context(_recording(call, tracer_provider))
        except Exception as error:
            report("starting a generation's span", error)
        yield call


@contextmanager
def _recording(call: Generation, provider: trace.TracerProvider | None) -> Iterator[None]:
    if provider is None and (target := current_target()):
        target.follow_global()
        provider = target.provider
    provider = provider or trace.get_tracer_provider()
    parent, named, start = trace.get_current_span().get_span_context(), current_scope() or Scope(), time_ns()
    span = provider.get_tracer(OWN_SCOPE).start_span(SPAN_NAME, start_time=start)
    ids = span.get_span_context()
    span_id = random_id(8) if ids.span_id in (0, parent.span_id) else ids.span_id
    processor = processor_on(provider)
    if processor is None:
        processor = _bare_processor()
        if span.is_recording():
            processor.on_start(getattr(span, "span", span))
    judge = processor.judge
    judge.by_hand.add(span_id)
    raised = None
    try:
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            yield
    except BaseException as error:
        raised = error
        raise
    finally:
        end = time_ns()
        try:
            facts = call._finish(raised)
            facts.run_id, facts.slot = named
            service = sdk.service_of(sdk.resource_of(provider))
            trace_id = ids.trace_id or random_id(16)
            view = SpanView(trace_id, span_id, parent.span_id, SPAN_NAME, _BY_HAND, service, start, end, False, {})
            judge.generation(judge.own_span(span_id), view, facts, None)
            if isinstance(raised, Exception):
                span.set_status(trace.StatusCode.ERROR, type(raised).__name__)
        except Exception as fault:
            report("recording a generation", fault)
        judge.by_hand.discard(span_id)
        span.end(end)
        if processor is _bare_processor():
            judge.forget_span(span_id)


@cache
def _bare_processor() -> FinishReasonProcessor:
    """Judges the span where the provider has no processor of ours, so that any exporter still sees the verdict."""
    return FinishReasonProcessor()

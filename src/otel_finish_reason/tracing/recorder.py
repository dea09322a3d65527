"""Turn spans, replies and blocks into observations for the tracker, as they end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

from ..calls.call import IN_FLIGHT, RECORDED, Call, Observation, Wait
from ..calls.evidence import must_be_kept
from ..contract.derive import judge
from ..contract.facts import Content, Facts
from ..dialects import SpanView, Traits, is_tool, read_span
from ..dialects.own_attributes import CONTRACT
from ..dialects.semconv import REQUEST_MODEL
from . import expectation, sdk
from . import scope as scopes
from .ended_spans import EndedSpans
from .labels import Service
from .open_spans import id_of, is_local_root
from .options import Settings
from .own_spans import LateSpan
from .publisher import Note, OpenCalls, Publisher, drop_text


class Recorder(Publisher):
    """The work of one processor."""

    def __init__(self, settings: Settings, calls: OpenCalls) -> None:
        super().__init__(settings, calls)
        self._judged_elsewhere: EndedSpans | None = None

    def span_ending(self, span: Any, attributes: dict[str, Any]) -> None:
        """Handle any span that may matter. `attributes` are its own, to write in."""
        calls, is_judged = self.calls, CONTRACT in attributes
        if is_judged and not calls.runs.traces and calls.left_note(sdk.note_on(span)):
            return  # the span of a reply or a block, which has all that we would add
        service = self.settings.labeller.service(span._resource)
        view = sdk.view_of(span, attributes, service.name)
        if is_judged:
            self._judged_span(span, view)
        elif (found := read_span(view)) is not None:
            self._generation_span(span, view, attributes, service, found[0], found[1])
        else:
            self._other_span(view, attributes)
        # A vendor may hand a local parent to a stream's span as if it were remote.
        if view.parent_id not in calls.spans.by_id and view.trace_id in calls.runs.traces and is_local_root(span):
            calls.runs.close(view, attributes)

    def describe(
        self,
        facts: Facts,
        service: Service,
        own: Mapping[str, Any],
        ancestors: Sequence[Any],
        scope: scopes.Scope | None,
    ) -> None:
        """Add to a call's facts what its surroundings say: the run, the slot and the labels."""
        if scope is not None:
            scopes.describe(scope, facts)
        labeller = self.settings.labeller
        if labeller.wants_model and REQUEST_MODEL not in own and facts.model:
            own = {**own, REQUEST_MODEL: facts.model}
        facts.labels = labeller.labels(service, own, ancestors, () if scope is None else scope.labels)

    def place(self, seen: Observation, span: Any, attributes: dict[str, Any], ancestors: Sequence[Any]) -> None:
        """Give the tracker a library's span or a block. `span` is None where it is not being recorded."""
        calls, held = self.calls, seen.facts.content if seen.kind == "span" else None
        if calls.blocks and seen.kind == "span":
            seen.block_id = self.block_around(seen.parent_id, ancestors)
        may_wait = calls.blocks or calls.replies or seen.verdict.finish_reason == "unknown"
        call, due = calls.tracker.span_ended(seen, self._wait_for(seen, ancestors) if may_wait else None)
        if call.main is seen and call in due:
            if span is not None:
                self.mark(span, attributes, call, True, held)
            self.publish(due, seen, ancestors)
        else:
            self._mark_without_record(seen, span, attributes, call, held)
            self.publish(due)
            self.keep_time()

    def _mark_without_record(
        self, seen: Observation, span: Any, attributes: dict[str, Any], call: Call, held: Content | None
    ) -> None:
        """Deal with a span that does not give its call's record, or not yet."""
        if span is not None:
            # In case it turns out to need a record of its own. `span` may be a vendor's copy of the open one.
            seen.origin = LateSpan.under(self.calls.spans.get(seen.span_id) or span)
            if call.main is not seen and call.state is not IN_FLIGHT:
                self.mark(span, attributes, call, False, held)
            else:
                self.mark_unsettled(span, attributes, call, seen)
        if call.main is not seen:
            drop_text(seen)
        if seen.scope is not None and call.state is not RECORDED and seen.verdict.truncated:
            scopes.note_cut(seen.scope, seen.record())  # the block may end before the record is settled

    def block_around(self, parent_id: int, ancestors: Sequence[Any]) -> int:
        """Return the span id of the nearest open `generation()` block among these, or 0."""
        return next(filter(self.calls.blocks.__contains__, (parent_id, *map(id_of, ancestors))), 0)

    def wait_for_block(self, seen: Observation, ancestors: Sequence[Any]) -> Wait | None:
        """Inside a `generation()` block a call waits for the block's end, since what the user hands over wins."""
        may_wait = self.calls.blocks and seen.kind != "block" and seen.verdict.error_type is None
        if may_wait and (block_id := self.block_around(seen.parent_id, ancestors)):
            return Wait(block_id, monotonic() + expectation.STREAM_WAIT, only_if_silent=False)
        return None

    def flush(self, now: float = float("inf")) -> None:
        super().flush(now)
        if self._judged_elsewhere is not None:
            self._judged_elsewhere.flush(now)

    def _wait_for(self, seen: Observation, ancestors: Sequence[Any]) -> Wait | None:
        if self.calls.blocks and (wait := self.wait_for_block(seen, ancestors)):
            return wait
        if seen.kind == "span" and seen.is_silent:
            return expectation.expected_wait(seen, ancestors, self.calls.spans)
        if self.calls.replies and must_be_kept(seen) and not seen.is_silent:
            return Wait(0, monotonic() + expectation.WAIT)  # for a reply in flight to confirm that it is this call
        return None

    def _generation_span(
        self, span: Any, view: SpanView, attributes: dict[str, Any], service: Service, facts: Facts, traits: Traits
    ) -> None:
        ancestors = self.calls.spans.upwards_from(view.parent_id)
        if traits.facts_on_parent and ancestors:
            facts, traits = _facts_on_parent(ancestors[0], facts) or (facts, traits)
        scope = self._scope_of(view.span_id, ancestors) if scopes.in_use else None
        self.describe(facts, service, attributes, ancestors, scope)
        policy = self.settings.policy
        seen = Observation(
            "span",
            view.trace_id,
            view.span_id,
            view.parent_id,
            view.name,
            view.scope,
            view.service,
            view.start,
            view.end,
            facts,
            traits,
            judge(facts, policy),
            policy,
            scope,
        )
        self.place(seen, span, attributes, ancestors)

    def _other_span(self, view: SpanView, attributes: dict[str, Any]) -> None:
        tracker = self.calls.tracker
        watched = view.span_id in tracker.watched_spans
        tool = (watched or view.failed) and is_tool(view.name, attributes)
        if watched:
            self.publish(tracker.other_span_ended(view.span_id, view.parent_id, view.start if tool else None))
        if tool and view.failed:
            self.calls.runs.blame(view, attributes)

    def _judged_span(self, span: Any, view: SpanView) -> None:
        """Take the record from a span that another processor has judged, as an exporter would."""
        left = sdk.note_on(self.calls.spans.get(view.span_id) or span)
        if self.calls.left_note(left):
            return
        note, settings = left and Note(*left), self.settings
        writes = settings.file is not None and not (note and note.audit == settings.path)
        if writes or settings.on_generation is not None:
            ended = self._judged_elsewhere = self._judged_elsewhere or EndedSpans(settings.policy)
            ended.policy, ended.file = settings.policy, settings.file if writes else None
            ended.write(records := ended.add(view, is_local_root(span), note and note.seen))
            for record in records:
                self.tell(record)

    def _scope_of(self, span_id: int, ancestors: Sequence[Any]) -> scopes.Scope | None:
        # A library may start its span on a thread that has the parent and not the context.
        for span in (self.calls.spans.get(span_id), *ancestors):
            if (found := getattr(span, "_finish_reason_scope", None)) is not None:
                return found  # type: ignore[no-any-return]
        return None


def _facts_on_parent(parent: Any, request: Facts) -> tuple[Facts, Traits] | None:
    """Read a call's facts off its span's open parent, before the next call overwrites them."""
    found = read_span(sdk.view_of(parent, dict(sdk.attributes_of(parent))))
    if found is None or not any(found[0].reasons):
        return None
    found[0].max_tokens = request.max_tokens or found[0].max_tokens
    return found

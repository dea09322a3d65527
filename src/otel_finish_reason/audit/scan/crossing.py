"""Find the traces that may share a call with another trace, and so cannot be joined apart from the rest.

This decides only which spans meet in one tracker. Whether they are one call is for the tracker to say.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from ...calls.offline import SpanSummary
from ...contract.facts import utf8
from .spill import MOST_MARKS, Spill, bucket_of, unpacked
from .summarising import restored

_IDS_AT_ONCE = 100_000
_MOST_TRACES = 200_000

Map = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[Any]]


class Crossing(msgspec.Struct, frozen=True, kw_only=True):
    everything: bool = False
    services: frozenset[str | None] = frozenset()
    """Those with two libraries, and a call that no span encloses. Each library starts a trace of its own for it."""
    traces: frozenset[bytes] = frozenset()
    """Those with a response id that another library has in another trace."""

    def within(self, buckets: range) -> Crossing:
        return msgspec.structs.replace(self, traces=frozenset(id for id in self.traces if bucket_of(id) in buckets))

    def divide(self, spans: list[SpanSummary]) -> tuple[list[SpanSummary], list[SpanSummary]]:
        """Return the spans of the traces that stand alone, and the others. `spans` holds whole traces."""
        if self.everything:
            return [], spans
        traces = set(self.traces)
        if self.services:
            traces.update(span.trace_id for span in spans if span.facts and span.service in self.services)
        # A pending span's verdict is on another span, which may be in another trace.
        pending = {(span.trace_id, span.span_id) for span in spans if span.pending}
        named = {(span.trace_id, span_id) for span in spans if span.record for span_id in span.joined}
        traces.update(trace_id for trace_id, _ in pending ^ named)
        if not traces:
            return spans, []
        alone = [span for span in spans if span.trace_id not in traces]
        return alone, [span for span in spans if span.trace_id in traces]


def find_crossing(spans: Spill, tasks: Iterable[list[bytes]], run: Map, folder: str | None) -> Crossing:
    """`tasks` are the pieces of `spans`, as many at a time as a worker can hold."""
    if len(spans.marks) > MOST_MARKS:
        return Crossing(everything=True)
    sources: defaultdict[str | None, set[str]] = defaultdict(set)
    for service, source, _ in spans.marks:
        sources[service].add(source)
    services = frozenset(service for service, _, is_root in spans.marks if is_root and len(sources[service]) > 1)
    traces: set[bytes] = set()
    if len(set().union(*sources.values())) > 1 and services != sources.keys():
        ids = Spill(folder)
        for some in run(_response_ids, zip(tasks)):
            ids.merge(some)
        for shared in run(_traces_that_share, ((list(ids.pieces(some)),) for some in ids.ranges(_IDS_AT_ONCE))):
            traces |= shared
            if len(traces) > _MOST_TRACES:
                return Crossing(everything=True)
    return Crossing(services=services, traces=frozenset(traces))


def _response_ids(spans: list[bytes]) -> Spill:
    ids = Spill(None)
    for span in restored(spans):
        if span.facts is not None and (response_id := span.facts.response_id):
            ids.add(utf8(response_id), (response_id, span.trace_id, span.scope or span.name))
    return ids


def _traces_that_share(ids: list[bytes]) -> set[bytes]:
    holders: defaultdict[str, list[tuple[bytes, str]]] = defaultdict(list)
    for response_id, trace_id, source in unpacked(ids):
        holders[response_id].append((trace_id, source))
    shared: set[bytes] = set()
    for pairs in holders.values():
        if len(pairs) > 1:
            traces, sources = map(set, zip(*pairs, strict=True))
            if len(traces) > 1 and len(sources) > 1:
                shared |= traces
    return shared

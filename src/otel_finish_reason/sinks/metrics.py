"""Count calls through OpenTelemetry's metrics API, under the names and labels that the Collector's counters have."""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from typing import Any

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation

from ..calls.call import Call
from ..otel.own_spans import OWN_SCOPE
from ..runtime import forks
from ..runtime.worker import Run

MOST_SERIES = 500
"""Past this, new slots are counted under one name. A slot that has a series can always have its few others."""

_OTHER_SLOTS = "(other)"
_MOST_UNSETTLED = 1024
_LONGEST_NAME = 128
_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 1.0)

_CALLS, _RECOVERED = "generation.calls", "generation.recovered.calls"
_TRUNCATED, _VIOLATING = "generation.truncated.calls", "generation.violating.calls"
_COUNTERS = {
    _CALLS: "Model calls, by how they ended.",
    _RECOVERED: "Model calls whose reply was not whole, and was made good by a later call.",
    _TRUNCATED: "Model calls whose reply was cut, where that was neither expected nor made good.",
    _VIOLATING: "Model calls that hide how they ended, by their first violation.",
}
_LABELS = ("service.name", "slot", "reason", "violation")
_COUNTED_HERE = {"judged_by": "processor", "counted_by": "service"}
_Series = tuple[str, tuple[str, ...]]
"""A counter's name, and its values of `_LABELS`. Only one counter has the last."""


class Metrics:
    """The counters are read from a plain dict when they are collected, so a call pays for one addition."""

    def __init__(self, provider: MeterProvider) -> None:
        self.after_fork()
        meter = provider.get_meter(OWN_SCOPE)
        for name, description in _COUNTERS.items():
            meter.create_observable_counter(name, [partial(self._read, name)], "{call}", description)
        self._shares = meter.create_histogram(
            "generation.cap.utilization",
            "1",
            "The share of its token cap that a reply used.",
            explicit_bucket_boundaries_advisory=_SHARES,
        )
        forks.watched.add(self)

    def take(self, call: Call, run: Run) -> None:
        """Count a call."""
        if getattr(self._shares, "_real_instrument", True) is None:
            return  # the API's stand-in has no provider behind it, as in a service that uses no metrics
        seen = call.main
        facts, verdict = seen.facts, seen.verdict
        service = (seen.service or "unknown_service")[:_LONGEST_NAME]
        slot = (facts.slot or seen.policy.slot_of(facts.model))[:_LONGEST_NAME]
        with self._lock:
            if (service, slot) not in self._slots:
                slot = slot if len(self._counts) < MOST_SERIES else _OTHER_SLOTS
                self._slots.add((service, slot))
            labels = (service, slot, verdict.finish_reason)
            self._counts[_CALLS, labels] += 1
            faults: list[_Series] = [(_TRUNCATED, labels)] if verdict.truncated and not verdict.expected else []
            if verdict.violations:
                faults.append((_VIOLATING, (*labels, verdict.violations[0])))
            if verdict.recoverable and seen.recovery is not None:
                self._unsettled.append((seen.recovery, faults, (_RECOVERED, labels)))
                if len(self._unsettled) > _MOST_UNSETTLED:
                    self._count_outcome(*self._unsettled.popleft())
            else:
                for series in faults:
                    self._counts[series] += 1
        # Where the cap did not apply, or was meant to be hit, its share says nothing of the room that is left.
        comparable = verdict.cap_reached is not False and not verdict.expected and seen.policy.token_counts
        if comparable and facts.max_tokens and facts.output_tokens is not None:
            share = facts.output_tokens / (facts.max_tokens * (verdict.choices or 1))
            run(partial(self._shares.record, share, {"service.name": service, "slot": slot}))

    def after_fork(self) -> None:
        """Start from nothing, since the parent reports its own calls."""
        self._lock = threading.RLock()  # a finalizer may end a span while its thread has this
        self._slots: set[tuple[str, str]] = set()
        self._counts: Counter[_Series] = Counter()
        self._unsettled: deque[tuple[Any, list[_Series], _Series]] = deque()
        """For each recoverable call: its `Recovery`, and where it counts if it is given up and if it is made good."""

    def _count_outcome(self, recovery: Any, faults: list[_Series], recovered: _Series) -> None:
        self._counts.update([recovered] if recovery.is_recovered else faults)

    def _read(self, counter: str, _options: CallbackOptions) -> Iterator[Observation]:
        with self._lock:
            for _ in range(len(self._unsettled)):
                # A counter cannot go down, so a call whose recovery is under way waits.
                if (call := self._unsettled.popleft())[0].is_under_way:
                    self._unsettled.append(call)
                else:
                    self._count_outcome(*call)
        for (name, labels), calls in dict.copy(self._counts).items():
            if name == counter:
                yield Observation(calls, dict(zip(_LABELS, labels, strict=False)) | _COUNTED_HERE)


_made: list[tuple[MeterProvider, Metrics]] = []  # a vendor's provider may be unhashable


def metrics_on(provider: MeterProvider | None) -> Metrics:
    """Return the one `Metrics` of a provider, by default the global one. A meter ignores a second of one name."""
    global_provider = metrics.get_meter_provider()
    provider = provider or global_provider
    for known, made in _made:
        # Instruments that were made on the API's stand-in have moved to the provider that was set since.
        if known is provider or (provider is global_provider and _is_stand_in(known)):
            return made
    _made.append((provider, made := Metrics(provider)))
    return made


def _is_stand_in(provider: MeterProvider) -> bool:
    return type(provider).__module__.startswith("opentelemetry.metrics") and "Proxy" in type(provider).__name__

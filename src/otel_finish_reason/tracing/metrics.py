"""Count calls through OpenTelemetry's metrics API, under the names and labels that the Collector's counters have."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation

from ..calls import call
from . import forks
from .own_spans import OWN_SCOPE

MOST_SERIES = 500
"""Past this, new slots are counted under one name."""

_OTHER_SLOTS = "(other)"
_LONGEST_NAME = 128
_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 1.0)


class _Kind(NamedTuple):
    service: str | None
    slot: str
    reason: str
    cut: bool
    violation: str | None


class _Series:
    __slots__ = ("calls", "slot_attributes")

    def __init__(self, kind: _Kind) -> None:
        self.calls = 0
        self.slot_attributes = {
            "service.name": (kind.service or "unknown_service")[:_LONGEST_NAME],
            "slot": kind.slot[:_LONGEST_NAME],
        }


class Metrics:
    """The counters are read from a plain dict when they are collected, so a call pays for one addition."""

    def __init__(self, provider: MeterProvider) -> None:
        self._series: dict[tuple[object, ...], _Series] = {}
        meter = provider.get_meter(OWN_SCOPE)
        meter.create_observable_counter(
            "generation.calls", [self._reader(lambda kind: {})], "{call}", "Model calls, by how they ended."
        )
        meter.create_observable_counter(
            "generation.truncated.calls",
            [self._reader(lambda kind: {} if kind.cut else None)],
            "{call}",
            "Model calls whose reply was cut, where that was not expected.",
        )
        meter.create_observable_counter(
            "generation.violating.calls",
            [self._reader(lambda kind: {"violation": kind.violation} if kind.violation else None)],
            "{call}",
            "Model calls that hide how they ended, by their first violation.",
        )
        self._shares = meter.create_histogram(
            "generation.cap.utilization",
            "1",
            "The share of its token cap that a reply used.",
            explicit_bucket_boundaries_advisory=_SHARES,
        )
        forks.watched.add(self)

    def is_collected(self) -> bool:
        """False while the API's stand-in has no provider behind it, as in a service that uses no metrics."""
        return getattr(self._shares, "_real_instrument", True) is not None

    def count(self, seen: call.Observation) -> None:
        facts, verdict = seen.facts, seen.verdict
        kind = (
            seen.service,
            facts.slot or seen.policy.slot_of(facts.model),
            verdict.finish_reason,
            verdict.truncated and not verdict.expected,
            verdict.violations[0] if verdict.violations else None,
        )
        series = self._series.get(kind) or self._new_series(_Kind(*kind))
        series.calls += 1
        # Where the cap did not apply, or was meant to be hit, its share says nothing of the room that is left.
        comparable = verdict.cap_reached is not False and not verdict.expected and seen.policy.token_counts
        if comparable and facts.max_tokens and facts.output_tokens is not None:
            share = facts.output_tokens / (facts.max_tokens * (verdict.choices or 1))
            self._shares.record(share, series.slot_attributes)

    def after_fork(self) -> None:
        self._series.clear()  # the parent reports its own calls

    def _new_series(self, kind: _Kind) -> _Series:
        if len(self._series) >= MOST_SERIES:
            kind = kind._replace(slot=_OTHER_SLOTS)
        return self._series.setdefault(kind, _Series(kind))

    def _reader(
        self, further_labels: Callable[[_Kind], dict[str, str] | None]
    ) -> Callable[[CallbackOptions], Iterator[Observation]]:
        """Return a counter's callback. `further_labels` gives None for the calls that it leaves out."""

        def read(_: CallbackOptions) -> Iterator[Observation]:
            totals: dict[tuple[tuple[str, str], ...], int] = {}
            for key, series in list(self._series.items()):
                kind = _Kind._make(key)
                if (further := further_labels(kind)) is not None:
                    common = {"reason": kind.reason, "judged_by": "processor", "counted_by": "service"}
                    labels = tuple((series.slot_attributes | common | further).items())
                    totals[labels] = totals.get(labels, 0) + series.calls
            return (Observation(total, dict(labels)) for labels, total in totals.items())

        return read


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

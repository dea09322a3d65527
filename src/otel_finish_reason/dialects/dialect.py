"""What is known of one library: how its spans are told, how they are read, and how they stand to a call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import msgspec

from ..contract.facts import Facts
from .view import SpanView


class Traits(msgspec.Struct, frozen=True, array_like=True, kw_only=True, gc=False):
    """How one source's observation stands to its call. Matching allows for these, and for nothing else."""

    part: Literal["whole", "request", "reply"] = "whole"
    """A `request` span ends before the stream is read, and a later span tells the ending. That may be a `reply`."""
    facts_on_parent: bool = False
    """The library has written the reply's facts on the parent span."""
    rewrites_id: bool = False
    rewrites_model: bool = False
    rewrites_counts: bool = False
    invents_stop: bool = False
    """A natural ending may stand for any other."""
    starts_late: bool = False
    """The span may start just after the reply has been read."""
    ends_early: bool = False
    """The span's end time may be from before the request was sent."""
    stated: bool = False
    """A user gave these facts by hand, so none of them may be dropped."""


ORDINARY = Traits()


class KindKey(NamedTuple):
    """An attribute that names a span's kind."""

    key: str
    generation: str | None = None
    """A pattern for the whole of each value that means a generation. The Collector reads it too, so it is RE2."""
    tool: str | None = None
    other_values: Literal["overrule", "count", "ignore"] = "count"
    """Any other value overrules every other key, or counts against weak evidence alone, or means nothing."""
    weak: bool = False
    """Agents' spans repeat it, so it holds only where no other key counts against it."""


class Keys(NamedTuple):
    """The attributes that hold each fact, the preferred one first."""

    cap: tuple[str, ...] = ()
    output: tuple[str, ...] = ()
    prompt: tuple[str, ...] = ()
    total: tuple[str, ...] = ()
    reasoning: tuple[str, ...] = ()
    cache_read: tuple[str, ...] = ()
    cache_write: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    model: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()


class Dialect(msgspec.Struct, frozen=True, eq=False, kw_only=True):
    """How one library's spans are recognised and read.

    The Collector's generator takes the plain values from here. It cannot run `read` or `repair`, so it has a
    counterpart of each in `collector-config/generate/`.
    """

    name: str
    scopes: tuple[str, ...] = ()
    """The names of its instrumentation scopes begin with one of these. The longest match in the registry holds."""
    signs: tuple[tuple[str, str | None], ...] = ()
    """Attributes that tell it where a file names no scopes, each with its value, or None for any."""
    marks: tuple[str, ...] = ()
    """Attributes that tell it under any scope, since it also writes on other people's spans."""

    kind_keys: tuple[KindKey, ...] = ()
    span_names: tuple[str, ...] = ()
    """The names of its generations that have no kind key."""
    ignored_names: tuple[str, ...] = ()
    """A span whose name ends in one of these is no generation, whatever its kind keys say."""
    ignored_values: Mapping[str, object] = {}
    """The same for a span with one of these attributes."""

    keys: Keys = Keys()
    events: tuple[str, ...] = ()
    """The names of the events that it reads begin with one of these."""
    read: Callable[[SpanView], Facts] | None = None
    """Reads the spans that its kind keys or span names pick out. None: they follow OpenTelemetry's conventions."""
    repair: Callable[[SpanView, Facts], None] | None = None
    """Corrects what was read, by the conventions, from one of its spans."""
    traits: Callable[[SpanView, Facts], Traits] | None = None
    omits_reason: Callable[[SpanView], bool] | None = None
    """Tells whether a span would have no reason even if its reply had ended."""

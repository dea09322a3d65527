"""The run id and slot that a user sets, carried in the OpenTelemetry context."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

from opentelemetry import context

from ..contract.facts import label

_KEY = context.create_key("finish_reason.scope")

in_use = False
"""Until the first `scope()`, the processor does not look for one."""


class Scope(NamedTuple):
    run_id: str | None = None
    slot: str | None = None


@contextmanager
def scope(*, run_id: object = None, slot: object = None) -> Iterator[None]:
    """Name the run and the slot of every model call that starts inside the block.

    Scopes nest, and an inner one keeps what it does not set. A scope goes wherever the OpenTelemetry context
    goes in this process: into asyncio tasks, and into threads that are handed the context.
    """
    global in_use
    in_use = True
    outer = current_scope() or Scope()
    inner = Scope(_name(run_id) or outer.run_id, _name(slot) or outer.slot)
    token = context.attach(context.set_value(_KEY, inner))
    try:
        yield
    finally:
        context.detach(token)


def current_scope(given: context.Context | None = None) -> Scope | None:
    """Return the scope in the given context, else the one in the current context."""
    return cast("Scope | None", (given and given.get(_KEY)) or context.get_current().get(_KEY))


def _name(value: object) -> str | None:
    return None if value is None else label(str(value))

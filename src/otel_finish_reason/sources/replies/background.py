"""Calls that run in the background: each is recorded once, when its finished reply is first seen."""

from __future__ import annotations

from collections import OrderedDict

from ...contract.facts import Facts
from ...providers.openai_responses import UNFINISHED

REMEMBERED = 20_000
"""How many calls are remembered, of those that are running and again of those that were recorded."""

# Each change to these is one atomic step, so threads need no lock, and neither does a fork.
running: OrderedDict[str, Facts] = OrderedDict()
_recorded: OrderedDict[str, Facts] = OrderedDict()


def is_due(facts: Facts, is_fetch: bool) -> bool:
    """Take one sight of a background call. If it gives the record, complete it from the request that began it."""
    if (response_id := facts.response_id) is None:
        return False
    if not is_fetch:  # a new call, even if a careless server has used its id before
        _recorded.pop(response_id, None)
    # Only what the request said is kept: no text.
    request = Facts(
        max_tokens=facts.max_tokens,
        model=facts.model,
        run_id=facts.run_id,
        slot=facts.slot,
        labels=facts.labels,
        expects_cut=facts.expects_cut,
    )
    if not any(reason and reason not in UNFINISHED for reason in facts.reasons):
        if response_id not in _recorded:
            _remember(running, response_id, request)
        return False
    if _remember(_recorded, response_id, request) is not request:
        return False
    if began := running.pop(response_id, None):
        facts.max_tokens, facts.model = began.max_tokens or facts.max_tokens, began.model or facts.model
        facts.run_id, facts.slot = began.run_id or facts.run_id, began.slot or facts.slot
        facts.labels, facts.expects_cut = began.labels or facts.labels, began.expects_cut or facts.expects_cut
    return True


def _remember(calls: OrderedDict[str, Facts], response_id: str, request: Facts) -> Facts:
    """Return the first request that was remembered for this id."""
    first = calls.setdefault(response_id, request)
    if len(calls) > REMEMBERED:
        calls.popitem(last=False)
    return first

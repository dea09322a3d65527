"""Observations for a `Tracker`, with no OpenTelemetry behind them."""

from itertools import count

from otel_finish_reason.calls.call import IN_FLIGHT, Call, Observation
from otel_finish_reason.contract.derive import judge
from otel_finish_reason.contract.facts import Facts
from otel_finish_reason.contract.policy import Policy
from otel_finish_reason.dialects import ORDINARY

POLICY = Policy()
SECOND = 10**9
span_ids = count(1000)


def facts_of(reason, output=None, cap=64, id=None, **more):
    return Facts(reasons=[reason] if reason else [], max_tokens=cap, output_tokens=output, response_id=id, **more)


def observed(reason, *, kind="span", library="library", span_id=None, parent=0, times=(0, 1), traits=ORDINARY, **facts):
    """Return an observation. `times` are its start and end in seconds, and further keywords are its facts."""
    facts = facts_of(reason, **facts)
    return Observation(
        kind=kind,
        trace_id=1,
        span_id=span_id or next(span_ids),
        parent_id=parent,
        name="chat",
        library=library,
        service=None,
        start=times[0] * SECOND,
        end=times[1] * SECOND,
        facts=facts,
        traits=traits,
        verdict=judge(facts, POLICY),
        policy=POLICY,
    )


def send_request(tracker, **where):
    call = Call(observed(None, kind="reply", library="wire", **where), IN_FLIGHT)
    assert tracker.request_started(call) == []
    return call


def end_reply(tracker, call, reason, wait=None, **facts):
    call.main.facts = facts_of(reason, **facts)
    call.main.verdict = judge(call.main.facts, POLICY)
    return tracker.reply_ended(call, wait)


def endings(due):
    return [(call.main.kind, call.main.verdict.finish_reason) for call in due]

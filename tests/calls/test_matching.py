"""What links two observations as one call, and what keeps them apart."""

import pytest

from otel_finish_reason.calls.tracker import Tracker
from otel_finish_reason.dialects import Traits
from support.observations import end_reply, observed, send_request

PARENT, TOOL = 7, 8


def calls_among(*observations):
    tracker = Tracker()
    return sum(len(tracker.span_ended(each)[1]) for each in observations)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"parent": PARENT}, {"span_id": PARENT}),
        ({"span_id": PARENT}, {"parent": PARENT}),
        ({"id": "r1"}, {"id": "r1", "library": "other", "times": (2, 3)}),
        ({"output": 12}, {"output": 12, "library": "other"}),
    ],
    ids=["encloses", "is inside", "has its id", "overlaps and agrees"],
)
def test_each_link_makes_one_call(one, other):
    assert calls_among(observed("stop", **one), observed("stop", **other)) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"output": 12}, {"output": 12}),
        ({"output": 12}, {"output": 12, "library": "other", "times": (2, 3)}),
        ({"id": "r1"}, {"id": "r1", "library": "other", "times": (60, 61)}),
        ({"output": 12, "slot": "coder"}, {"output": 12, "slot": "planner", "library": "other"}),
    ],
    ids=["one library", "one after the other", "a repeated id", "two slots"],
)
def test_likeness_alone_does_not(one, other):
    assert calls_among(observed("stop", **one), observed("stop", **other)) == 2


@pytest.mark.parametrize("fact", [{"id": "r2"}, {"cap": 128}, {"model": "other"}, {"output": 13}])
def test_a_differing_fact_parts_even_nested_spans(fact):
    facts = {"id": "r1" if "id" in fact else None, "model": "m", "output": 12}
    assert calls_among(observed("stop", parent=PARENT, **facts), observed("stop", span_id=PARENT, **facts | fact)) == 2


def test_unless_the_library_is_known_to_rewrite_it():
    outer = observed("stop", span_id=PARENT, output=13, traits=Traits(rewrites_counts=True))
    assert calls_among(observed("stop", parent=PARENT, output=12), outer) == 1


def test_a_span_that_ends_before_its_stream_is_read_still_overlaps_what_comes_later():
    early = observed("stop", output=12, traits=Traits(ends_early=True))
    assert calls_among(early, observed("stop", output=12, library="other", times=(2, 3))) == 1


def test_an_overlap_is_found_behind_calls_that_were_recorded_later_but_ended_earlier():
    long, short = observed("stop", output=12, times=(0, 9)), observed("stop", output=5, times=(0, 1))
    assert calls_among(long, short, observed("stop", output=12, library="other", times=(5, 9))) == 2


def test_a_cut_is_never_joined_to_a_record_that_shows_none():
    assert calls_among(observed("stop", id="r1", parent=PARENT), observed("length", id="r1", span_id=PARENT)) == 2


def test_a_wrapper_that_sums_the_calls_beneath_it_is_no_further_call():
    inner = [observed("stop", parent=PARENT, output=output) for output in (10, 20)]
    assert calls_among(*inner, observed("stop", span_id=PARENT, output=30)) == 2


@pytest.mark.parametrize(("tool_start", "is_new"), [(None, False), (5, True)])
def test_a_tool_between_two_spans_makes_them_two_calls(tool_start, is_new):
    tracker = Tracker()
    end_reply(tracker, send_request(tracker, parent=TOOL), "stop")
    tracker.other_span_ended(TOOL, PARENT, tool_start)
    assert bool(tracker.span_ended(observed("stop", span_id=PARENT))[1]) is is_new

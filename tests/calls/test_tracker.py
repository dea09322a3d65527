"""Each state of a call, and each way from one to another."""

import random
import threading
from collections import Counter

import pytest

from otel_finish_reason.calls import tracker as tracker_module
from otel_finish_reason.calls.call import DROPPED, IN_FLIGHT, RECORDED, WAITING, Wait
from otel_finish_reason.calls.index import FEWEST_REMEMBERED
from otel_finish_reason.calls.tracker import Tracker
from support.observations import end_reply, endings, observed, send_request

PARENT = 7


@pytest.fixture
def tracker():
    return Tracker()


def test_a_span_that_tells_its_ending_is_due_at_once_even_if_it_could_wait(tracker):
    for wait in (None, Wait(PARENT, deadline=5)):
        call, due = tracker.span_ended(observed("length"), wait)
        assert due == [call] and call.state is RECORDED and not tracker.has_unfinished_work


def test_a_silent_span_waits_until_its_deadline(tracker):
    call, due = tracker.span_ended(observed(None), Wait(0, deadline=5))
    assert (due, call.state, tracker.has_unfinished_work) == ([], WAITING, True)
    assert tracker.expire(4.9) == [] and tracker.expire(5) == [call] and tracker.expire() == []
    assert not tracker.has_unfinished_work


def test_a_wait_ends_with_the_span_that_it_names(tracker):
    call, _ = tracker.span_ended(observed(None, parent=PARENT), Wait(PARENT, deadline=5))
    assert PARENT in tracker.watched_spans
    assert tracker.other_span_ended(PARENT, 0) == [call] and PARENT not in tracker.watched_spans


def test_a_later_span_takes_over_a_waiting_call_and_is_completed_from_it(tracker):
    first, _ = tracker.span_ended(observed(None, parent=PARENT), Wait(PARENT, deadline=5))
    call, due = tracker.span_ended(observed("stop", output=64, cap=None, span_id=PARENT, library="framework"))
    assert call is first and due == [call]
    assert (call.main.span_id, call.main.facts.max_tokens, call.main.verdict.truncated) == (PARENT, 64, True)


def test_a_later_span_never_talks_a_waiting_cut_away(tracker):
    tracker.span_ended(observed("length", id="r1", parent=PARENT), Wait(PARENT, deadline=5, only_if_silent=False))
    _, due = tracker.span_ended(observed("stop", id="r1", span_id=PARENT, library="framework"))
    assert endings(due) == [("span", "length")]


def test_the_oldest_wait_ends_when_too_many_calls_wait(tracker, monkeypatch):
    monkeypatch.setattr(tracker_module, "MOST_WAITING", 2)
    placed = [tracker.span_ended(observed(None), Wait(0, deadline=5)) for _ in range(3)]
    assert [due for _, due in placed] == [[], [], [placed[0][0]]]


def test_a_reply_is_due_when_it_ends(tracker):
    call = send_request(tracker)
    assert call.state is IN_FLIGHT and tracker.expire() == []
    assert end_reply(tracker, call, "length") == [call] and call.state is RECORDED


def test_a_span_that_joined_a_reply_in_flight_stays_if_the_reply_agrees(tracker):
    call = send_request(tracker, parent=PARENT)
    assert tracker.span_ended(observed("length", output=64, span_id=PARENT), Wait(0, deadline=5)) == (call, [])
    assert endings(end_reply(tracker, call, "length", output=64)) == [("reply", "length")]
    assert not tracker.has_unfinished_work


def test_it_gets_a_record_of_its_own_if_the_reply_disagrees(tracker):
    call = send_request(tracker, parent=PARENT)
    tracker.span_ended(observed("length", output=64, span_id=PARENT), Wait(0, deadline=5))
    assert endings(end_reply(tracker, call, "stop", output=12)) == [("reply", "stop"), ("span", "length")]


def test_or_if_the_reply_is_never_read(tracker):
    call = send_request(tracker, parent=PARENT)
    tracker.span_ended(observed("length", span_id=PARENT), Wait(0, deadline=5))
    assert endings(tracker.expire(5)) == [("span", "length")] and call.state is IN_FLIGHT


def test_or_if_the_request_was_no_model_call(tracker):
    call = send_request(tracker, parent=PARENT)
    tracker.span_ended(observed("stop", span_id=PARENT))
    assert endings(tracker.request_dropped(call)) == [("span", "stop")] and call.state is DROPPED


def test_a_block_outranks_a_reply_that_waits_for_it(tracker):
    call = send_request(tracker, parent=PARENT)
    assert end_reply(tracker, call, "stop", Wait(PARENT, deadline=5, only_if_silent=False)) == []
    _, due = tracker.span_ended(observed(None, kind="block", output=64, span_id=PARENT, library="block"))
    assert endings(due) == [("block", "stop")] and call.main.verdict.truncated


def test_a_call_can_be_withdrawn_only_while_it_waits(tracker):
    waiting, _ = tracker.span_ended(observed(None), Wait(0, deadline=5))
    recorded, _ = tracker.span_ended(observed("stop"))
    assert tracker.withdraw([waiting.main.span_id]) and tracker.expire() == []
    assert not tracker.withdraw([recorded.main.span_id])


def test_a_forked_child_leaves_the_open_calls_to_its_parent(tracker):
    tracker.span_ended(observed(None), Wait(0, deadline=5))
    tracker.after_fork()
    assert not tracker.has_unfinished_work and tracker.expire() == []


@pytest.mark.parametrize(("later_calls", "is_remembered"), [(FEWEST_REMEMBERED - 1, True), (5000, False)])
def test_only_so_many_recorded_calls_are_remembered(tracker, later_calls, is_remembered):
    end_reply(tracker, first := send_request(tracker), "length", id="first")
    for number in range(later_calls):
        end_reply(tracker, send_request(tracker), "stop", id=str(number))
    call, due = tracker.span_ended(observed("length", id="first"))
    assert (call is first, due) == (is_remembered, [] if is_remembered else [call])


def test_on_many_threads_each_call_is_due_exactly_once(tracker):
    def work(seed):
        chance = random.Random(seed)
        for number in range(200):
            name, parent = f"{seed}-{number}", 10**6 * (seed + 1) + number
            call = send_request(tracker, parent=parent)
            steps = [
                lambda call=call, name=name: end_reply(tracker, call, "length", id=name),
                lambda name=name, parent=parent: tracker.span_ended(
                    observed("length", id=name, span_id=parent), Wait(0, deadline=5)
                )[1],
            ]
            for step in chance.sample(steps, 2):
                due.extend(step())

    due = []
    threads = [threading.Thread(target=work, args=[seed]) for seed in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    counts = Counter(call.main.facts.response_id for call in due + tracker.expire())
    assert len(counts) == 1600 and set(counts.values()) == {1}

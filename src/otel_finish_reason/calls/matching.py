"""Find the call that an observation belongs to. In doubt there is none, so that it gets a record of its own."""

from __future__ import annotations

from collections.abc import Callable

from .call import DROPPED, IN_FLIGHT, LONGEST_STREAM, SLACK, Call, Observation
from .evidence import agreeing_facts, can_join, only_one_failed, same_id, same_output, states_cut, surroundings_differ
from .index import Index


def encloses_the_call(index: Index, seen: Observation) -> Call | None:
    """The call was made under this span, with no tool between them."""
    calls = index.beneath.get(seen.span_id, ())
    fitting = [call for call in calls if can_join(call, seen, nested=True) and not _is_beneath_by_mistake(call, seen)]
    if len(fitting) < 2:
        return fitting[0] if fitting else None
    return max(
        reversed(fitting), key=lambda call: (same_id(call.main, seen), states_cut(call.main) == states_cut(seen))
    )


def has_its_response_id(index: Index, seen: Observation) -> Call | None:
    call = index.by_response_id.get(seen.facts.response_id)
    if call is None or not can_join(call, seen):
        return None
    # A cache or a stub server repeats an id. So does a later call, or the same library's second span of one name.
    repeated = any((each.library, each.name) == (seen.library, seen.name) for each in call.observations)
    in_time = seen.traits.part == "reply" or seen.start <= _end_of(call) + SLACK
    return call if in_time and not repeated else None


def is_inside_the_call(index: Index, seen: Observation) -> Call | None:
    """This span's parent, which has ended first, is a span of the call."""
    call = index.by_span_id.get(seen.parent_id)
    if call is None or seen.start > _end_of(call) or not can_join(call, seen, nested=True):
        return None
    siblings = (each for each in call.observations if each.parent_id == seen.parent_id)
    return None if any((each.library, each.name) == (seen.library, seen.name) for each in siblings) else call


def sums_the_calls_beneath(index: Index, seen: Observation) -> Call | None:
    """This span is a wrapper that has added up several calls, as an SDK's own tool loop does."""
    calls = [call for call in dict.fromkeys(index.beneath.get(seen.span_id, ())) if call.state is not DROPPED]
    if len(calls) < 2 or seen.traits.stated or any(call.state is IN_FLIGHT for call in calls):
        return None
    if seen.facts.output_tokens != sum(call.main.facts.output_tokens or 0 for call in calls):
        return None
    if seen.verdict.finish_reason == "length":
        calls = [call for call in calls if call.main.verdict.truncated]
    return calls[-1] if calls else None


def continues_a_request(index: Index, seen: Observation) -> Call | None:
    """This span has a stream's reply, and an earlier one from the same library had its request."""
    if seen.traits.part != "reply":
        return None

    def awaits_it(call: Call) -> bool:
        requested = any(each.traits.part == "request" and each.library == seen.library for each in call.observations)
        return requested and call.main.start <= seen.end and _is_plausible(call, seen)

    return _best_candidate(index, seen, awaits_it)


def overlaps_and_agrees(index: Index, seen: Observation) -> Call | None:
    """Another source saw a call like this one at the same time."""
    first, last = _interval(seen)

    def fits(call: Call) -> bool:
        overlaps = first <= _end_of(call) and any(_interval(each)[0] <= last for each in call.observations)
        return overlaps and _is_plausible(call, seen) and _agrees_enough(call, seen)

    return _best_candidate(index, seen, fits)


SURE_TESTS = (encloses_the_call, has_its_response_id, is_inside_the_call, sums_the_calls_beneath)
GUESSES = (continues_a_request, overlaps_and_agrees)


def find_call(index: Index, seen: Observation) -> Call | None:
    """Run the tests in order, and note on `seen` whether the call that they find is a guess."""
    for test in (*SURE_TESTS, *GUESSES):
        if (call := test(index, seen)) is not None:
            seen.guessed = test in GUESSES
            return call
    return None


def _is_beneath_by_mistake(call: Call, seen: Observation) -> bool:
    """A span under `seen` was guessed to be a call that the source of `seen` has already described elsewhere."""
    if not any(each.guessed for each in call.observations):
        return False
    # A guess that gives the record cannot be taken out again, so it counts as sure.
    fixed = (each for each in call.observations if each is call.main or not each.guessed)
    return any(each.source == seen.source and each.parent_id != seen.span_id for each in fixed)


def _best_candidate(index: Index, seen: Observation, fits: Callable[[Call], bool]) -> Call | None:
    def likeness(call: Call) -> tuple[bool, bool, int, int]:
        known = call.main
        same_ending = call.state is IN_FLIGHT or known.verdict.finish_reason == seen.verdict.finish_reason
        distance = abs(seen.start - known.start) + (0 if call.state is IN_FLIGHT else abs(seen.end - known.end))
        unclaimed = all(each.source != seen.source for each in call.others)
        return known.trace_id == seen.trace_id, unclaimed, agreeing_facts(known, seen) + same_ending, -distance

    candidates = index.candidates_for(seen.source)
    refused: set[Call] = set()
    for group in candidates.near(seen) if candidates else ():
        untried = [call for call in dict.fromkeys(group) if call not in refused]
        if fitting := list(filter(fits, untried)):
            return max(fitting, key=likeness)
        refused.update(untried)
    return None


def _is_plausible(call: Call, seen: Observation) -> bool:
    """Apply the conditions that only a guess needs, and then those that every test does."""
    known = call.main
    if seen.start < call.not_before or surroundings_differ(known, seen) or _blocks_differ(call, seen):
        return False
    if not _shares_trace(call, seen) and _is_enclosed(call) and seen.parent_id:
        return False
    return can_join(call, seen) and not only_one_failed(known, seen)


def _blocks_differ(call: Call, seen: Observation) -> bool:
    """A block gives the record of the call inside it, so a wrong guess across its edge could never be undone.

    A span outside every block may still be guessed into one, since libraries lose the context.
    """
    blocks = {each.block_id for each in call.observations}
    if seen.kind == "block":
        return not blocks <= {0, seen.block_id}
    return bool(seen.block_id) and seen.block_id not in blocks


def _agrees_enough(call: Call, seen: Observation) -> bool:
    """Overlap in time proves little, so it needs the more agreement the more a mistake would cost."""
    known, cut = call.main, states_cut(seen)
    if same_id(known, seen) or same_output(known, seen):
        return True
    if "block" in (known.kind, seen.kind):
        return False  # what belongs to a block is normally inside it
    if cut and not _shares_trace(call, seen) and _is_enclosed(call):
        return False
    # A span that has lost its facts is, beside a reply, far more often that reply's than a call that we cannot see.
    return (known.kind == "reply" and not cut) or agreeing_facts(known, seen) > 0


def _shares_trace(call: Call, seen: Observation) -> bool:
    return any(each.trace_id == seen.trace_id for each in call.observations)


def _is_enclosed(call: Call) -> bool:
    """With no span of the application's around a call, each library starts a trace of its own for it."""
    return all(each.parent_id for each in call.observations)


def _interval(seen: Observation) -> tuple[int, int]:
    """Return the times between which the call ran, allowing for what its library does to them."""
    traits = seen.traits
    return seen.start - SLACK * traits.starts_late, seen.end + LONGEST_STREAM * traits.ends_early


def _end_of(call: Call) -> float:
    return float("inf") if call.state is IN_FLIGHT else max(_interval(each)[1] for each in call.observations)

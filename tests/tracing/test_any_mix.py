"""Random overlapping mixes of every way that a call can be seen."""

import random
from collections import Counter
from uuid import uuid4

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from otel_finish_reason import JsonlSpanExporter
from support import mixes
from support.rig import Buffering, Copying, pick, read_records

MIXES = 250
DRIVERS = [mixes.shuffled, mixes.on_threads, mixes.on_asyncio]


def lookalikes(chance, ways=mixes.WAYS):
    """Return two to six calls whose facts come from very small pools."""
    calls = []
    for number in range(chance.randint(2, 6)):
        reason = chance.choice(("stop", "length"))
        calls.append(
            mixes.Call(
                name=f"call{number}",
                way=chance.choice(ways),
                libraries=chance.sample("abcd", 3),
                reason=reason,
                cap=64,
                output=chance.choice((None, 64 if reason == "length" else chance.choice((12, 64)))),
                id=chance.choice((None, uuid4().hex)),
                model="gpt-4o-mini",
                parent=chance.choice(("none", "shared", "own")),
            )
        )
    return calls


def told_apart(chance, ways=mixes.WAYS):
    """The same, but for one fact that differs between all of them."""
    fact = chance.choice(("cap", "output", "id", "model", "ending"))
    # A block is given no model, and `report` no id.
    unable = {"model": {"report", "observe"}, "id": {"report"}}.get(fact, set())
    calls = lookalikes(chance, [way for way in ways if unable.isdisjoint(way)])
    if fact == "ending":
        calls = calls[:3]
    for number, call in enumerate(calls):
        if fact == "cap":
            call.cap, call.output = 100 + number, call.output and (100 + number if call.is_cut else 12)
        elif fact == "output":
            call.output = 30 + number
        elif fact == "id":
            call.id = uuid4().hex
        elif fact == "model":
            call.model = f"model-{number}"
        else:
            call.reason, call.output = ("stop", "length", "content_filter")[number], call.output and 12
    return calls


def alike(one, other):
    pairs = ((one.id, other.id), (one.output, other.output))
    has_id = {"report"}.isdisjoint(one.way + other.way)
    return all(None in pair or pair[0] == pair[1] for pair in pairs[not has_id :])


def play(rig, calls, driver, chance):
    rig.path.write_bytes(b"")
    rig.memory.clear()
    shared = rig.start(name="request", library="app", parent=False)
    driver([mixes.steps(call, rig, shared) for call in calls], chance)
    shared.end()
    rig.processor.force_flush()
    return rig.records


def found_in(records):
    keys = ("finish_reason", "max_tokens", "output_tokens", "truncated")
    return Counter((record["labels"]["call"], *pick(record, *keys)) for record in records)


def expected_of(calls):
    return Counter((call.name, call.reason, call.cap, call.output, call.is_cut) for call in calls)


@pytest.mark.parametrize("driver", DRIVERS)
def test_calls_that_can_be_told_apart_give_exactly_their_own_records(wire, tmp_path, driver):
    exported = tmp_path / "exported.jsonl"
    wire.provider.add_span_processor(SimpleSpanProcessor(JsonlSpanExporter(exported)))
    for seed in range(MIXES):
        exported.write_bytes(b"")
        calls = told_apart(chance := random.Random(seed))
        records = play(wire, calls, driver, chance)
        assert found_in(records) == expected_of(calls), (seed, calls)
        assert sorted(read_records(exported), key=str) == sorted(records, key=str), (seed, calls)


def test_a_vendor_that_hands_us_copies_of_its_spans_changes_no_record(make_rig):
    rig = make_rig(capture=True, provider=TracerProvider(active_span_processor=Copying(), shutdown_on_exit=False))
    for seed in range(MIXES):
        calls = told_apart(chance := random.Random(seed))
        assert found_in(play(rig, calls, mixes.shuffled, chance)) == expected_of(calls), (seed, calls)


def test_copies_that_come_after_their_spans_are_gone_give_the_same_endings(make_rig):
    buffer = Buffering()
    rig = make_rig(provider=TracerProvider(active_span_processor=buffer, shutdown_on_exit=False))
    by_spans_alone = [way for way in mixes.WAYS if set(way) <= {"span", "sibling"}]
    for seed in range(MIXES):
        calls = told_apart(chance := random.Random(seed), by_spans_alone)
        play(rig, calls, mixes.shuffled, chance)
        buffer.release()
        rig.processor.force_flush()
        endings = Counter(pick(record, "finish_reason", "max_tokens", "output_tokens") for record in rig.records)
        assert endings == Counter((call.reason, call.cap, call.output) for call in calls), (seed, calls)


@pytest.mark.parametrize("driver", DRIVERS)
def test_no_cut_is_lost_among_lookalikes(wire, driver):
    for seed in range(MIXES):
        calls = lookalikes(chance := random.Random(seed))
        cuts = [call for call in calls if call.is_cut]
        records = [record for record in play(wire, calls, driver, chance) if record["truncated"]]
        recorded = [call for call in calls if any(record["labels"]["call"] == call.name for record in records)]
        # Two sources that saw the same facts at the same time are, to anyone, two views of one call.
        assert all(any(alike(call, other) for other in recorded) for call in cuts), (seed, calls)
        seen_by_each = Counter(source for call in cuts for source in call.sources)
        assert len(records) >= max(seen_by_each.values(), default=0), (seed, calls)


def layers(way, libraries, parent="shared", output=64):
    return {"way": way, "libraries": list(libraries), "parent": parent, "output": output}


@pytest.mark.parametrize(
    "mix",
    [
        [layers(("span", "wire"), "ab", output=None), layers(("observe", "span"), "ba")],
        [layers(("observe", "wire"), "ab"), layers(("report",), "a", parent="none")],
        [layers(("span", "wire"), "ab", output=None), layers(("span", "span"), "ba")],
        [layers(("span", "span"), "ab"), layers(("span",), "a"), layers(("observe", "span"), "dc")],
    ],
    ids=["a span in a block", "a block beside a block", "a wrapper of a guess", "a guess that gives the record"],
)
def test_a_wrong_guess_never_makes_two_cuts_that_one_source_saw_into_one(wire, mix):
    facts = {"reason": "length", "cap": 64, "id": None, "model": "gpt-4o-mini"}
    calls = [mixes.Call(name=f"call{number}", **facts, **seen) for number, seen in enumerate(mix)]
    for seed in range(400):
        assert len(play(wire, calls, mixes.shuffled, random.Random(seed))) >= 2, seed


def test_a_call_that_a_span_has_left_is_no_longer_summed_by_its_wrapper(wire):
    def call(name, reason, **seen):
        return mixes.Call(name=name, reason=reason, cap=64, id=None, model="gpt-4o-mini", **seen)

    calls = [
        call("whole", "stop", **layers(("wire",), "a", output=None)),
        call("cut", "length", **layers(("span", "span"), "ba")),
        call("another cut", "length", **layers(("span",), "b")),
    ]
    for seed in range(400):
        records = play(wire, calls, mixes.shuffled, random.Random(seed))
        assert sum(record["truncated"] for record in records) >= 2, seed

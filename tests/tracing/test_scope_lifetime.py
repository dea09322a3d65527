"""Where a scope holds and for how long, whatever other threads, tasks and the collector do meanwhile."""

import asyncio
import contextvars
import gc
import threading
import tracemalloc
import weakref
from contextlib import contextmanager, suppress

import httpx
import pytest

from otel_finish_reason import TruncatedReply, scope
from support.programs import command, run
from support.rig import chat, pick
from support.wire import events, fetch

CUT, WHOLE = events("openai_chat", "length")[1], events("openai_chat", "stop")[1]


@contextmanager
def another_thread_in_the_collector():
    inside, leave = threading.Event(), threading.Event()

    class Slow:
        def __del__(self):
            inside.set()
            leave.wait()

    def collect():
        garbage = Slow()
        garbage.itself = garbage
        del garbage
        gc.collect()

    (thread := threading.Thread(target=collect)).start()
    inside.wait()
    try:
        yield
    finally:
        leave.set()
        thread.join()


def test_a_block_that_ends_during_a_collection_leaves_its_thread(wire):
    block, collection = scope(slot="coder", labels={"tenant": "a"}, on_cut="raise"), another_thread_in_the_collector()
    with block:
        collection.__enter__()
    collection.__exit__(None, None, None)
    fetch(httpx, CUT)
    assert pick(wire.record, "model_slot", "labels") == ("unspecified", None)


def test_a_block_or_a_function_that_begins_during_a_collection_is_guarded(wire):
    guard = scope(slot="coder", on_cut="raise")
    with another_thread_in_the_collector():
        with pytest.raises(TruncatedReply):
            guard(fetch)(httpx, CUT)
        with pytest.raises(TruncatedReply), guard:
            fetch(httpx, CUT)
            pytest.fail("the reply was handed over")
    assert [record["model_slot"] for record in wire.records] == ["coder", "coder"]


@pytest.mark.parametrize("first_to_leave", ["cut", "whole"])
def test_one_object_gives_each_task_a_block_of_its_own(wire, caplog, first_to_leave):
    shared = scope(slot="coder", on_cut="raise")

    async def job(chunks, may_leave):
        async with shared as block:
            with suppress(TruncatedReply):
                fetch(httpx, chunks)
            await may_leave.wait()
        return block

    async def main():
        may_leave = {"cut": asyncio.Event(), "whole": asyncio.Event()}
        cut, whole = (asyncio.create_task(job(*each)) for each in zip((CUT, WHOLE), may_leave.values(), strict=True))
        for name in sorted(may_leave, key=first_to_leave.__ne__):
            await asyncio.sleep(0)
            may_leave[name].set()
        return await asyncio.gather(cut, whole, return_exceptions=True)

    cut, whole = asyncio.run(main())
    assert isinstance(cut, TruncatedReply) and [record.truncated for record in whole.records] == [False]
    assert not caplog.text


def test_one_object_can_be_entered_inside_itself(rig):
    shared = scope(slot="coder")
    with shared as outer:
        with shared as inner:
            rig.emit(chat())
        rig.emit(chat())
    rig.emit(chat())
    assert (len(outer.records), len(inner.records), rig.records[2]["model_slot"]) == (2, 1, "unspecified")


def test_a_worker_that_outlives_a_block_keeps_its_labels_and_not_its_guard(wire):
    with suppress(TruncatedReply), scope(slot="coder", on_cut="raise"):
        worker = contextvars.copy_context()
        fetch(httpx, CUT)
    assert worker.run(fetch, httpx, CUT) == b"".join(CUT)
    assert [record["model_slot"] for record in wire.records] == ["coder", "coder"]


def test_such_a_worker_is_still_guarded_by_a_block_that_is_open_around_it(wire):
    with pytest.raises(TruncatedReply), scope(on_cut="raise"):
        with scope(on_cut="raise_on_tool_call"):
            worker = contextvars.copy_context()
        worker.run(fetch, httpx, CUT)
        pytest.fail("the reply was handed over")


def test_a_context_that_is_kept_does_not_keep_an_ended_scope(rig):
    with scope(slot="outer") as outer, scope(slot="inner") as inner:
        kept = contextvars.copy_context()
        rig.emit(chat())
    references = [weakref.ref(outer), weakref.ref(inner)]
    del outer, inner
    assert [reference() for reference in references] == [None, None]
    kept.run(rig.emit, chat())
    assert rig.records[1]["model_slot"] == "inner"


def test_a_task_that_starts_its_next_run_inside_its_scope_does_not_grow(rig):
    def poll():
        with scope(slot="poll", labels={"job": "inbox"}, on_cut="raise"):
            return contextvars.copy_context()

    tracemalloc.start()
    try:
        task = contextvars.Context()
        for _ in range(5000):
            task = task.run(poll)
        assert tracemalloc.get_traced_memory()[0] < 50_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_a_block_in_a_dropped_generator_ends_and_leaves_the_block_around_its_finalizer_alone(wire, caplog, in_a_cycle):
    def replies():
        with scope(slot="dropped", on_cut="raise"):
            yield

    generators = [replies()]
    next(generators[0])
    if in_a_cycle:
        generators.append(generators)
    with scope(slot="running"):
        del generators
        gc.collect()
        fetch(httpx, WHOLE)
    fetch(httpx, CUT)
    assert [record["model_slot"] for record in wire.records] == ["running", "unspecified"] and not caplog.text


def test_collections_at_every_allocation_crash_nothing_and_lose_no_call(tmp_path):
    """Python 3.10 and 3.11 crash if a finalizer sets a context variable while another is being set."""
    source = """
        import contextvars, gc, random
        import httpx
        from otel_finish_reason import generation, scope
        from support.rig import Rig
        from support.wire import CHAT_URL, REQUEST, client, events

        rig = Rig("audit.jsonl", capture=True)
        http = client(httpx, events("openai_chat", "length")[1])
        variables = [contextvars.ContextVar(name) for name in "abcd"]

        def stream():
            yield from http.send(http.build_request("POST", CHAT_URL, json=REQUEST), stream=True).iter_bytes()

        def in_a_scope():
            with scope(slot="with"):
                yield from stream()

        def in_a_block():
            with generation(tracer_provider=rig.provider) as call:
                call.report(finish_reason="length")
                yield

        random.seed(1)
        for make in (stream, in_a_scope, in_a_block, scope(slot="decorated")(stream)) * 100:
            gc.set_threshold(10_000)
            cycle = [make()]
            contextvars.copy_context().run(next, cycle[0])
            cycle.append(cycle)
            del cycle
            gc.set_threshold(gc.get_count()[0] + random.randrange(12), 1, 1)
            for variable in variables * 4:
                variable.set([[]])
        gc.collect()
        rig.provider.force_flush()
        print(len(rig.spans))
    """
    done = run(command(source), cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("400\n", "") and len(
        (tmp_path / "audit.jsonl").read_text().splitlines()
    ) == 400

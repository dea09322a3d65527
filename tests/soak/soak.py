"""A busy service: 16 threads and 16 tasks make calls in scopes of every shape, while another thread collects garbage.

    PYTHONPATH=tests python tests/soak/soak.py --seconds 600 --seed 2

It exits with 1 unless each call has one record with its own scope's slot and labels, each guarded cut or dropped stream
raises, nothing else does, each pause or retried cut is linked to the call that made it good, and memory is flat. The
seed fixes each worker's choices, though not how the workers interleave.
"""

import support.guard  # noqa: I001 - before any library that might call home

import argparse
import asyncio
import gc
import json
import logging
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing, closing, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

import clients
from otel_finish_reason import Scope, TruncatedReply, instrument, scope
from otel_finish_reason.sources.replies import handover
from otel_finish_reason.sources.replies.exchange import Exchange
from otel_finish_reason.sources.replies.mending import Mending
from support import mock_provider
from support.agents import AGENTS, BackEnd
from support.rig import chat

WORKERS, CALLS_EACH, FEWEST_ROUNDS, WARM_UP_ROUNDS = 16, 25, 5, 3
MOST_GROWTH = 20_000
"""In blocks of memory, however long it runs. The tracker's window of recent calls swings by about half of that."""

MODEL = "gen_ai.request.model"
SHARED = scope(slot="shared", labels={"tenant": "all"}, on_cut="raise")


def shapes(tenant):
    """Each shape: its scopes from the outside in, the slot and tenant that they give, and whether they guard."""
    own = {"slot": "coder", "labels": {"tenant": tenant}}
    # A model's name has the tenant in it. With few of these, calls on many threads share what a slot has learnt.
    regular = tenant[-1]
    learning = {"slot": "coder", "labels": {"tenant": regular}, "max_cap": 4096}
    return {
        "none": ([], "unspecified", None, False),
        "unguarded": ([scope(**own)], "coder", tenant, False),
        "guarded": ([scope(**own, on_cut="raise")], "coder", tenant, True),
        "guard outside": ([scope(**own, on_cut="raise"), scope(slot="inner")], "inner", tenant, True),
        "guard inside": ([scope(**own), scope(on_cut="raise")], "coder", tenant, True),
        "guard lifted": ([scope(on_cut="raise"), scope(**own, on_cut="record")], "coder", tenant, False),
        "retrying": ([scope(**learning, on_cut="retry")], "coder", regular, True),
        "learning": ([scope(**learning)], "coder", regular, False),
        "shared": ([SHARED], "shared", "all", True),
        "shared outside": ([SHARED, scope(labels={"tenant": tenant})], "shared", tenant, True),
    }


class Call(NamedTuple):
    client: str
    scenario: str
    is_streamed: bool
    ending: str
    """What becomes of the reply: read, swallowed (what reading raises is caught), left, dropped or cancelled."""
    scopes: list
    must_raise: bool
    has_span: bool
    """An instrumentation's span is around it."""
    model: str
    """It becomes a label of the record, so it carries what the record must say."""


def plan(choices, names, early_endings):
    shape, (scopes, slot, tenant, is_guarded) = choices.choice(list(shapes(f"t{choices.getrandbits(40)}").items()))
    ending = choices.choice(["read", "read", "read", "swallowed", *early_endings])
    is_read = ending not in early_endings
    client, is_streamed = choices.choice(names), not is_read or choices.random() < 0.5
    scenario = choices.choice(["stop", "stop", "length", "tool_cut", *["dropped"] * is_streamed])
    # Whether a reply that is left early has shown its cut depends on the timing.
    if client == "continuing" or (is_guarded and not is_read):
        scenario = "stop"
    if shape == "retrying" and is_read and client != "continuing" and "socket" not in client:
        scenario = choices.choice(["stop", "long", "long"])  # a long reply is cut at first, and then whole
    verdict = "any" if not is_read else {"stop": "whole", "long": "whole", "dropped": "dropped"}.get(scenario, "cut")
    return Call(
        client=client,
        scenario=scenario,
        is_streamed=is_streamed,
        ending=ending,
        scopes=scopes,
        must_raise=is_guarded and verdict in ("cut", "dropped"),
        has_span=is_read and client != "continuing" and choices.random() < 0.3,
        model=f"{slot}.{tenant}.{verdict}.{ending}",
    )


class Service:
    def __init__(self, urls, audit, agent, back_end):
        self.urls, self.audit, self.audit_read, self.recovered = urls, audit, 0, 0
        self.faults, self.made, self.recorded, self.lock = [], Counter(), Counter(), threading.Lock()
        self.provider = TracerProvider()
        self.provider.add_span_processor(BatchSpanProcessor(SpanExporter(), max_queue_size=100_000))
        self.agent = agent and AGENTS[agent](back_end, self.provider)
        if self.agent:
            self.agent.start()
        meters = MeterProvider([InMemoryMetricReader()])
        instrument(tracer_provider=self.provider, audit=audit, meter_provider=meters, labels=[MODEL])

    def surroundings(self, call):
        stack = ExitStack()
        stack.enter_context(self.agent.request() if self.agent else nullcontext())
        if call.has_span:
            attributes = chat(None, cap=None, output=None, model=call.model)
            stack.enter_context(
                self.provider.get_tracer("library").start_as_current_span("chat", attributes=attributes)
            )
        return stack

    def note(self, call, has_raised, was_handed_over):
        with self.lock:
            self.made[call.ending] += 1
        if has_raised != call.must_raise or (call.must_raise and was_handed_over):
            self.faults.append(f"raised: {has_raised}, handed over: {was_handed_over}, for {call}")

    def work_on_a_thread(self, choices):
        with closing(clients.Clients(*self.urls)) as own:
            for _ in range(CALLS_EACH):
                call, got = plan(choices, clients.SYNC, ["left", "dropped"]), []
                try:
                    with self.surroundings(call):
                        self.call_in_scopes(call, call.scopes, choices, own, got)
                except TruncatedReply:
                    self.note(call, True, bool(got))
                else:
                    self.note(call, False, bool(got))

    def call_in_scopes(self, call, scopes, choices, own, got):
        if scopes and choices.random() < 0.3:
            scopes[0](self.call_in_scopes)(call, scopes[1:], choices, own, got)
        elif scopes:
            with scopes[0]:
                self.call_in_scopes(call, scopes[1:], choices, own, got)
        elif call.ending == "dropped" and call.client != "botocore" and "socket" not in call.client:
            # A pool's lock can deadlock with a finalizer of its own streams, so this one gets a pool to itself.
            cycle = [scope()(clients.Clients(*self.urls).chunks)(call)]
            next(cycle[0])
            cycle.append(cycle)
        else:
            with closing(own.chunks(call)) as chunks, suppress(*[TruncatedReply] * (call.ending == "swallowed")):
                got.append(next(chunks) if call.ending in ("left", "dropped") else list(chunks))

    async def work_in_a_task(self, choices, own):
        for _ in range(CALLS_EACH):
            call, got = plan(choices, clients.ASYNC, ["left", "cancelled"]), []
            task = asyncio.create_task(self.call_in_a_task(call, choices.random() < 0.3, own, got))
            if call.ending == "cancelled":
                for _ in range(choices.randrange(1, 12)):
                    await asyncio.sleep(0)
                task.cancel()
            try:
                with suppress(*[asyncio.CancelledError] * (call.ending == "cancelled")):
                    await task
            except TruncatedReply:
                self.note(call, True, bool(got))
            else:
                self.note(call, False, bool(got))

    async def call_in_a_task(self, call, is_decorated, own, got):
        async def in_scopes(scopes):
            if scopes and is_decorated:
                await scopes[0](in_scopes)(scopes[1:])
            elif scopes:
                async with scopes[0]:
                    await in_scopes(scopes[1:])
            else:
                async with aclosing(own.chunks(call)) as chunks:
                    with suppress(*[TruncatedReply] * (call.ending == "swallowed")):
                        got.append(await anext(chunks) if call.ending == "left" else [each async for each in chunks])

        with self.surroundings(call):
            await in_scopes(call.scopes)

    async def work_in_tasks(self, seed):
        async with clients.AsyncClients() as own:
            await own.open(*self.urls)
            await asyncio.gather(*(self.work_in_a_task(random.Random(f"{seed} task {n}"), own) for n in range(WORKERS)))

    def run_a_round(self, seed):
        # In every other round the server stands for `run`'s proxy, so that each request is marked as seen.
        handover.proxied.update({} if handover.proxied.pop(api := f"{self.urls[0]}/v1/", None) else {api: api})
        with ThreadPoolExecutor(WORKERS + 1) as pool:
            jobs = [pool.submit(self.work_on_a_thread, random.Random(f"{seed} thread {n}")) for n in range(WORKERS)]
            jobs.append(pool.submit(asyncio.run, self.work_in_tasks(seed)))
            choices = random.Random(seed)
            while not all(job.done() for job in jobs):
                start = time.thread_time()
                gc.collect(choices.choice([0, 0, 1, 1, 2]))
                if choices.random() < 0.02:
                    self.provider.force_flush()
                time.sleep(0.005 + 2 * (time.thread_time() - start))  # a collection stops every thread
        for job in jobs:
            job.result()

    def check_record(self, record):
        slot, tenant, verdict, ending = record["labels"][MODEL].split(".")
        self.recorded[ending] += 1
        found = "cut" if record["truncated"] else "dropped" if record.get("dropped") else "whole"
        said = (record["model_slot"], str(record["labels"].get("tenant")))
        if said != (slot, tenant) or verdict not in ("any", found):
            self.faults.append(f"a wrong record: {record}")

    def check_at_rest(self):
        """Check the new records and what is still alive. Return the blocks of memory in use."""
        for _ in range(2):
            gc.collect()
            self.provider.force_flush()
        with self.audit.open("rb") as lines:
            lines.seek(self.audit_read)
            records = list(map(json.loads, lines))
            self.audit_read = lines.tell()
        recovered = Counter(span_id for record in records for span_id in record.get("recovers", ()))
        if recovered != Counter(record["span_id"] for record in records if record.get("recoverable")):
            self.faults.append("the calls that were made good are not those that were recoverable")
        for record in records:
            if record["span_id"] not in recovered:
                self.check_record(record)
        # A cancellation may come before the request has begun.
        if set(self.made - self.recorded) - {"cancelled"} or self.recorded - self.made:
            self.faults.append(f"calls {self.made}, but records {self.recorded}")
        self.recovered += recovered.total()
        if alive := Counter(
            type(each).__name__ for each in gc.get_objects() if type(each) in (Scope, Exchange, Mending)
        ):
            self.faults.append(f"still alive: {alive}")
        return sys.getallocatedblocks()


class Complaints(logging.Handler):
    def __init__(self, faults):
        super().__init__(logging.WARNING)
        self.faults = faults

    def emit(self, record):
        self.faults.append(self.format(record))


def soak(service, seconds, seed):
    for name in ("otel_finish_reason", "opentelemetry"):
        logging.getLogger(name).addHandler(Complaints(service.faults))
    sys.setswitchinterval(0.0005)
    clients.bedrock(service.urls[0])  # boto3 cannot make clients on several threads at once
    gc.freeze()  # the libraries' own objects would make each collection slow
    end, memory = time.monotonic() + seconds, []
    while not service.faults and (len(memory) < FEWEST_ROUNDS or time.monotonic() < end):
        service.run_a_round(f"{seed} {len(memory)}")
        memory.append(service.check_at_rest())
    growth = max(memory[WARM_UP_ROUNDS:], default=0) - max(memory[:WARM_UP_ROUNDS])
    if growth > MOST_GROWTH and not service.agent:  # an agent's buffers are its own affair
        service.faults.append(f"memory grew: {memory}")
    print(f"{service.made.total()} calls, {dict(service.made)}, {service.recovered} recovered")
    print(f"Memory grew by at most {growth} blocks")
    return service.faults + support.guard.blocked


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--agent", choices=AGENTS, help="another agent to start first")
    options = parser.parse_args()
    with (
        subprocess.Popen([sys.executable, mock_provider.__file__, "0"], stdout=subprocess.PIPE, text=True) as server,
        subprocess.Popen([sys.executable, "-m", "support.mock_sockets"], stdout=subprocess.PIPE, text=True) as sockets,
        tempfile.TemporaryDirectory() as folder,
        mock_provider.serving(BackEnd) as back_end,
    ):
        try:
            urls = [each.stdout.readline().strip() for each in (server, sockets)]
            service = Service(urls, Path(folder, "audit.jsonl"), options.agent, back_end)
            faults = soak(service, options.seconds, options.seed)
        finally:
            server.terminate()
            sockets.terminate()
    sys.exit("\n".join(faults[:20]) or None)


if __name__ == "__main__":
    main()

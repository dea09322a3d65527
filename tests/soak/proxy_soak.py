"""A busy proxy: round after round of 1,000 streams at once, with clients that hang up and an upstream that stalls.

    PYTHONPATH=tests python tests/soak/proxy_soak.py --rounds 100 --seed 2

It exits with 1 unless each call has exactly its records, each client gets what it should, every upstream call that was
given up is cancelled, and the proxy's memory is flat.
"""

import support.guard  # noqa: F401, I001 - before any library that might call home

import argparse
import asyncio
import json
import random
import resource
import sys
import tempfile
from collections import Counter
from pathlib import Path

import aiohttp
from aiohttp import web

from support.mock_provider import Reply, chat_events, sse
from support.proxies import CHAT, chat, proxying

STREAMS, WARM_UP_ROUNDS = 1000, 4
MOST_GROWTH_MB = 16
"""However long it runs. The allocator and the bounded memory of recent calls swing by about half of that."""

KINDS = ["stop", "stop", "length", "long", "dropped", "stalled", "silent"]
"""`stalled` stops after its first event and `silent` before its head. Their clients hang up."""

WHOLE, CUT, DROPPED, ABANDONED = ("stop", None), ("length", None), ("unknown", None), ("unknown", "abandoned")
RECORDS = {
    "stop": [WHOLE],
    "length": [CUT],
    "long": [CUT],
    "dropped": [DROPPED],
    "stalled": [ABANDONED],
    "silent": [ABANDONED],
}
RETRIED = RECORDS | {"length": [CUT, CUT], "long": [CUT, WHOLE], "dropped": [DROPPED, DROPPED]}


class Upstream:
    """No stream of a round ends until all have been asked for."""

    def __init__(self):
        self.open, self.arrived, self.all_are_open = 0, 0, asyncio.Event()

    async def answer(self, request):
        self.open += 1
        try:
            body = await request.json()
            kind = body["messages"][0]["content"].removeprefix("scenario:")
            ending = {"long": "length" if body["max_tokens"] == 64 else "stop", "stalled": "stop", "silent": "stop"}
            first, *rest = sse(chat_events(body, [Reply.load(ending.get(kind, kind))]))
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            if kind != "silent":
                await response.prepare(request)
                await response.write(first)
            self.arrived += 1
            if self.arrived == STREAMS:
                self.all_are_open.set()
            await (asyncio.Event() if kind in ("stalled", "silent") else self.all_are_open).wait()
            for event in rest + [b"data: [DONE]\n\n"] * (kind != "dropped"):
                await response.write(event)
            return response
        finally:
            self.open -= 1


async def play_a_round(upstream, proxy, session, mode, name):
    choices, faults = random.Random(name), []
    calls = {f"{name}-{number}": choices.choice(KINDS) for number in range(STREAMS)}
    expected = {run: (RETRIED if mode == "retry" else RECORDS)[kind] for run, kind in calls.items()}
    upstream.arrived, upstream.all_are_open = 0, asyncio.Event()

    async def call(run, kind):
        # With a slot of its own, no call starts from a cap that another has needed.
        headers = {"X-Finish-Reason-Run": run, "X-Finish-Reason-Slot": run}
        async with session.post(proxy.url + CHAT, data=chat(kind, stream=True), headers=headers) as reply:
            body = await reply.read()
        if (b"truncated_reply" in body) != (mode != "record" and expected[run][-1] != WHOLE):
            faults.append(f"{kind} got {body[-200:]}")

    tasks = {run: asyncio.create_task(call(run, kind)) for run, kind in calls.items()}
    await upstream.all_are_open.wait()
    for run, task in tasks.items():
        if expected[run] == [ABANDONED]:
            task.cancel()
    faults += [
        each for each in await asyncio.gather(*tasks.values(), return_exceptions=True) if isinstance(each, Exception)
    ]
    while upstream.open:
        await asyncio.sleep(0.01)
    records = await asyncio.to_thread(proxy.records, sum(map(len, expected.values())))
    proxy.audit.write_text("")
    found = Counter((each["parent_run_id"], each["finish_reason"], each.get("error_type")) for each in records)
    wanted = Counter((run, *ending) for run, endings in expected.items() for ending in endings)
    return faults + [f"records that differ: {json.dumps(each)}" for each in (found - wanted) + (wanted - found)]


async def soak(mode, rounds, seed, folder):
    upstream, faults, megabytes = Upstream(), [], []
    runner = web.ServerRunner(web.Server(upstream.answer, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2 * STREAMS).start()
    options = ["--on-cut", mode, *["--max-cap", 4096] * (mode == "retry")]
    with proxying(f"http://127.0.0.1:{runner.addresses[0][1]}", Path(folder, f"{mode}.jsonl"), *options) as proxy:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            for number in range(WARM_UP_ROUNDS + rounds):
                faults += await asyncio.wait_for(play_a_round(upstream, proxy, session, mode, f"{seed}-{number}"), 200)
                megabytes.append(proxy.megabytes())
    await runner.cleanup()
    warm, last = max(megabytes[:WARM_UP_ROUNDS]), megabytes[-1]
    print(f"{mode}: {len(megabytes) * STREAMS} streams, {warm:.0f} MB when warm and {last:.0f} MB at the end")
    return faults + ["memory grows"] * (last - warm > MOST_GROWTH_MB)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as folder:
        for mode in ("record", "raise", "retry"):
            if faults := asyncio.run(soak(mode, options.rounds, options.seed, folder)):
                sys.exit(f"{len(faults)} faults, among them:\n" + "\n".join(map(str, faults[:10])))


if __name__ == "__main__":
    main()

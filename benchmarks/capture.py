"""What `instrument()` adds to a call through the OpenAI SDK, beside three instrumentations.

The replies come from an in-process transport, so that no network hides the difference. Every contender makes its
spans on a provider with a processor that does nothing, and the peers run with their default settings.
"""

import json
import os
import statistics
from itertools import count

os.environ.update(TRACELOOP_TELEMETRY="false", DO_NOT_TRACK="1")

import httpx2
import openai
from openai.resources.chat.completions import Completions
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor as Official
from opentelemetry.instrumentation.openai import OpenAIInstrumentor as OpenLLMetry
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from timing import added, race, table

from otel_finish_reason import instrument

PEERS = {"Official": Official, "OpenLLMetry": OpenLLMetry, "OpenInference": OpenInference}
PATCHED = ((Completions, "create"), (openai.OpenAI, "request"), (httpx2.Client, "send"))
USAGE = {"prompt_tokens": 21, "completion_tokens": 12, "total_tokens": 33}
HEAD = {"id": "chatcmpl-NUMBER", "created": 1750000000, "model": "gpt-4o-mini", "system_fingerprint": "fp_0123456789"}


def whole(size):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "word " * (size // 5)}}
    return [json.dumps(HEAD | {"object": "chat.completion", "choices": [choice], "usage": USAGE}).encode()]


def stream(events):
    def event(choices, **rest):
        chunk = HEAD | {"object": "chat.completion.chunk", "choices": choices, "usage": None} | rest
        return b"data: " + json.dumps(chunk).encode() + b"\n\n"

    piece = event([{"index": 0, "delta": {"content": "word "}, "logprobs": None, "finish_reason": None}])
    ending = event([{"index": 0, "delta": {}, "finish_reason": "stop"}])
    return [piece] * (events - 2) + [ending, event([], usage=USAGE), b"data: [DONE]\n\n"]


def caller(chunks, prompt):
    numbers, streamed = count(), len(chunks) > 1

    def reply(request):
        first = chunks[0].replace(b"NUMBER", b"%d" % next(numbers))
        kind = "text/event-stream" if streamed else "application/json"
        return httpx2.Response(200, headers={"content-type": kind}, content=iter([first, *chunks[1:]]))

    http = httpx2.Client(transport=httpx2.MockTransport(reply))
    client = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="unused", http_client=http)

    def call():
        messages = [{"role": "user", "content": prompt}]
        result = client.chat.completions.create(
            model="gpt-4o-mini", messages=messages, max_tokens=1024, stream=streamed
        )
        for _ in result if streamed else ():
            pass

    return call


def methods():
    return [vars(owner).get(name) for owner, name in PATCHED]


def install(wanted):
    for (owner, name), method in zip(PATCHED, wanted, strict=True):
        if method is not None:
            setattr(owner, name, method)
        elif name in vars(owner):
            delattr(owner, name)


def provider():
    made = TracerProvider()
    made.add_span_processor(SpanProcessor())
    return made


def set_ups():
    """Return each contender's patched methods, so that rounds can switch among them in one process."""
    found = {"bare": methods()}
    for name, peer in PEERS.items():
        peer().instrument(tracer_provider=provider(), skip_dep_check=True)
        found[name] = methods()
        install(found["bare"])
    instrument(tracer_provider=provider())
    found["Ours"] = methods()
    return found


def main():
    contenders, rows = set_ups(), []
    for name, call, calls in (
        ("Whole reply, 200 B", caller(whole(200), "Refactor app.py."), 20),
        ("Whole reply and prompt, 100 KB each", caller(whole(100_000), "word " * 20_000), 10),
        ("Stream of 1,000 events", caller(stream(1000), "Refactor app.py."), 1),
    ):

        def under(wanted, call=call, calls=calls):
            install(wanted)
            for _ in range(calls):
                call()

        times = race({key: lambda w=wanted: under(w) for key, wanted in contenders.items()}, calls=1, rounds=61)
        ours, *peers = (added(times, key) / calls for key in ("Ours", *PEERS))
        rows.append((name, statistics.median(times["bare"]) / calls, ours, *peers, f"{ours / min(peers):.2f}"))
    install(contenders["bare"])
    table("Capture, µs a call", ("Call", "Bare SDK", "We add", *PEERS, "Ours to the cheapest"), rows)


if __name__ == "__main__":
    main()

"""Model calls that are seen in every possible way, each as steps that can be interleaved with another's."""

import asyncio
import contextvars
import json
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import httpx
from opentelemetry import trace

from otel_finish_reason import generation, scope

from .rig import chat
from .wire import CHAT_URL

# What sees the call, from the outside in. A `sibling` is a span that is never current; an `early` one also ends
# before the reply has been read.
WAYS = (
    ("wire",),
    ("span",),
    ("sibling",),
    ("report",),
    ("observe",),
    ("span", "wire"),
    ("sibling", "wire"),
    ("early", "wire"),
    ("span", "span"),
    ("sibling", "span"),
    ("sibling", "span", "wire"),
    ("report", "wire"),
    ("observe", "wire"),
    ("observe", "span"),
    ("span", "report"),
    ("observe", "span", "wire"),
)


@dataclass
class Call:
    name: str
    way: tuple[str, ...]
    libraries: list[str]
    reason: str
    cap: int
    output: int | None
    id: str | None
    model: str
    parent: str
    """`none`, `shared` with the other calls, or its `own`."""

    @property
    def is_cut(self):
        return self.reason == "length" or self.output == self.cap

    @property
    def sources(self):
        kinds = {"wire": "wire", "report": "block", "observe": "block"}
        return {kinds.get(kind, library) for kind, library in zip(self.way, self.libraries, strict=False)}

    def reply(self):
        usage = self.output and {"prompt_tokens": 21, "completion_tokens": self.output}
        choice = {"index": 0, "finish_reason": self.reason, "message": {"content": self.name}}
        return {"id": self.id, "choices": [choice], "usage": usage}


def steps(call, rig, shared_parent):
    """Make the call, pausing wherever another could get in."""
    with ExitStack() as stack:
        # A label says whose record is whose. Unlike a slot, it plays no part in telling calls apart.
        stack.enter_context(scope(labels={"call": call.name}))
        if call.parent != "none":
            stack.enter_context(trace.use_span(shared_parent) if call.parent == "shared" else rig.current())
        yield from _layers(call, rig, list(zip(call.way, call.libraries, strict=False)), early=[])


def _layers(call, rig, layers, early):
    yield
    if not layers:
        return
    (kind, library), inner = layers[0], layers[1:]
    if kind == "wire":
        with _request(call) as response:
            yield
            for span in early:
                _end(span, call)
                yield
            response.read()
    elif kind in ("report", "observe"):
        with generation(max_tokens=call.cap) as block:
            yield from _layers(call, rig, inner, early)
            if kind == "observe":
                block.observe(call.reply())
            else:
                block.report(finish_reason=call.reason, output_tokens=call.output)
    else:
        span = rig.start(chat(None, call.cap, None, model=call.model), library=library)
        with trace.use_span(span) if kind == "span" else ExitStack():
            yield from _layers(call, rig, inner, [span] if kind == "early" else early)
        if kind != "early":
            _end(span, call)
    yield


def _end(span, call):
    span.set_attributes(chat(call.reason, call.cap, call.output, id=call.id, model=call.model))
    span.end()


@contextmanager
def _request(call):
    body = json.dumps(call.reply()).encode()
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=iter([body])))
    request = {"model": call.model, "messages": [], "max_tokens": call.cap}
    with httpx.Client(transport=transport).stream("POST", CHAT_URL, json=request) as response:
        yield response


def shuffled(runs, chance):
    """Step through the calls on one thread, each in a context of its own, in an order that the seed fixes."""
    running = [(contextvars.Context(), run) for run in runs]
    while running:
        context, run = pair = chance.choice(running)
        if context.run(next, run, "done") == "done":
            running.remove(pair)


def on_threads(runs, chance):
    def work(run, pauses):
        for _ in run:
            time.sleep(pauses.pop())

    pauses = [[chance.choice((0, 0.0002)) for _ in range(32)] for _ in runs]
    threads = [threading.Thread(target=work, args=pair) for pair in zip(runs, pauses, strict=True)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def on_asyncio(runs, chance):
    async def work(run):
        for _ in run:
            for _ in range(chance.randrange(3)):
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(work, runs))

    asyncio.run(main())

"""A FastAPI service that records, counts and mends cut replies, against a small model on this machine.

    pip install "transformers[serving]" torch requests pillow
    pip install openai fastapi uvicorn opentelemetry-instrumentation-fastapi
    transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --host 127.0.0.1
    uvicorn examples.service:app --port 8080

    curl 'http://127.0.0.1:8080/summary?text=Explain+CSV+files'     # cut at 16 tokens: recorded
    curl 'http://127.0.0.1:8080/story?topic=a+lighthouse'           # the same, streamed
    curl 'http://127.0.0.1:8080/code?task=parse+a+CSV+file'         # cut, and asked for again with more room
    curl http://127.0.0.1:8080/metrics
    finish-reason check generations.jsonl --by http.route

OPENAI_BASE_URL and MODEL point it at another server or model, such as `stand_in_model.py`, which needs no download.
"""

import os
from collections.abc import AsyncIterator
from typing import Annotated, Any

import openai
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import Response, StreamingResponse
from opentelemetry import metrics, trace
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from otel_finish_reason import Record, TruncatedReply, instrument, scope

MODEL = os.environ.get("MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
SMALL_CAP, LARGE_CAP = 16, 400


def log_cut(record: Record) -> None:
    if record.truncated:
        print(f"cut at {record.max_tokens} tokens: slot {record.model_slot}, labels {record.labels}", flush=True)


# A real service would give each provider an OTLP exporter.
resource = Resource.create({"service.name": "writer", "service.version": "1.4.0"})
trace.set_tracer_provider(TracerProvider(resource=resource))
reader = InMemoryMetricReader()
metrics.set_meter_provider(MeterProvider([reader], resource))
instrument(audit="generations.jsonl", on_generation=log_cut)


async def tenant(x_tenant: Annotated[str, Header()] = "public") -> AsyncIterator[None]:
    """This must be `async def`: FastAPI runs a plain `def` on another thread, whose scope the route never sees."""
    async with scope(labels={"tenant": x_tenant}):
        yield


app = FastAPI(dependencies=[Depends(tenant)])
FastAPIInstrumentor.instrument_app(app)
client = openai.AsyncOpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
)


async def ask(prompt: str, cap: int, **options: Any) -> Any:
    messages = [{"role": "user", "content": prompt}]
    return await client.chat.completions.create(model=MODEL, messages=messages, max_tokens=cap, **options)


@app.get("/summary")
@scope(slot="summary")
async def summary(text: str) -> str:
    reply = await ask(f"Summarise: {text}", SMALL_CAP)
    return reply.choices[0].message.content


@app.get("/story")
async def story(topic: str) -> StreamingResponse:
    # The route has returned before the first word is asked for, so the scope goes on the generator.
    @scope(slot="story")
    async def words() -> AsyncIterator[str]:
        usage = {"include_usage": True}
        async for chunk in await ask(f"Tell a story about {topic}.", SMALL_CAP, stream=True, stream_options=usage):
            if chunk.choices:
                yield chunk.choices[0].delta.content or ""

    return StreamingResponse(words(), media_type="text/plain")


@app.get("/code")
async def code(task: str) -> str:
    """Half a program is worse than none."""
    try:
        async with scope(slot="coder", on_cut="retry", max_cap=LARGE_CAP):
            reply = await ask(f"Write one short Python function, and nothing else, to {task}.", SMALL_CAP)
    except TruncatedReply as cut:
        raise HTTPException(502, str(cut)) from None
    return reply.choices[0].message.content


@app.get("/metrics")
async def show_metrics() -> Response:
    lines = []
    collected = reader.get_metrics_data()
    for library in collected.resource_metrics[0].scope_metrics if collected else ():
        for metric in library.metrics:
            if metric.name.endswith(".calls"):
                for point in metric.data.data_points:
                    labels = point.attributes
                    lines.append(f"{metric.name} slot={labels['slot']} reason={labels['reason']} {point.value}\n")
    return Response("".join(lines), media_type="text/plain")

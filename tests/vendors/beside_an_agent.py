"""A service with another agent in it. Run with the agent's name, the model's and the agent's URLs, and the steps."""

import support.guard  # noqa: I001 - before any library that might call home

import json
import sys
from contextlib import nullcontext
from importlib import import_module

from opentelemetry.sdk.trace import TracerProvider

from otel_finish_reason import TruncatedReply, instrument, scope, uninstrument
from support.agents import AGENTS
from support.wire import AWS_CLIENTS, HTTP_CLIENTS


def call_on_each_client():
    """Print what came of a whole reply and a cut one on each, under a guard if there can be one."""
    outcomes = {}
    for name, send in (HTTP_CLIENTS | AWS_CLIENTS).items():
        for scenario in ("stop", "length"):
            request = {"messages": [{"role": "user", "content": [{"text": f"scenario:{scenario}"}]}]}
            with agent.request() if "start" in done else nullcontext():
                try:
                    with scope(on_cut="raise" if is_capturing else None) as block:
                        send(f"{model}/model/m/converse", request)
                    outcome = "passed"
                except TruncatedReply:
                    outcome = "raised"
            outcomes[f"{name} {scenario}"] = [outcome, [record.source for record in block.records]]
    print(json.dumps(outcomes))


if __name__ == "__main__":
    name, model, back_end, *steps = sys.argv[1:]
    provider, done, is_capturing = TracerProvider(), set(), False
    agent = AGENTS[name](back_end, provider)
    for step in steps:
        if step == "instrument":
            is_capturing = bool(instrument(tracer_provider=provider))
        elif step == "uninstrument":
            is_capturing = bool(uninstrument())
        elif step == "import":
            for module in ("aiobotocore.client", "aiohttp", "boto3", "httpx", "requests"):
                import_module(module)
        elif step == "call":
            call_on_each_client()
        else:
            getattr(agent, step)()
        done.add(step)
    assert not support.guard.blocked, support.guard.blocked

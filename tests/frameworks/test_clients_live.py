"""Frameworks that bring their own way to a provider, as they come. Each runs in a process of its own."""

from importlib.util import find_spec
from textwrap import dedent

import pytest

from support.programs import command, run
from support.rig import pick, read_records

# A set-up defines `ask(prompt, stream)` and `ask_async(prompt, stream)`, which return a reply or a stream.
BEFORE = """
import asyncio, inspect, sys
from otel_finish_reason import instrument

instrument(audit="audit.jsonl")
url = sys.argv[1]
CLAUDE = "anthropic.claude-haiku-4-5-20251001-v1:0"
"""
AFTER = """
async def main():
    for scenario in ("stop", "length"):
        ask(f"scenario:{scenario}", False)
        list(ask(f"scenario:{scenario}", True))
        await ask_async(f"scenario:{scenario}", False)
        stream = ask_async(f"scenario:{scenario}", True)
        async for _ in await stream if inspect.isawaitable(stream) else stream:
            pass

asyncio.run(main())
"""
LANGCHAIN = """
    import langchain_aws

    model = langchain_aws.{}(model=CLAUDE, endpoint_url=url, max_tokens=64)

    def ask(prompt, stream):
        return (model.stream if stream else model.invoke)(prompt)

    def ask_async(prompt, stream):
        return (model.astream if stream else model.ainvoke)(prompt)
"""
LITELLM = """
    import litellm

    assert not litellm.disable_aiohttp_transport

    def request(prompt, stream):
        messages = [dict(role="user", content=prompt)]
        usage = dict(stream_options=dict(include_usage=True)) if stream else dict()
        return dict({}, messages=messages, max_tokens=64, stream=stream, **usage)

    def ask(prompt, stream):
        return litellm.completion(**request(prompt, stream))

    def ask_async(prompt, stream):
        return litellm.acompletion(**request(prompt, stream))
"""
SET_UPS = {
    "langchain_aws-ChatBedrock": LANGCHAIN.format("ChatBedrock"),
    "langchain_aws-ChatBedrockConverse": LANGCHAIN.format("ChatBedrockConverse"),
    "litellm-converse": LITELLM.format('model=f"bedrock/converse/{CLAUDE}", aws_bedrock_runtime_endpoint=url'),
    "litellm-invoke": LITELLM.format('model=f"bedrock/invoke/{CLAUDE}", aws_bedrock_runtime_endpoint=url'),
    "litellm-openai": LITELLM.format('model="openai/gpt-4o-mini", api_base=f"{url}/v1"'),
    "litellm-anthropic": LITELLM.format('model="anthropic/claude-haiku-4-5", api_base=url'),
}


@pytest.mark.parametrize("name", SET_UPS)
def test_one_exact_record_for_each_call_sync_and_async_whole_and_streamed(tmp_path, mock_url, name):
    if find_spec(package := name.partition("-")[0]) is None:
        pytest.skip(f"{package} is not installed: it is in the `frameworks` extra")
    done = run(command(BEFORE + dedent(SET_UPS[name]) + AFTER, mock_url), cwd=tmp_path)
    assert "The application is not affected" not in done.stderr
    records = read_records(tmp_path / "audit.jsonl")
    assert [pick(record, "finish_reason", "max_tokens", "output_tokens", "violations") for record in records] == [
        *[("stop", 64, 12, None)] * 4,
        *[("length", 64, 64, None)] * 4,
    ]

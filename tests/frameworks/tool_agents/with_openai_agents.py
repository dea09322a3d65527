from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI

from . import CAP, PROMPT, drain, search_replace


def ways(url):
    set_tracing_disabled(True)  # it would send its own traces to OpenAI

    async def streamed(agent):
        return await drain(Runner.run_streamed(agent, PROMPT).stream_events())

    found = {}
    for api in (OpenAIResponsesModel, OpenAIChatCompletionsModel):
        model = api("gpt-4o-mini", AsyncOpenAI(base_url=f"{url}/v1"))
        settings = ModelSettings(max_tokens=CAP, include_usage=True)
        agent = Agent("coder", model=model, model_settings=settings, tools=[function_tool(search_replace)])
        found[f"{api.__name__}, sync, whole"] = lambda agent=agent: Runner.run_sync(agent, PROMPT)
        found[f"{api.__name__}, async, whole"] = lambda agent=agent: Runner.run(agent, PROMPT)
        found[f"{api.__name__}, async, streamed"] = lambda agent=agent: streamed(agent)
    return found
